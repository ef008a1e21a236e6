"""Under which wording, task and metric a report shows each run."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import combinations

from textclf_tasks.errors import TextclfError, unknown
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.analysis.leaderboard import BoardKey
from textclf_tasks.lab.runs.lookup import TaskLookup, plan_of
from textclf_tasks.lab.runs.naming import asked_block_size, system_key, wording_key
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.spec.catalog import (
    GROUPS,
    LEARNING,
    ROBUST,
    builtin_paths,
    load_task,
    suite,
)
from textclf_tasks.spec.task import TaskSpec
from textclf_tasks.spec.template import digest_of_wordings


def tag_wordings(runs: Sequence[Run], lookup: TaskLookup, notes: list[str]) -> list[Run]:
    """Where a template was edited between runs, names each wording but the task file's own."""
    named: dict[Run, Run] = {}
    for alike in grouped(sorted(runs, key=lambda run: run.created), wording_key).values():
        wordings = list(grouped(alike, lambda run: run.signature.prompt).values())
        if len(wordings) == 1:
            continue
        others = [
            wording
            for wording in wordings
            if not any(has_todays_wording(run, lookup) for run in wording)
        ]
        template, task = alike[0].signature.template or alike[0].model.name, alike[0].signature.task
        has_current = len(others) < len(wordings)
        kind = "earlier wording" if has_current else "wording"
        for number, wording in enumerate(others, 1):
            name = f"{kind}{f' {number}' if len(others) > 1 else ''} of {template}"
            named |= {run: replace(run, wording=name) for run in wording}
        untagged = ", and the task file's is the one with no tag" if has_current else ""
        note = (
            f"Template {template} of {task} was edited between runs. "
            f"Each wording has its own row{untagged}."
        )
        if note not in notes:
            notes.append(note)
    return [named.get(run, run) for run in runs]


def has_todays_wording(run: Run, lookup: TaskLookup) -> bool:
    """Whether its task is at hand, and still words the prompt as the run had it."""
    try:
        if not (data := lookup.of(run)):
            return False
        has_blocks = bool(run.signature.shots is not None and run.signature.items_per_block)
        wordings = data.task.wordings(run.model.name, has_blocks)
        if wordings and "template" not in run.config.options:
            return digest_of_wordings(wordings) == run.signature.prompt
        return bool(plan_of(run, data))
    except TextclfError:
        return False


def as_templates(runs: Sequence[Run], lookup: TaskLookup, notes: list[str]) -> list[Run]:
    """Shows a task that only rewords a built-in one as more templates of that one."""
    ours = [load_task(name) for name in builtin_paths()]
    shown: dict[Run, Run] = {}
    for (name, *_), same_task in grouped(
        runs, lambda r: (r.signature.task, r.signature.data)
    ).items():
        if name not in builtin_paths() and (base := _base_of(same_task[0], ours, runs, lookup)):
            notes.append(f"{name} has the items of {base.name}, and is shown as its templates.")
            for run in same_task:  # Its configuration still says what was run.
                template = run.signature.template and f"{name}/{run.signature.template}"
                signed = replace(
                    run.signature, task=base.name, version=base.version, template=template
                )
                description = replace(run.description, signature=signed, title=base.title)
                shown[run] = replace(run, description=description)
    return [shown.get(run, run) for run in runs]


def _base_of(
    run: Run, ours: list[TaskSpec], runs: Sequence[Run], lookup: TaskLookup
) -> TaskSpec | None:
    with_its_data = {r.signature.task for r in runs if r.signature.data == run.signature.data}
    for task in ours:
        traits = run.description.labels, run.description.metric, bool(asked_block_size(run))
        is_alike = run.signature.per_class == task.name.endswith(LEARNING)
        if is_alike and traits == (task.labels, task.metric, task.name.endswith(ROBUST)):
            data = None if task.name in with_its_data else lookup.of(run)
            if task.name in with_its_data or (data and data.task.dataset == task.dataset):
                return task
    return None


def fold_backends(runs: Sequence[Run], notes: list[str]) -> list[Run]:
    """Drops a board's row whose weights gave all the same predictions under another backend."""

    def predictions(row: Sequence[Run]) -> set[Hashable]:
        signed = (run.signature.settings() | {"head": None} for run in row)
        return {(*each.items(), run.pred.tobytes()) for each, run in zip(signed, row, strict=True)}

    dropped: set[Run] = set()
    known = (run for run in runs if run.model.revision and run.has_items)
    for alike in grouped(
        known, lambda r: (r.model.weights, r.model.dtype, BoardKey.of(r))
    ).values():
        rows = grouped(alike, system_key).values()
        ordered = sorted(rows, key=lambda row: (len(row), row[0].model.backend))
        for row, other in combinations(ordered, 2):
            first, second = row[0].model, other[0].model
            if first.backend != second.backend and predictions(row) <= predictions(other):
                dropped.update(row)
                note = (
                    f"Where {first.name} gave the same predictions under {first.backend} as under "
                    f"{second.backend}, it has one row."
                )
                notes += [] if note in notes else [note]
    return [run for run in runs if run not in dropped]


def with_headline(runs: Sequence[Run], metric: str) -> list[Run]:
    """Makes `metric` the headline of the runs that have it. The suite's tasks keep their own."""
    fixed = [task for group in GROUPS for task in suite(group)]
    offered = {
        run: set(run.description.labels.metrics) - {"hamming_loss"}
        for run in runs
        if run.signature.task not in fixed
    }
    if not any(metric in metrics for metrics in offered.values()):
        choices = set().union(*offered.values()) or {"none"}
        raise unknown("metric", metric, choices, "for the tasks outside the suite")
    return [
        replace(run, description=replace(run.description, metric=metric))
        if metric in offered.get(run, ())
        else run
        for run in runs
    ]
