"""Paired tests between two single runs, and what to make of many tests."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import special

from textclf_tasks.scoring.metrics import METRICS, distinct_rows, total_counts
from textclf_tasks.spec.labels import LabelSpace

_DRAWS = (500, 2500, 10_000)
_FAR_TAIL = 5  # standard deviations
_KINDS_AT_ONCE = 256
_ENOUGH_AS_EXTREME = 100  # pins a p-value to about a tenth of itself


def mcnemar(first_right: np.ndarray, second_right: np.ndarray) -> float:
    """Returns the exact two-sided p-value of McNemar's test."""
    wins = np.count_nonzero(first_right & ~second_right)
    losses = np.count_nonzero(second_right & ~first_right)
    if wins == losses:
        return 1.0
    return min(1.0, 2 * float(special.bdtr(min(wins, losses), wins + losses, 0.5)))


def permutation(
    name: str,
    gold: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    labels: LabelSpace,
    totals: Sequence[np.ndarray] = (),
) -> float:
    """Returns the two-sided p-value when each item's two predictions are swapped at random.

    `totals` may give both sides' `total_counts`, where a run meets many others.
    """
    metric = METRICS[name]
    differ = (first != second).reshape(len(gold), -1).any(axis=1)
    if not differ.any():
        return 1.0
    totals = totals or [total_counts(metric, gold, pred, labels) for pred in (first, second)]
    observed = abs(metric.value(totals[0]) - metric.value(totals[1]))
    # Items of one kind are interchangeable, so only the number of them swapped matters.
    gold, first, second = gold[differ], first[differ], second[differ]
    kinds, _, sizes = distinct_rows(gold, first, second)
    before, after = (metric.count(gold[kinds], pred[kinds], labels) for pred in (first, second))
    change = after.astype(float) - before
    for draws in _DRAWS:
        moved = np.zeros((draws, change.shape[1]))
        for start in range(0, len(sizes), _KINDS_AT_ONCE):
            part = slice(start, start + _KINDS_AT_ONCE)
            numbered = enumerate(sizes[part].tolist(), start)
            swaps = [_binomial(size, draws).take(_shuffle(kind, draws)) for kind, size in numbered]
            moved += np.array(swaps).T @ change[part]
        gaps = metric.value(totals[0] + moved) - metric.value(totals[1] - moved)
        as_extreme = np.count_nonzero(np.abs(gaps) >= observed - 1e-12)
        distance = observed / max(np.sqrt(np.square(gaps).mean()), 1e-12)
        if as_extreme >= _ENOUGH_AS_EXTREME or (not as_extreme and distance > _FAR_TAIL):
            break
    sampled = float((as_extreme + 1) / (len(gaps) + 1))
    # Holm's method needs p-values smaller than sampling can reach. Hoeffding's bound gives them.
    return sampled if as_extreme else min(sampled, 2 * float(np.exp(-(distance**2) / 2)))


@lru_cache(maxsize=2048)
def _binomial(size: int, draws: int) -> np.ndarray:
    """Returns evenly spaced quantiles of the number of heads in `size` tosses.

    Shuffled, they are a Latin hypercube sample, at a small part of the cost of fresh draws.
    """
    below = special.bdtr(np.arange(size), size, 0.5)
    return np.searchsorted(below, (np.arange(draws) + 0.5) / draws).astype(float)


@lru_cache(maxsize=512)
def _shuffle(kind: int, draws: int) -> np.ndarray:
    return np.random.default_rng(kind).permutation(draws)


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values, dtype=float)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted.tolist()
