"""Restricts a run to a subset of its items, as if it had scored no others."""

from collections.abc import Sequence
from dataclasses import replace

from textclf_tasks.lab.runs.loading import newest_of_each
from textclf_tasks.lab.runs.naming import ItemSet, system_key
from textclf_tasks.lab.runs.run import Run, decided
from textclf_tasks.spec.catalog import LEARNING, ROBUST
from textclf_tasks.spec.digest import digest


def subset_of(run: Run, ids: Sequence[str]) -> Run:
    if list(run.ids) == list(ids):
        return run
    position = {item: row for row, item in enumerate(run.ids)}
    rows = [position[item] for item in ids]
    scores, prior, adjusted = (
        None if each is None else each[rows] for each in (run.scores, run.prior, run.adjusted)
    )
    signature = replace(run.signature, n=len(ids), items=digest(list(ids)))
    config = replace(run.config, limit=len(ids))
    subset = replace(
        run,
        description=replace(run.description, config=config, signature=signature),
        ids=ids,
        gold=run.gold[rows],
        pred=run.pred[rows],
        scores=scores,
        prior=prior,
        adjusted=adjusted,
        columns={name: values[rows] for name, values in run.columns.items()},
    )
    return decided(subset) if _is_batch_calibrated(run) else subset


def _is_batch_calibrated(run: Run) -> bool:
    return not run.decision.needs_plugin and run.decision.needs_all_items


def calibration_note(runs: Sequence[Run]) -> str:
    """Says what taking a subset does to these runs' calibrations, as the end of a note."""
    note = ""
    if any(map(_is_batch_calibrated, runs)):
        note += " Batch calibration was redone on those items."
    if any(run.adjusted is not None for run in runs):
        note += " A plug-in's calibration stays as it was made, on all of its run's items."
    return note


def limit_runs(runs: Sequence[Run], limit: int, notes: list[str]) -> list[Run]:
    """Returns the runs, with each larger one restricted to its first `limit` items."""
    larger = [run for run in runs if len(run.ids) > limit]
    if larger:
        notes.append(
            f"Runs cut to their first {limit:,} items: {len(larger):,}.{calibration_note(larger)}"
        )
    for run in runs:
        if not run.has_items and run.signature.n > limit:
            notes.append(f"{run.path} has no samples, so it cannot be cut to {limit:,} items.")
    subsets = {run: subset_of(run, run.ids[:limit]) for run in larger}
    return newest_of_each([subsets.get(run, run) for run in runs])


def shared_ids(runs: Sequence[Run]) -> list[str]:
    distinct = sorted({run.signature.items: run.ids for run in runs}.values(), key=len)
    in_all = set(distinct[0]).intersection(*distinct[1:])
    return [item for item in distinct[0] if item in in_all]


def baselines_on_items(runs: Sequence[Run], trained: Sequence[Run]) -> list[Run]:
    """Returns the fully trained runs that cover the items of `runs`, restricted to those items."""
    target = next((run for run in runs if run.has_items), None)
    if target is None:
        return []
    wanted, ids = ItemSet.of(target), set(target.ids)
    covering = [r for r in trained if _data_of(r) == _data_of(target) and ids.issubset(r.ids)]
    # A run on the plain task serves its other versions too, unless the baseline has both.
    on_this_task = {system_key(run) for run in covering if run.signature.task == wanted.task}
    chosen = (
        r for r in covering if r.signature.task == wanted.task or system_key(r) not in on_this_task
    )
    return newest_of_each([subset_of(run, target.ids) for run in chosen])


def _data_of(run: Run) -> ItemSet:
    plain = run.signature.task.removesuffix(ROBUST).removesuffix(LEARNING)
    return ItemSet.of(run)._replace(task=plain, n=0, items="", items_per_block=0)
