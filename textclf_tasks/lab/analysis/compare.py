"""Two systems, or two settings of one, on the items that they share."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean

from textclf_tasks.errors import TextclfError
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.analysis.exposure import TrainingGap, training_gaps
from textclf_tasks.lab.analysis.filters import Filters, one_side, value_of
from textclf_tasks.lab.analysis.leaderboard import BoardKey, differences
from textclf_tasks.lab.analysis.ranking import Comparison, compare_all
from textclf_tasks.lab.analysis.scores import Entry, SuiteEntry, clusters_of
from textclf_tasks.lab.analysis.selection import tag_wordings
from textclf_tasks.lab.analysis.subset import calibration_note, shared_ids, subset_of
from textclf_tasks.lab.runs.loading import check_gold, newest_of_each
from textclf_tasks.lab.runs.lookup import TaskLookup
from textclf_tasks.lab.runs.naming import (
    ItemSet,
    Names,
    asked_block_size,
    system_key,
    system_names,
    wording_key,
)
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.spec.catalog import GROUPS, suite


@dataclass(frozen=True)
class TaskComparison:
    items: ItemSet
    first: Entry
    second: Entry
    comparison: Comparison

    @property
    def share_changed(self) -> float:
        """The share of items whose predictions differ, run by run if the sides have like runs."""

        def repeat(run: Run) -> Hashable:
            return run.template_name, run.signature.seed, run.signature.order

        pairs = list(product(self.first.runs, self.second.runs))
        if set(map(repeat, self.first.runs)) == set(map(repeat, self.second.runs)):
            pairs = [(a, b) for a, b in pairs if repeat(a) == repeat(b)]
        return fmean((a.pred != b.pred).reshape(len(a.ids), -1).any(1).mean() for a, b in pairs)


@dataclass(frozen=True)
class SuiteComparison:
    group: str
    split: str
    first: Entry
    second: Entry
    comparison: Comparison


def compare_suites(results: Sequence[TaskComparison], lookup: TaskLookup) -> list[SuiteComparison]:
    """Tests the mean of each suite whose tasks were all compared between the same two systems."""
    found = []
    alike = grouped(results, lambda each: (each.items.split, each.first.system, each.second.system))
    for ((split, *_), of_two_systems), group in product(alike.items(), GROUPS):
        tasks = [each for each in of_two_systems if each.items.task in suite(group)]
        if sorted(each.items.task for each in tasks) == sorted(suite(group)):
            clusters = clusters_of([each.first.runs[0] for each in tasks], lookup)
            first = SuiteEntry([each.first for each in tasks], clusters)
            second = SuiteEntry([each.second for each in tasks], clusters)
            (test,) = compare_all([(first, second)])
            found.append(SuiteComparison(group, split, first, second, test))
    return found


def compare(
    sides: Sequence[Sequence[Run]],
    filters: Sequence[Filters],
    lookup: TaskLookup,
    notes: list[str],
    is_gate: bool = False,
) -> list[TaskComparison]:
    """Tests the two sides on each task. With `is_gate`, anything untested is an error.

    Training items count only where they are asked for, or are all that a side has.
    """
    kept = check_gold([*sides[0], *sides[1]], lookup, notes)
    if disputed := next((run for run in kept if run.is_disputed), None):
        raise TextclfError(
            f"the runs disagree on the gold labels of {disputed.signature.task}, and its data is "
            "not at hand to say which are right; add --include_path"
        )
    sides = [tag_wordings([run for run in side if run in kept], lookup, []) for side in sides]
    if not all(sides):
        raise TextclfError("\n".join(["one side has no run left", *notes]))
    names = system_names(every := [*sides[0], *sides[1]])
    sides = [
        runs if "split" in wanted else [r for r in runs if r.signature.split != "train"] or runs
        for runs, wanted in zip(sides, filters, strict=True)
    ]
    chosen = [
        _one_wording(one_side(side, runs, wanted, names, every), notes)
        for side, runs, wanted in zip("AB", sides, filters, strict=True)
    ]
    first, second = (grouped(runs, _data_key) for runs in chosen)
    sizes = [set(map(asked_block_size, runs)) for runs in chosen]
    if {0} in sizes and all(len(each) == 1 for each in sizes):  # Plain runs pair with any blocks.
        first, second = (grouped(r, lambda run: _data_key(run, by_block=False)) for r in chosen)
    pairs = [
        pair
        for data in first
        for one, other in _by_task(first[data], second.get(data, []))
        if (pair := _on_shared_items(one, other, filters, names, notes))
    ]
    if not pairs:
        every = [run for runs in (*first.values(), *second.values()) for run in runs]
        reasons = " and ".join(differences(list(dict.fromkeys(map(ItemSet.of, every)))))
        raise TextclfError(
            f"the two share no items that can be paired: they have different {reasons}"
        )
    untested = [
        f"Only one side has the {run.signature.split} items of {run.signature.task}."
        for run, *_ in map((first | second).__getitem__, first.keys() ^ second.keys())
    ] + [
        f"Both sides are the same runs of {a.runs[0].signature.task}."
        for a, b in pairs
        if {run.path for run in a.runs} == {run.path for run in b.runs}
    ]
    notes += sorted(untested)
    if untested and is_gate:
        fix = "so the gate cannot pass; check both paths, or narrow them with --task"
        raise TextclfError("\n".join([f"something was not tested, {fix}", *dict.fromkeys(notes)]))
    tested = zip(pairs, compare_all(pairs), strict=True)
    return [TaskComparison(ItemSet.of(a.runs[0]), a, b, test) for (a, b), test in tested]


def compare_splits(
    runs: Sequence[Run], filters: Filters, lookup: TaskLookup, notes: list[str]
) -> list[TrainingGap]:
    """Tests each system's training items against its test items."""
    runs = tag_wordings(newest_of_each(check_gold(runs, lookup, notes, always=True)), lookup, [])
    names = system_names(runs)
    if not (gaps := training_gaps(one_side("A", runs, filters, names, runs), names, lookup)):
        raise TextclfError(
            "no system has runs of one setting on both splits, with samples; make them with "
            "textclf sweep --split train,test"
        )
    return gaps


