"""Metrics as functions of per-item counts, summed. That makes resampling cheap.

`gold` and `pred` hold a class index per item, or a row of 0 and 1 in a multi-label task.
A prediction of -1 is an invalid answer: it is wrong, and belongs to no class.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from textclf_tasks.errors import unknown
from textclf_tasks.prompting.blocks import Blocks
from textclf_tasks.scoring.auc_mu import auc_mu
from textclf_tasks.scoring.estimates import Estimate, numbered_copies
from textclf_tasks.spec.labels import MAX_TREE_DEPTH, LabelSpace
from textclf_tasks.spec.seams import SIGNED_MODES

AUC_MU = "auc_mu"  # the one metric of class scores, and not of predictions
_CHUNK = 2048  # rows of counts held at once


@dataclass(frozen=True)
class Metric:
    count: Callable[[np.ndarray, np.ndarray, LabelSpace], np.ndarray]  # a row per item
    value: Callable[[np.ndarray], np.ndarray]  # of the summed rows, along the last axis
    higher_is_better: bool = True


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Returns top / bottom, and 0 where bottom is 0."""
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=np.asarray(bottom) != 0)


def indicators(
    gold: np.ndarray, pred: np.ndarray, labels: LabelSpace
) -> tuple[np.ndarray, np.ndarray]:
    """Returns gold and predicted labels as boolean matrices, with a column per class."""
    if labels.multilabel:
        return gold == 1, np.where(pred < 0, gold == 0, pred == 1)
    classes = np.arange(len(labels))
    return gold[:, None] == classes, pred[:, None] == classes


def class_counts(gold: np.ndarray, pred: np.ndarray, labels: LabelSpace) -> np.ndarray:
    """Returns each item's hits, predictions and gold labels of every class, side by side."""
    actual, predicted = indicators(gold, pred, labels)
    return np.hstack([actual & predicted, predicted, actual])


def _macro_f1(totals: np.ndarray) -> np.ndarray:
    # With the classes first, numpy's loops run along the many draws and not the few classes.
    hits, predicted, actual = np.ascontiguousarray(totals.T).reshape(3, -1, *totals.shape[:-1])
    return ratio(ratio(2 * hits, predicted + actual).sum(axis=0), (actual > 0).sum(axis=0))


def _micro_f1(totals: np.ndarray) -> np.ndarray:
    hits, predicted, actual = (part.sum(axis=-1) for part in np.split(totals, 3, axis=-1))
    return ratio(2 * hits, predicted + actual)


def _mean(totals: np.ndarray) -> np.ndarray:
    return ratio(totals[..., 0], totals[..., 1])


def _with_ones(values: ArrayLike) -> np.ndarray:
    return np.column_stack([values, np.ones(np.shape(values))])


def _exact(gold: np.ndarray, pred: np.ndarray, _: LabelSpace) -> np.ndarray:
    return _with_ones((gold == pred).reshape(len(gold), -1).all(axis=1))


def _mismatches(gold: np.ndarray, pred: np.ndarray, _: LabelSpace) -> np.ndarray:
    return _with_ones((gold != pred).mean(axis=1))


def _invalid(gold: np.ndarray, pred: np.ndarray, _: LabelSpace) -> np.ndarray:
    return _with_ones((pred < 0).reshape(len(gold), -1).any(axis=1))


def _right_at(level: int, gold: np.ndarray, pred: np.ndarray, labels: LabelSpace) -> np.ndarray:
    nodes = np.array(labels.nodes_at(level))
    return _with_ones((nodes[gold] == nodes[pred]) & (pred >= 0))


def _path_counts(gold: np.ndarray, pred: np.ndarray, labels: LabelSpace) -> np.ndarray:
    """Counts shared, predicted and gold nodes on paths from the top (Kiritchenko et al. 2006)."""
    depth = np.array([len(path) + 1 for path in labels.parents])
    shared = sum(
        _right_at(level, gold, pred, labels)[:, 0] * (depth[gold] >= level)
        for level in range(1, labels.depth + 1)
    )
    return np.column_stack([shared, depth[pred] * (pred >= 0), depth[gold]])


