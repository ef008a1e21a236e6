"""What the report says of a single run."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from textclf_tasks.lab.records.lookup import TaskLookup
from textclf_tasks.lab.records.run import Run
from textclf_tasks.lab.report.statistics import breakdown
from textclf_tasks.lab.report.statistics.breakdown import ClassScore, Reliability, Roc
from textclf_tasks.scoring.metrics import metric_names

MISTAKES_SHOWN = 8
PAIRS_SHOWN = 8
MISTAKE_CHARS = 300
_CURVE_POINTS = 60


class Mistake(NamedTuple):
    id: str
    gold: str
    predicted: str
    confidence: float | None
    text: str


class Confused(NamedTuple):
    gold: str
    predicted: str
    items: int
    share: float  # of the gold class's items


@dataclass(eq=False)
class Details:
    system: str
    run: Run
    metrics: dict[str, float]
    confusion: np.ndarray
    classes: list[ClassScore]
    averages: dict[str, ClassScore]
    mistakes: list[Mistake] = field(default_factory=list)
    roc: dict[int, Roc] = field(default_factory=dict)
    reliability: Reliability | None = None

    @property
    def macro_auc(self) -> float | None:
        return float(np.mean([curve.auc for curve in self.roc.values()])) if self.roc else None

    @property
    def shows_invalid(self) -> bool:
        return self.run.signature.mode_info.has_replies or bool((self.run.pred < 0).any())

    @property
    def confused(self) -> list[Confused]:
        """The commonest mistakes, however many classes there are."""
        labels = self.run.description.labels
        if labels.multilabel:
            return []
        names, counts = (*labels.names, "(invalid)"), self.confusion.copy()
        np.fill_diagonal(counts, 0)
        cells = sorted(np.argwhere(counts).tolist(), key=lambda cell: -counts[cell[0], cell[1]])
        return [
            Confused(names[g], names[p], int(counts[g, p]), counts[g, p] / self.classes[g].support)
            for g, p in cells[:PAIRS_SHOWN]
        ]


def details_of(system: str, run: Run, lookup: TaskLookup) -> Details:
    labels = run.description.labels
    details = Details(
        system,
        run,
        {name: run.value(name) for name in metric_names(labels, run.signature.mode)},
        breakdown.confusion(run.gold, run.pred, labels),
        *breakdown.class_scores(run.gold, run.pred, labels),
    )
    wrong = (run.gold != run.pred).reshape(len(run.gold), -1)
    sureness = np.ones(wrong.shape)
    if (probabilities := run.probabilities()) is not None:
        curves = breakdown.roc_curves(run.gold, probabilities, labels)
        details.roc = {index: _thinned(curve) for index, curve in curves.items()}
        sureness = breakdown.confidence_in(run.pred, probabilities).reshape(wrong.shape)
        if run.states_probabilities:
            details.reliability = breakdown.reliability(~wrong, sureness)
    worst = np.where(wrong, sureness, -1).max(axis=1)
    known = lookup.items(run)
    for row in np.argsort(-worst, kind="stable")[:MISTAKES_SHOWN]:
        if wrong[row].any():
            text = known[run.ids[row]].text if known else ""
            details.mistakes.append(
                Mistake(
                    run.ids[row],
                    _in_words(run.gold[row], labels.names),
                    _in_words(run.pred[row], labels.names),
                    confidence=float(worst[row]) if details.reliability else None,
                    text=f"{text[:MISTAKE_CHARS]}..." if len(text) > MISTAKE_CHARS else text,
                )
            )
    return details


def _in_words(answer: np.ndarray, names: tuple[str, ...]) -> str:
    if (answer < 0).any():
        return "(invalid)"
    indices = np.flatnonzero(answer) if answer.ndim else [answer]
    return ", ".join(names[index] for index in indices) or "(none)"


def _thinned(curve: Roc) -> Roc:
    """Points evenly spaced along the curve: enough to draw it."""
    length = curve.false_positive + curve.true_positive
    kept = np.unique(
        np.searchsorted(length, np.linspace(0, 2, _CURVE_POINTS)).clip(max=len(length) - 1)
    )
    return Roc(curve.false_positive[kept], curve.true_positive[kept], curve.auc)
