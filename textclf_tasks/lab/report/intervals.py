"""Intervals and t tests for a score that is a mean over seeds, templates and tasks."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy import special

from textclf_tasks.grouping import grouped
from textclf_tasks.scoring.metrics import Estimate, standard_error

_UNSEEDED = (None,)
# A lone seed is taken to vary as the others do, though it can vary thrice as much.
_FREEDOM_OF_A_GUESS = 2


class Spread(NamedTuple):
    """What some seeds add to a score's variance."""

    variance: float  # of the mean over the seeds, were the items fixed
    shared: float  # Seeds disagree item by item, which also shows in the variance over items.
    freedom: int


@dataclass(frozen=True)
class Part:
    """One template of one task: how each seed, and each item under it, departs from the mean."""

    weight: float
    seeds: tuple[Hashable, ...]
    non_default_options: np.ndarray
    by_item: np.ndarray  # a row for each seed, unless there is only one


@dataclass(frozen=True)
class Replicated:
    value: float
    influence: np.ndarray  # each item's pull on the value
    parts: tuple[Part, ...]

    def __sub__(self, other: "Replicated") -> "Replicated":
        against = (replace(part, weight=-part.weight) for part in other.parts)
        influence = self.influence - other.influence
        return Replicated(self.value - other.value, influence, (*self.parts, *against))

    @cached_property
    def values(self) -> np.ndarray:
        """The score under each seed. A part that lacks a seed stands at its mean."""
        by_seed: dict[Hashable, float] = {}
        for part in (part for part in self.parts if len(part.seeds) > 1):
            for seed, departure in zip(part.seeds, part.non_default_options, strict=True):
                by_seed[seed] = by_seed.get(seed, self.value) + part.weight * departure
        return np.array(list(by_seed.values()) or [self.value])

    @property
    def has_one_seed(self) -> bool:
        """Then nothing shows how much another seed would change it."""
        seeds = {part.seeds for part in self.parts} - {_UNSEEDED}
        return bool(seeds) and all(len(each) == 1 for each in seeds)

    @cached_property
    def spreads(self) -> list[Spread]:
        """Parts are paired where they have the same seeds, and else taken as independent."""
        repeated = [part for part in self.parts if len(part.seeds) > 1]
        spreads = [_spread(alike) for alike in grouped(repeated, lambda p: p.seeds).values()]
        lone = [p for p in self.parts if len(p.seeds) == 1 and p.seeds != _UNSEEDED]
        if lone and repeated:
            typical = fmean(float(part.non_default_options.var(ddof=1)) for part in repeated)
            freedom = min(max(each.freedom for each in spreads), _FREEDOM_OF_A_GUESS)
            spreads.append(Spread(typical * sum(part.weight**2 for part in lone), 0, freedom))
        return spreads


def _spread(parts: Sequence[Part]) -> Spread:
    count = len(parts[0].seeds)
    non_default_options = sum(part.weight * part.non_default_options for part in parts)
    by_item = np.ravel(sum(part.weight * part.by_item for part in parts))
    scale = count * (count - 1)
    return Spread(
        np.dot(non_default_options, non_default_options) / scale,
        by_item @ by_item / scale,
        count - 1,
    )


def replicate(runs: Sequence[tuple[Hashable, Hashable, Estimate]]) -> Replicated:
    """From (template, seed, estimate) triples. Every template has the same weight."""
    templates = []
    for own in grouped(runs, lambda run: run[0]).values():
        by_seed = grouped(sorted(own, key=lambda run: str(run[1])), lambda run: run[1])
        orders = [[estimate for _, _, estimate in each] for each in by_seed.values()]
        values = np.array([fmean(each.value for each in same) for same in orders])
        pulls = np.array([np.mean([each.influence for each in same], axis=0) for same in orders])
        value, influence = float(values.mean()), pulls.mean(axis=0)
        by_item = pulls - influence if len(by_seed) > 1 else np.zeros((0, len(influence)))
        part = Part(1, tuple(by_seed), values - value, by_item)
        templates.append(Replicated(value, influence, (part,)))
    return _mean(templates)


