"""What other runs, the data and the clock can show to be wrong with a record."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import numpy as np

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.records.lookup import TaskLookup
from textclf_tasks.lab.records.run import Run

_CLOCKS_DIFFER_BY = timedelta(minutes=10)


def is_misdated(run: Run) -> bool:
    latest = datetime.now(timezone.utc) + _CLOCKS_DIFFER_BY
    dates = run.created, run.details.get("renamed", run.created)
    try:
        return any(datetime.fromisoformat(each) > latest for each in dates)
    except (TypeError, ValueError):
        return True


def dated(run: Run, notes: list[str]) -> Run:
    """The run, as the oldest of all if its date cannot be true."""
    if not is_misdated(run):
        return run
    notes.append(f"{run.path} has a date in the future, or none, so it replaces no other run.")
    details = {key: value for key, value in run.details.items() if key not in ("renamed", "was")}
    return replace(run, created="", details=details)


def with_true_gold(
    runs: Sequence[Run], lookup: TaskLookup, notes: list[str], always: bool = False
) -> list[Run]:
    """Without the runs whose gold labels are not the data's.

    Loading the data takes time, so unless `always` it is asked only where runs disagree.
    """
    outcome: dict[Run, Run | None] = {}
    with_items = (run for run in runs if run.has_items)
    for alike in grouped(
        with_items, lambda run: (run.signature.data, run.signature.split)
    ).values():
        disagree = _disagree(alike)
        if not (disagree or always):
            continue
        # One run's task file is enough to check all that have its data.
        guide = next((run for run in alike if lookup.of(run)), None)
        for run in alike:
            if guide and (wrong := lookup.wrong_gold(run, guide)):
                notes.append(
                    f"Skipped {run.path}: {wrong:,} of its gold labels are not the data's."
                )
                outcome[run] = None
            elif not guide and disagree:
                outcome[run] = replace(run, is_disputed=True)
        if not guide and disagree:
            notes.append(
                f"Runs of {alike[0].signature.task} disagree on its gold labels, and the data is "
                "not at hand to say which are right, so none is ranked; try --include_path."
            )
    return [kept for run in runs if (kept := outcome.get(run, run))]


def _disagree(runs: Sequence[Run]) -> bool:
    kinds = {(r.signature.items, r.description.labels.names, r.gold.tobytes()): r for r in runs}
    seen: dict[str, object] = {}
    for run in kinds.values() if len(kinds) > 1 else ():
        names = run.description.labels.names
        for item, gold in zip(run.ids, run.gold, strict=True):
            given = {names[index] for index in (np.flatnonzero(gold) if gold.ndim else [gold])}
            if seen.setdefault(item, given) != given:
                return True
    return False
