"""One run, class by class: confusions, precision and recall, curves and its worst mistakes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from textclf_tasks.corpora.corpus import Example
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.scoring.metrics import METRICS, indicators, metric_names, ratio, total_counts
from textclf_tasks.spec.labels import LabelSpace

CALIBRATION_BINS = 10
MISTAKES_SHOWN = 8
PAIRS_SHOWN = 8
MISTAKE_CHARS = 300
_CURVE_POINTS = 60


class ClassScore(NamedTuple):
    precision: float
    recall: float
    f1: float
    support: int


class Roc(NamedTuple):
    false_positive: np.ndarray
    true_positive: np.ndarray
    auc: float


class Reliability(NamedTuple):
    """A reliability diagram, over the bins that hold any item."""

    confidence: np.ndarray
    accuracy: np.ndarray
    sizes: np.ndarray
    error: float  # the expected calibration error


def confusion_matrix(gold: np.ndarray, pred: np.ndarray, labels: LabelSpace) -> np.ndarray:
    """Counts gold classes by predicted ones, with invalid answers in a last column.

    In a multi-label task, a row per label: true and false positives, false and true negatives.
    """
    if labels.multilabel:
        actual, said = indicators(gold, pred, labels)
        cases = (actual & said, ~actual & said, actual & ~said, ~actual & ~said)
        return np.column_stack([case.sum(axis=0) for case in cases])
    matrix = np.zeros((len(labels), len(labels) + 1), dtype=int)
    np.add.at(matrix, (gold, pred), 1)
    return matrix


def class_scores(
    gold: np.ndarray, pred: np.ndarray, labels: LabelSpace
) -> tuple[list[ClassScore], dict[str, ClassScore]]:
    """Returns each class's scores, and their averages. Macro takes the classes in `gold`."""
    counts = total_counts(METRICS["macro_f1"], gold, pred, labels).reshape(3, -1)
    hits, predicted, actual = np.column_stack([counts, counts.sum(axis=1)])  # the last is micro
    table = np.column_stack(
        [ratio(hits, predicted), ratio(hits, actual), ratio(2 * hits, predicted + actual)]
    )
    rows = [ClassScore._make([*row, int(n)]) for row, n in zip(table.tolist(), actual, strict=True)]

    def average(weights: np.ndarray) -> ClassScore:
        precision, recall, f1 = (weights @ table[:-1] / max(weights.sum(), 1)).tolist()
        return ClassScore(precision, recall, f1, rows[-1].support)

    macro, weighted = average(actual[:-1] > 0), average(actual[:-1])
    return rows[:-1], {"macro": macro, "micro": rows[-1], "weighted": weighted}


def roc_curves(gold: np.ndarray, probabilities: np.ndarray, labels: LabelSpace) -> dict[int, Roc]:
    """Returns the curve of each class against the rest, where both sides have items."""
    curves = {}
    for index, actual in enumerate(indicators(gold, gold, labels)[0].T):
        if actual.any() and not actual.all():
            curves[index] = _roc(actual, probabilities[:, index])
    return curves


def _roc(actual: np.ndarray, scores: np.ndarray) -> Roc:
    """Computes a ROC curve. scikit-learn's checks and import take a fifth of a report's time."""
    order = np.argsort(-scores)
    last_of_equals = np.append(np.diff(scores[order]) != 0, True)
    false, true = (
        np.append(0, np.cumsum(side[order])[last_of_equals] / side.sum())
        for side in (~actual, actual)
    )
    return Roc(false, true, float(np.diff(false) @ (true[1:] + true[:-1]) / 2))


def confidence_in(pred: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Returns the probability of each prediction; in a multi-label task, of each yes or no."""
    if pred.ndim == 2:
        return np.where(pred == 1, probabilities, 1 - probabilities)
    return probabilities[np.arange(len(pred)), pred]


def reliability(right: np.ndarray, confidence: np.ndarray) -> Reliability:
    right, confidence = right.ravel(), confidence.ravel()
    bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], confidence)
    count = np.bincount(bins)
    stated, seen = (
        np.bincount(bins, each)[count > 0] / count[count > 0] for each in (confidence, right)
    )
    count = count[count > 0]
    return Reliability(stated, seen, count, float(np.abs(stated - seen) @ count / count.sum()))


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
class Breakdown:
    system: str
    run: Run
    metrics: dict[str, float]
    confusion: np.ndarray
    classes: list[ClassScore]
    averages: dict[str, ClassScore]
    mistakes: list[Mistake] = field(default_factory=list)
    wrong: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # rows, the surest first
    confidence: np.ndarray | None = None  # of each of those, where it is a probability
    roc: dict[int, Roc] = field(default_factory=dict)
    reliability: Reliability | None = None

    @property
    def macro_auc(self) -> float | None:
        return float(np.mean([curve.auc for curve in self.roc.values()])) if self.roc else None

    @property
    def shows_invalid(self) -> bool:
        return self.run.signature.mode_info.model_writes or bool((self.run.pred < 0).any())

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


def breakdown_of(system: str, run: Run, known: Mapping[str, Example]) -> Breakdown:
    labels = run.description.labels
    breakdown = Breakdown(
        system,
        run,
        {name: run.value(name) for name in metric_names(labels, run.signature.mode)},
        confusion_matrix(run.gold, run.pred, labels),
        *class_scores(run.gold, run.pred, labels),
    )
    wrong = (run.gold != run.pred).reshape(len(run.gold), -1)
    confidence = np.ones(wrong.shape)
    if (probabilities := run.probabilities()) is not None:
        curves = roc_curves(run.gold, probabilities, labels)
        breakdown.roc = {index: _downsampled(curve) for index, curve in curves.items()}
        confidence = confidence_in(run.pred, probabilities).reshape(wrong.shape)
        if run.states_probabilities:
            breakdown.reliability = reliability(~wrong, confidence)
    worst = np.where(wrong, confidence, -1).max(axis=1)
    breakdown.wrong = np.argsort(-worst, kind="stable")[: wrong.any(axis=1).sum()]
    breakdown.confidence = worst[breakdown.wrong] if breakdown.reliability else None
    for row in breakdown.wrong[:MISTAKES_SHOWN]:
        item = run.ids[row]
        gold, pred = in_words(run.gold[row], labels.names), in_words(run.pred[row], labels.names)
        stated = float(worst[row]) if breakdown.reliability else None
        text = shortened(known[item].text) if known else ""
        breakdown.mistakes.append(Mistake(item, gold, pred, stated, text))
    return breakdown


def shortened(text: str) -> str:
    return f"{text[:MISTAKE_CHARS]}..." if len(text) > MISTAKE_CHARS else text


def in_words(answer: np.ndarray, names: tuple[str, ...]) -> str:
    if (answer < 0).any():
        return "(invalid)"
    indices = np.flatnonzero(answer) if answer.ndim else [answer]
    return ", ".join(names[index] for index in indices) or "(none)"


def _downsampled(curve: Roc) -> Roc:
    """Keeps points evenly spaced along the curve, enough to draw it."""
    length = curve.false_positive + curve.true_positive
    steps = np.linspace(0, 2, _CURVE_POINTS)
    kept = np.unique(np.searchsorted(length, steps).clip(max=len(length) - 1))
    return Roc(curve.false_positive[kept], curve.true_positive[kept], curve.auc)
