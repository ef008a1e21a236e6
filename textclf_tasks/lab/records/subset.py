"""Cuts a run down to some of its items, as if it had scored no others."""

from collections.abc import Sequence
from dataclasses import replace

from textclf_tasks.lab.records.loading import newest_of_each
from textclf_tasks.lab.records.naming import ItemSet
from textclf_tasks.lab.records.run import Run
from textclf_tasks.scoring.decisions import Decision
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
    is_redone = scores is not None and _depends_on_all_items(run)
    return replace(
        run,
        description=replace(run.description, signature=signature),
        ids=ids,
        gold=run.gold[rows],
        pred=Decision.of(run.description).predict(scores, prior) if is_redone else run.pred[rows],  # type: ignore[arg-type]
        scores=scores,
        prior=prior,
        adjusted=adjusted,
        columns={name: values[rows] for name, values in run.columns.items()},
    )


def _depends_on_all_items(run: Run) -> bool:
    decision = Decision.of(run.description)
    return not decision.needs_plugin and decision.needs_all_items


def on_calibration(cut: Sequence[Run]) -> str:
    """What cutting did to these runs' calibrations, as the end of a note."""
    said = ""
    if any(map(_depends_on_all_items, cut)):
        said += " Batch calibration was redone on those items."
    if any(run.adjusted is not None for run in cut):
        said += " A plug-in's calibration stays as it was made, on all of its run's items."
    return said


def limited(runs: Sequence[Run], limit: int, notes: list[str]) -> list[Run]:
    """Each larger run, cut to its first items."""
    larger = [run for run in runs if len(run.ids) > limit]
    if larger:
        notes.append(
            f"Runs cut to their first {limit:,} items: {len(larger):,}.{on_calibration(larger)}"
        )
    for run in runs:
        if not run.has_items and run.signature.n > limit:
            notes.append(f"{run.path} has no samples, so it cannot be cut to {limit:,} items.")
    cut = {run: subset_of(run, run.ids[:limit]) for run in larger}
    return newest_of_each([cut.get(run, run) for run in runs])


def shared_ids(runs: Sequence[Run]) -> list[str]:
    distinct = sorted({run.signature.items: run.ids for run in runs}.values(), key=len)
    in_all = set(distinct[0]).intersection(*distinct[1:])
    return [item for item in distinct[0] if item in in_all]


def on_the_items_of(alike: Sequence[Run], trained: Sequence[Run]) -> list[Run]:
    """The fully trained runs that cover these runs' items, cut down to them."""
    target = next((run for run in alike if run.has_items), None)
    if target is None:
        return []
    wanted, ids = ItemSet.of(target), set(target.ids)
    same_task = (
        r for r in trained if ItemSet.of(r)._replace(n=wanted.n, items=wanted.items) == wanted
    )
    return newest_of_each(
        [subset_of(run, target.ids) for run in same_task if ids.issubset(run.ids)]
    )
