"""Runs that differ only in the items that they scored."""

from collections.abc import Hashable, Iterable

from textclf_tasks.runs.run import Run


def twin_key(run: Run) -> Hashable:
    signed = run.signature.as_dict().items()
    return run.model.key, *(pair for pair in signed if pair[0] not in ("split", "n", "items"))


def largest(runs: Iterable[Run], split: str) -> Run | None:
    own = (run for run in runs if run.signature.split == split)
    return max(own, key=lambda run: (len(run.ids), run.created), default=None)
