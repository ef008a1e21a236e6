"""Chooses each model's best setting by its dev runs. No test score is read here."""

from collections.abc import Hashable, Sequence
from statistics import fmean

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.analysis.flags import UNRANKED, flags_of
from textclf_tasks.lab.analysis.subset import calibration_note, shared_ids, subset_of
from textclf_tasks.lab.runs.loading import newest_of_each
from textclf_tasks.lab.runs.lookup import TaskLookup
from textclf_tasks.lab.runs.naming import Names, system_key, variant_tags
from textclf_tasks.lab.runs.run import Run

_NOT_SETTINGS = ("split", "n", "items", "seed", "order")


def setting_in_words(run: Run) -> str:
    shots, template = run.signature.shots, run.template_name
    parts = ["all the data" if shots is None else f"{shots}-shot", template, *variant_tags(run)]
    return ", ".join(filter(None, parts))


def _setting(run: Run) -> Hashable:
    return tuple(pair for pair in run.signature.settings().items() if pair[0] not in _NOT_SETTINGS)


def _task(run: Run) -> Hashable:
    return run.signature.task, run.signature.version, run.signature.data


def _without_dev_items(
    test: Sequence[Run], dev: Sequence[Run], lookup: TaskLookup, notes: list[str]
) -> list[Run]:
    """Takes the dev items out of the test runs that they chose. Only MR and Subj have any."""
    seen = {item for run in dev for item in (lookup.items(run) or run.ids)}
    kept = []
    for run in test:
        title, ids = run.description.title, [item for item in run.ids if item not in seen]
        note = (
            f"Where dev items of {title} chose a setting, its table's test scores leave them out."
        )
        if seen.isdisjoint(run.ids or lookup.items(run)):
            kept.append(run)
            continue
        if ids:
            kept.append(subset_of(run, ids))
        else:
            note = f"{run.path} is not ranked: no sample of it lies outside the dev items."
        if note not in notes:
            notes.append(note)
    return kept


def at_their_best(
    runs: Sequence[Run], names: Names, lookup: TaskLookup, notes: list[str]
) -> list[Run]:
    """Returns each model's test runs of its best setting on dev, on the items that all share."""
    usable = [run for run in runs if run.has_items]
    chosen = []
    for of_model in grouped(usable, lambda run: (run.model.key, _task(run))).values():
        who = f"{names[system_key(of_model[0])]} on {of_model[0].description.title}"
        chosen += _best(of_model, who, lookup, notes)
    best = []
    for alike in grouped(chosen, _task).values():
        if not (ids := shared_ids(alike)):
            continue
        if larger := [run for run in alike if len(run.ids) > len(ids)]:
            notes.append(
                f"At their best, all are scored on the {len(ids):,} items of "
                f"{alike[0].description.title} that they share.{calibration_note(larger)}"
            )
        best += newest_of_each([subset_of(run, ids) for run in alike])
    return best


def _best(runs: Sequence[Run], who: str, lookup: TaskLookup, notes: list[str]) -> list[Run]:
    test, dev = (
        grouped(_largest([run for run in runs if run.signature.split == split]), _setting)
        for split in ("test", "dev")
    )
    test = {key: setting for key, setting in test.items() if _can_be_ranked(setting)} or test
    if len(test) < 2 and dev.keys() <= test.keys():
        return [run for setting in test.values() for run in setting]
    ids = shared_ids([run for setting in dev.values() for run in setting]) if dev else []
    scores = {
        key: fmean(subset_of(r, ids).headline[0] for r in setting)
        for key, setting in dev.items()
        if ids
    }
    if not (offered := [key for key in scores if key in test]):
        if test:
            notes.append(f"{who} is not ranked at its best: run its settings with --split dev too.")
        return []
    # A tie goes the same way whatever order the files are read in.
    best = max(sorted(offered, key=str), key=scores.__getitem__)
    overall = max(sorted(scores, key=str), key=scores.__getitem__)
    if scores[overall] > scores[best]:
        words = setting_in_words(dev[overall][0])
        notes.append(f"{who} did better on dev with {words}, which has no usable test run.")
    if untried := len(test.keys() - dev.keys()):
        notes.append(f"{who}: {untried} of its settings have no dev run, and were not considered.")
    return _without_dev_items(test[best], dev[best], lookup, notes)


def _can_be_ranked(runs: Sequence[Run]) -> bool:
    return not any(flag.kind in UNRANKED for flag in flags_of(runs))


def _largest(runs: Sequence[Run]) -> list[Run]:
    """Returns each setting's runs with the most items, so that a small trial shrinks no subset."""
    most = {_setting(run): run.signature.n for run in sorted(runs, key=lambda r: r.signature.n)}
    return [run for run in runs if run.signature.n == most[_setting(run)]]


def _template_group(run: Run) -> Hashable:
    return system_key(run), run.signature.task, run.signature.data, run.signature.shots


def with_the_best_template(
    runs: Sequence[Run], names: Names, lookup: TaskLookup, notes: list[str]
) -> list[Run]:
    """Drops each system's test runs whose template is not the one that did best on dev."""
    kept: list[Run] = []
    choosing: dict[Hashable, list[Run]] = {}  # the dev runs that chose, by task and shots
    for alike in grouped(runs, _template_group).values():
        dev = [run for run in alike if run.signature.split == "dev"]
        test = [run for run in alike if run.signature.split == "test"]
        first, offered = alike[0].signature, {run.signature.prompt for run in test}
        who = f"{names[system_key(alike[0])]} on {first.task} at {first.shots} shots"
        # Templates compete on one set of dev items: the largest.
        items = max(((run.signature.n, run.signature.items) for run in dev), default=(0, ""))[1]
        on_items = (run for run in dev if run.signature.items == items)
        # A tie goes to the same template as in `at_their_best`.
        tried = grouped(
            sorted(on_items, key=lambda run: str(_setting(run))), lambda run: run.signature.prompt
        )
        best = max(tried, key=lambda key: fmean(r.headline[0] for r in tried[key]), default=None)
        if len(offered) > 1 and best in offered and len(tried) > 1:
            test = [run for run in test if run.signature.prompt == best]
            notes.append(f"{who}: template {test[0].template_name} was chosen on dev.")
            choosing[_task(test[0]), first.shots] = tried[best]
        elif len(offered) > 1:
            notes.append(f"{who}: the dev runs choose none of its templates, so they are averaged.")
        kept += dev + test
    # The rows that they are ranked beside lose those items too.
    ranked = []
    for key, same_table in grouped(kept, lambda run: (_task(run), run.signature.shots)).items():
        ranked += [run for run in same_table if run.signature.split != "test"]
        test = [run for run in same_table if run.signature.split == "test"]
        ranked += (
            _without_dev_items(test, choosing[key], lookup, notes) if key in choosing else test
        )
    return ranked
