"""Intervals for a score that is a mean over runs, and the test that goes with them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, special

from textclf_tasks.scoring.metrics import Estimate, standard_error

ALPHA = 0.05
_SMALLEST_P = 1e-30


@dataclass(frozen=True)
class Replicated:
    """A score under each seed, with each item's influence on it."""

    seeds: tuple[Hashable, ...]
    values: np.ndarray
    influences: np.ndarray  # a row per seed

    @property
    def value(self) -> float:
        return float(self.values.mean())

    @cached_property
    def influence(self) -> np.ndarray:
        return self.influences.mean(axis=0)

    @cached_property
    def seed_variance(self) -> float:
        """Of the mean over seeds, were the items fixed."""
        return float(self.values.var(ddof=1)) / len(self.seeds)

    @cached_property
    def counted_twice(self) -> float:
        """Seeds disagree item by item, which shows both over seeds and over items."""
        count = len(self.seeds)
        return float(np.square(self.influences - self.influence).sum()) / (count - 1) / count


def replicate(runs: Sequence[tuple[Hashable, Hashable, Estimate]]) -> Replicated:
    """From (template, seed, estimate) triples. Every template has the same weight."""
    templates = np.unique([str(template) for template, _, _ in runs], return_inverse=True)[1]
    values = np.array([estimate.value for _, _, estimate in runs])
    means = np.bincount(templates, values) / np.bincount(templates)
    seeds = tuple(sorted({seed for _, seed, _ in runs}, key=str))
    members = [[index for index, run in enumerate(runs) if run[1] == seed] for seed in seeds]
    deviations = np.array([(values - means[templates])[each].mean() for each in members])
    influences = [np.mean([runs[index][2].influence for index in each], axis=0) for each in members]
    return Replicated(seeds, means.mean() + deviations - deviations.mean(), np.array(influences))


def mean_over_tasks(tasks: Sequence[Replicated], clusters: Sequence[np.ndarray]) -> Replicated:
    """The unweighted mean. Items with the same cluster number are one text in several tasks."""
    seeds = tuple(sorted({seed for task in tasks for seed in task.seeds}, key=str))
    values = np.zeros(len(seeds))
    influences = np.zeros((len(seeds), 1 + max(each.max() for each in clusters)))
    for task, cluster in zip(tasks, clusters, strict=True):
        rows, own = [seeds.index(seed) for seed in task.seeds], len(task.seeds)
        # A task with fewer seeds than the rest keeps the variance of its own mean.
        scale = np.sqrt(len(seeds) * (len(seeds) - 1) / max(own * (own - 1), 1))
        values += task.value
        values[rows] += scale * (task.values - task.value)
        influences += np.bincount(cluster, task.influence, influences.shape[1])
        for row, influence in zip(rows, task.influences - task.influence, strict=True):
            influences[row] += scale * np.bincount(cluster, influence, influences.shape[1])
    return Replicated(seeds, values / len(tasks), influences / len(tasks))


def _variances(influence: np.ndarray, parts: Sequence[Replicated]) -> tuple[np.ndarray, np.ndarray]:
    """The independent parts of a variance, items first, and the degrees of freedom of each."""
    seeded = [part for part in parts if len(part.seeds) > 1]
    items = standard_error(influence) ** 2 - sum(part.counted_twice for part in seeded)
    return (
        np.array([max(items, 0), *(part.seed_variance for part in seeded)]),
        np.array([max(len(influence) - 1, 1), *(len(part.seeds) - 1 for part in seeded)]),
    )


def total_error(score: Replicated) -> float:
    return float(np.sqrt(_variances(score.influence, [score])[0].sum()))


def wilson(
    value: float, size: float, quantile: float = special.ndtri(1 - ALPHA / 2)
) -> tuple[float, float]:
    value, pull = min(max(value, 0), 1), quantile**2 / size
    reach = np.sqrt(pull * value * (1 - value) + pull**2 / 4)
    low, high = np.clip((value + pull / 2 + np.array([-reach, reach])) / (1 + pull), 0, 1)
    return float(low), float(high)


def interval_from_error(
    value: float, error: float, items: int, freedom: float = np.inf
) -> tuple[float, float]:
    """Wilson's interval, at the sample size that would give a proportion this error."""
    size = value * (1 - value) / error**2 if error > 1e-9 and 0 < value < 1 else items
    return wilson(value, size, special.stdtrit(freedom, 1 - ALPHA / 2))


def interval(score: Replicated) -> tuple[float, float]:
    """Over items and seeds, with Satterthwaite's degrees of freedom."""
    variances, freedoms = _variances(score.influence, [score])
    noise = (variances**2 / freedoms).sum()
    freedom = variances.sum() ** 2 / noise if noise else np.inf
    return interval_from_error(score.value, total_error(score), len(score.influence), freedom)


@dataclass(frozen=True)
class Difference:
    value: float
    low: float
    high: float
    p: float


def difference(first: Replicated, second: Replicated) -> Difference:
    """A t test that pairs the items, and the seeds too when both ran the same ones."""
    parts = [first, second]
    if first.seeds == second.seeds and len(first.seeds) > 1:
        gaps = first.values - second.values, first.influences - second.influences
        parts = [Replicated(first.seeds, *gaps)]
    gap = first.value - second.value
    variances, freedoms = _variances(first.influence - second.influence, parts)
    if variances.sum() < 1e-24:  # Every item moves alike, so this is a sign test.
        p = 1.0 if abs(gap) < 1e-12 else min(1.0, 2 * 0.5 ** len(first.influence))
        return _within(gap, 3 / len(first.influence), p)  # the rule of three

    def reach(p: float) -> float:
        # Each part keeps its own t quantile. Pooling their degrees of freedom gives p-values
        # that are too small with few seeds, far out in the tail where Holm's method reads them.
        return float(np.sqrt(variances @ special.stdtrit(freedoms, p / 2) ** 2))

    p = _SMALLEST_P
    if abs(gap) < 1e-12:
        p = 1.0
    elif reach(p) > abs(gap):
        p = np.exp(optimize.brentq(lambda log_p: reach(np.exp(log_p)) - abs(gap), np.log(p), 0))
    return _within(gap, reach(ALPHA), float(p))


def _within(gap: float, reach: float, p: float) -> Difference:
    return Difference(gap, max(-1.0, gap - reach), min(1.0, gap + reach), p)