def _data_key(run: Run, by_block: bool = True) -> Hashable:
    """Returns a key for the run's data, which a task that only rewords another shares."""
    size = asked_block_size(run) if by_block else 0
    return ItemSet.of(run)._replace(task="", version=0, n=0, items="", items_per_block=size)


def _one_wording(runs: Sequence[Run], notes: list[str]) -> list[Run]:
    """Keeps one wording of each edited template: the task file's, or else the newest."""

    def template(run: Run) -> Hashable:
        return system_key(replace(run, wording="")), wording_key(run), run.signature.shots

    ordered = sorted(runs, key=lambda run: (not run.wording, run.created))
    best = {template(run): run.wording for run in ordered}
    for name in sorted({run.wording for run in runs if run.wording != best[template(run)]}):
        notes.append(f"Left out: the {name}. To test it, give its row's name to --model.")
    return [run for run in runs if run.wording == best[template(run)]]


def _by_task(first: list[Run], second: list[Run]) -> list[tuple[list[Run], list[Run]]]:
    """Pairs tasks of the same name. If there are none, pairs each with all the other side's."""
    first_tasks, others = (
        grouped(runs, lambda r: (r.signature.task, r.signature.version)) for runs in (first, second)
    )
    namesakes = [(first_tasks[task], others[task]) for task in first_tasks if task in others]
    return namesakes or [(a, b) for a in first_tasks.values() for b in others.values()]


def _on_shared_items(
    first: list[Run], second: list[Run], filters: Sequence[Filters], names: Names, notes: list[str]
) -> tuple[Entry, Entry] | None:
    sides = [_largest(_one_setting(runs, names), notes) for runs in (first, second)]
    runs = [*sides[0], *sides[1]]
    if not (ids := shared_ids(runs)):
        return None
    if larger := [run for run in runs if len(run.ids) > len(ids)]:
        notes.append(
            f"{first[0].signature.task}: the sides have {len(sides[0][0].ids):,} and "
            f"{len(sides[1][0].ids):,} items, and are tested on the {len(ids):,} that they share."
            + calibration_note(larger)
        )
    shown = {key for key in ("template", "seed") if key in filters[0]}
    if first[0].signature.task != second[0].signature.task:
        shown.add("task")
    a, b = (
        _entry(newest_of_each([subset_of(run, ids) for run in side_runs]), shown, names)
        for side_runs in sides
    )
    if a.wordings and b.wordings and a.wordings != b.wordings:
        notes.append(f"{first[0].signature.task}: the two sides ran different wording.")
    return a, b


def _largest(runs: list[Run], notes: list[str]) -> list[Run]:
    most = max(runs, key=lambda run: run.signature.n).signature
    kept = [run for run in runs if run.signature.items == most.items]
    if len(kept) < len(runs):
        notes.append(f"{most.task}: one side's runs on fewer than {most.n:,} items are left out.")
    return kept


def _one_setting(runs: list[Run], names: Names) -> list[Run]:
    for key in ("model", "shots"):
        values = sorted({str(value_of(run, key, names)) for run in runs})
        if len(values) > 1:
            raise TextclfError(
                f"one side holds several runs of {runs[0].signature.task}; pick with --{key} A or "
                f"--{key} A B, or by an option such as --calibration, from: {'; '.join(values)}"
            )
    for run in runs:
        if not run.has_items:
            raise TextclfError(f"{run.path} has no samples to pair; run lm_eval with --log_samples")
    return runs


def _entry(runs: Sequence[Run], shown: set[str], names: Names) -> Entry:
    parts = [names[system_key(runs[0])], str(BoardKey.of(runs[0])).lower()]
    parts += [f"{key} {value_of(runs[0], key, names)}" for key in sorted(shown)]
    return Entry(", ".join(parts), runs)
