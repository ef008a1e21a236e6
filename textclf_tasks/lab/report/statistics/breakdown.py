"""One run, class by class: confusions, precision and recall, ROC curves and calibration."""

from typing import NamedTuple

import numpy as np

from textclf_tasks.scoring.metrics import METRICS, indicators, ratio, total_counts
from textclf_tasks.spec.labels import LabelSpace

CALIBRATION_BINS = 10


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
    """Over the bins that hold any item."""

    confidence: np.ndarray
    accuracy: np.ndarray
    sizes: np.ndarray
    error: float  # the expected calibration error


def confusion(gold: np.ndarray, pred: np.ndarray, labels: LabelSpace) -> np.ndarray:
    """Gold classes by predicted ones, with invalid answers in a last column.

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
    """A score per class, and their averages. Macro averages the classes present in `gold`."""
    counts = total_counts(METRICS["macro_f1"], gold, pred, labels).reshape(3, -1)
    hits, predicted, actual = np.column_stack([counts, counts.sum(axis=1)])  # the last is micro
    table = np.column_stack(
        [ratio(hits, predicted), ratio(hits, actual), ratio(2 * hits, predicted + actual)]
    )
    rows = [ClassScore._make([*row, int(n)]) for row, n in zip(table.tolist(), actual, strict=True)]

    def average(weights: np.ndarray) -> ClassScore:
        precision, recall, f1 = (weights @ table[:-1] / max(weights.sum(), 1)).tolist()
        return ClassScore(precision, recall, f1, rows[-1].support)

    averages = {
        "macro": average(actual[:-1] > 0),
        "micro": rows[-1],
        "weighted": average(actual[:-1]),
    }
    return rows[:-1], averages


def roc_curves(gold: np.ndarray, probabilities: np.ndarray, labels: LabelSpace) -> dict[int, Roc]:
    """Each class against the rest, for the classes that have items on both sides."""
    curves = {}
    for index, actual in enumerate(indicators(gold, gold, labels)[0].T):
        if actual.any() and not actual.all():
            curves[index] = _roc(actual, probabilities[:, index])
    return curves


def _roc(actual: np.ndarray, scores: np.ndarray) -> Roc:
    """scikit-learn's checks and import took a fifth of a large report's time."""
    order = np.argsort(-scores)
    last_of_equals = np.append(np.diff(scores[order]) != 0, True)
    false, true = (
        np.append(0, np.cumsum(side[order])[last_of_equals] / side.sum())
        for side in (~actual, actual)
    )
    return Roc(false, true, float(np.diff(false) @ (true[1:] + true[:-1]) / 2))


def confidence_in(pred: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The probability of each answer given; in a multi-label task, of each yes or no."""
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