def mean_over_tasks(tasks: Sequence[Replicated], clusters: Sequence[np.ndarray]) -> Replicated:
    """The unweighted mean. Items with the same cluster number are one text in several tasks."""
    size = 1 + max(each.max() for each in clusters)

    def by_text(task: Replicated, cluster: np.ndarray) -> Replicated:
        def summed(rows: np.ndarray) -> np.ndarray:
            return np.array([np.bincount(cluster, row, size) for row in rows]).reshape(-1, size)

        parts = tuple(replace(part, by_item=summed(part.by_item)) for part in task.parts)
        return Replicated(task.value, summed(task.influence[None])[0], parts)

    return _mean([by_text(*pair) for pair in zip(tasks, clusters, strict=True)])


def _mean(scores: Sequence[Replicated]) -> Replicated:
    parts = (replace(p, weight=p.weight / len(scores)) for score in scores for p in score.parts)
    influence = np.mean([score.influence for score in scores], axis=0)
    return Replicated(fmean(score.value for score in scores), influence, tuple(parts))


ALPHA = 0.05
_SMALLEST_P = 1e-30


class _Noise:
    """A score's variance in independent parts, and never less than that over its items alone."""

    def __init__(self, score: Replicated) -> None:
        self.items = standard_error(score.influence) ** 2
        own = max(self.items - sum(each.shared for each in score.spreads), 0)
        self.variances = np.array([own, *(each.variance for each in score.spreads)])
        freedoms = (each.freedom for each in score.spreads)
        self.freedoms = np.array([max(len(score.influence) - 1, 1), *freedoms])
        self.error = float(np.sqrt(max(self.variances.sum(), self.items)))

    def reach(self, p: float) -> float:
        """Each part keeps its own t quantile (Banerjee 1961). Pooling their degrees of freedom
        gives p-values that are too small with few seeds."""
        squares = special.stdtrit(self.freedoms, p / 2) ** 2
        return float(np.sqrt(max(self.variances @ squares, self.items * squares[0])))

    def p(self, gap: float) -> float:
        if len(self.variances) == 1:
            return max(2 * special.stdtr(self.freedoms[0], -gap / self.error), _SMALLEST_P)
        if self.reach(_SMALLEST_P) <= gap:
            return _SMALLEST_P
        from scipy.optimize import brentq  # half a second, which single seeds can spare

        ends = np.log(_SMALLEST_P), 0
        return np.exp(brentq(lambda log_p: self.reach(np.exp(log_p)) - gap, *ends))


def total_error(score: Replicated) -> float:
    return _Noise(score).error


def wilson(
    value: float, size: float, quantile: float = special.ndtri(1 - ALPHA / 2)
) -> tuple[float, float]:
    value, pull = min(max(value, 0), 1), quantile**2 / size
    reach = np.sqrt(pull * value * (1 - value) + pull**2 / 4)
    low, high = np.clip((value + pull / 2 + np.array([-reach, reach])) / (1 + pull), 0, 1)
    return float(low), float(high)


def interval_from_error(value: float, error: float, items: int) -> tuple[float, float]:
    """Wilson's interval, at the sample size that would give a proportion this error."""
    return wilson(
        value, value * (1 - value) / error**2 if error > 1e-9 and 0 < value < 1 else items
    )


def interval(score: Replicated) -> tuple[float, float]:
    """Over items and seeds."""
    reach = _Noise(score).reach(ALPHA) / special.ndtri(1 - ALPHA / 2)
    return interval_from_error(score.value, reach, len(score.influence))


@dataclass(frozen=True)
class Difference:
    value: float
    low: float
    high: float
    p: float

    def tested(self, p: float) -> "Difference":
        """With another test's p-value. Where that and the interval disagree, doubt prevails."""
        if p >= ALPHA:
            return replace(self, low=min(self.low, 0.0), high=max(self.high, 0.0), p=p)
        return replace(self, p=max(self.p, ALPHA) if self.low <= 0 <= self.high else p)


def difference(first: Replicated, second: Replicated) -> Difference:
    """A t test that pairs the items, and the seeds too when both ran the same ones."""
    gap, noise = first.value - second.value, _Noise(first - second)
    gap, count = 0.0 if abs(gap) < 1e-12 else gap, len(first.influence)
    if noise.items < 1e-24:  # Every item moves alike, so: a sign test, and the rule of three.
        reach, p = 3 / count, min(1.0, 2 * 0.5**count)
    else:
        reach, p = 0.0, 0.0
    if noise.error > 1e-12:
        reach, p = max(reach, noise.reach(ALPHA)), max(p, noise.p(abs(gap)) if gap else 1)
    p = float(p) if gap else 1.0
    return Difference(gap, max(-1.0, gap - reach), min(1.0, gap + reach), p).tested(p)
