"""Tells when a change in score is mostly a change in label bias, which AUC-mu does not see."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from scipy import special

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.analysis.intervals import ALPHA, difference
from textclf_tasks.lab.analysis.leaderboard import Board
from textclf_tasks.lab.analysis.ranking import auc_gap
from textclf_tasks.lab.analysis.scores import Entry
from textclf_tasks.lab.runs.formatting import points
from textclf_tasks.scoring.metrics import AUC_MU

SMALLEST_CHANGE = 0.05


def unbiased_accuracy(auc: float, classes: int) -> float:
    """Returns the accuracy that goes with an AUC-mu, for equal classes and normal scores."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    beats_one = special.ndtr(nodes + special.ndtri(auc))
    return float(weights @ beats_one ** (classes - 1) / weights.sum())


def _implied(entry: Entry, shift: float = 0) -> float:
    tasks = grouped(entry.runs, lambda run: run.signature.task).values()
    aucs = ((fmean(r.value_and_error(AUC_MU)[0] for r in runs), runs[0]) for runs in tasks)
    return fmean(
        unbiased_accuracy(min(max(auc + shift, 0), 1), len(run.description.labels))
        for auc, run in aucs
    )


def bias_change(before: Entry, after: Entry) -> str:
    """Returns the figures of a real change of which AUC-mu explains under half, or else ""."""
    change = after.value - before.value
    if not (before.auc and after.auc and before.score and after.score):
        return ""
    if abs(change) < SMALLEST_CHANGE or difference(after.score, before.score).p >= ALPHA:
        return ""
    gap = auc_gap(after, before)
    assert gap
    # At the end of AUC-mu's interval that would explain the most.
    shift = (gap.high if change > 0 else gap.low) - gap.value
    if (_implied(after, shift) - _implied(before)) / change >= 0.5:
        return ""
    return (
        f"score {points(before.value)} to {points(after.value)}, "
        f"AUC-mu {points(before.auc.value)} to {points(after.auc.value)}"
    )


def note_bias(boards: Sequence[Board]) -> None:
    """Notes on each board the rows whose change from the fewest shots is mostly one of bias."""
    first: dict[object, tuple[int, Entry]] = {}
    for board in boards:  # They come in the order of their shots.
        found: dict[str, list[tuple[bool, float, str]]] = {}
        for column in board.columns if board.setting.shots is not None else ():
            for name, entry in column.entries.items():
                key = board.items_of(column), name, board.setting.per_class
                shots, before = first.setdefault(key, (board.setting.shots or 0, entry))
                if entry.is_ranked and (change := bias_change(before, entry)):
                    where = column.title if column.items else "the suite"
                    said = f"{name} on {where}, against {shots} shots ({change})"
                    size = abs(entry.value - before.value)
                    found.setdefault(name, []).append((not column.items, size, said))
        if found:
            listed = "; ".join(
                max(changes)[2] for changes in found.values()
            )  # the suite's, or the largest
            board.notes.append(f"These changes are mostly changes in label bias: {listed}.")