METRICS = {
    "acc": Metric(_exact, _mean),
    "macro_f1": Metric(class_counts, _macro_f1),
    "invalid_rate": Metric(_invalid, _mean, higher_is_better=False),
    "micro_f1": Metric(class_counts, _micro_f1),
    "exact_match": Metric(_exact, _mean),
    "hamming_loss": Metric(_mismatches, _mean, higher_is_better=False),
    "hierarchical_f1": Metric(_path_counts, _micro_f1),
    **{
        f"acc_level{level}": Metric(partial(_right_at, level), _mean)
        for level in range(1, MAX_TREE_DEPTH + 1)
    },
}


def is_proportion(name: str) -> bool:
    """Whether each item is simply right or wrong."""
    return name in ("acc", "exact_match", "invalid_rate") or name.startswith("acc_level")


def metric_names(labels: LabelSpace, mode: str) -> tuple[str, ...]:
    return labels.metrics + (("invalid_rate",) if SIGNED_MODES[mode].model_writes else ())


def distinct_rows(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Groups equal rows. Returns each group's first row, each row's group and the groups' sizes."""
    kinds: np.ndarray = np.zeros(len(columns[0]), dtype=np.int64)
    for column in np.column_stack(columns).T:
        if kinds.max() >= 2**40:
            kinds = np.unique(kinds, return_inverse=True)[1]
        kinds = kinds * (int(column.max()) + 2) + column + 1
    if kinds.max(initial=0) < 2**15:
        kinds = kinds.astype(np.int16)  # which numpy sorts by radix
    _, first, kind, sizes = np.unique(
        kinds, return_index=True, return_inverse=True, return_counts=True
    )
    return first, kind, sizes


def total_counts(
    metric: Metric, gold: np.ndarray, pred: np.ndarray, labels: LabelSpace
) -> np.ndarray:
    first, _, sizes = distinct_rows(gold, pred)
    return _totals(metric, gold[first], pred[first], sizes, labels)


def _totals(
    metric: Metric, gold: np.ndarray, pred: np.ndarray, sizes: np.ndarray, labels: LabelSpace
) -> np.ndarray:
    counts = [
        sizes[rows] @ metric.count(gold[rows], pred[rows], labels).astype(float)
        for rows in _chunks(np.arange(len(sizes)))
    ]
    return np.sum(counts, axis=0)


def _chunks(values: np.ndarray) -> list[np.ndarray]:
    return [values[start : start + _CHUNK] for start in range(0, max(len(values), 1), _CHUNK)]


def has_auc_mu(labels: LabelSpace, mode: str) -> bool:
    return not labels.multilabel and not SIGNED_MODES[mode].generates


def measure(
    name: str,
    gold: np.ndarray,
    pred: np.ndarray,
    labels: LabelSpace,
    blocks: Blocks | None = None,
    copies: ArrayLike | None = None,
) -> Estimate:
    """Returns a metric with its jackknife standard error, which for a mean is the usual one.

    For `auc_mu`, `pred` holds the class scores. With `blocks`, they are the error's unit.
    Items with one number in `copies` count as one.
    """
    if name == AUC_MU:
        estimate = auc_mu(np.asarray(gold), np.asarray(pred), blocks)
        return replace(estimate, copies=numbered_copies(copies))
    if name not in METRICS:
        raise unknown("metric", name, [*METRICS, AUC_MU])
    metric = METRICS[name]
    gold, pred = np.asarray(gold), np.asarray(pred)
    first, kind, sizes = distinct_rows(gold, pred)
    totals = _totals(metric, gold[first], pred[first], sizes, labels)
    left_out = (totals - metric.count(gold[rows], pred[rows], labels) for rows in _chunks(first))
    without = np.concatenate(list(map(metric.value, left_out)))[kind]
    influence = (without.mean() - without) * (len(gold) - 1) / len(gold)
    return Estimate(float(metric.value(totals)), influence, blocks, copies=numbered_copies(copies))
