"""Intervals and t tests for a score that is a mean over seeds, templates and tasks."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy import special

from textclf_tasks.grouping import grouped
from textclf_tasks.scoring.estimates import Estimate, between_blocks, standard_error

ALPHA = 0.05
_Z = special.ndtri(1 - ALPHA / 2)
_SMALLEST_P = 1e-30
_UNSEEDED = (None,)
# A lone seed is taken to vary as the others do, though it can vary thrice as much.
_DF_OF_A_GUESS = 2


class SeedVariance(NamedTuple):
    """What some seeds add to a score's variance."""

    variance: float  # of the mean over the seeds, were the items fixed
    shared: float  # Seeds disagree item by item, which also shows in the variance over items.
    df: int  # degrees of freedom


@dataclass(frozen=True)
class Part:
    """One template of one task: how each seed, and each item under it, departs from the mean."""

    weight: float
    seeds: tuple[Hashable, ...]
    deviations: np.ndarray
    by_item: np.ndarray  # a row for each seed, unless there is only one


@dataclass(frozen=True)
class Replicated:
    value: float
    influence: np.ndarray  # each item's pull on the value
    parts: tuple[Part, ...]
    tasks: tuple[Estimate, ...] = ()  # each one's share of the value, with its blocks

    @property
    def has_blocks(self) -> bool:
        return any(task.blocks for task in self.tasks)

    def __sub__(self, other: "Replicated") -> "Replicated":
        against = (replace(part, weight=-part.weight) for part in other.parts)
        influence = self.influence - other.influence
        tasks = tuple(a - b for a, b in zip(self.tasks, other.tasks, strict=True))
        return Replicated(self.value - other.value, influence, (*self.parts, *against), tasks)

    @cached_property
    def values(self) -> np.ndarray:
        """The score under each seed. A part that lacks a seed stands at its mean."""
        by_seed: dict[Hashable, float] = {}
        for part in (part for part in self.parts if len(part.seeds) > 1):
            for seed, deviation in zip(part.seeds, part.deviations, strict=True):
                by_seed[seed] = by_seed.get(seed, self.value) + part.weight * deviation
        return np.array(list(by_seed.values()) or [self.value])

    @property
    def has_one_seed(self) -> bool:
        """Whether it has a single seed, so that nothing shows how much another would change it."""
        seeds = {part.seeds for part in self.parts} - {_UNSEEDED}
        return bool(seeds) and all(len(each) == 1 for each in seeds)

    @cached_property
    def seed_variances(self) -> list[SeedVariance]:
        """The variance that seeds add. Parts with the same seeds are paired, others independent."""
        repeated = [part for part in self.parts if len(part.seeds) > 1]
        variances = [_seed_variance(own) for own in grouped(repeated, lambda p: p.seeds).values()]
        lone = [p for p in self.parts if len(p.seeds) == 1 and p.seeds != _UNSEEDED]
        if lone and repeated:
            typical = fmean(float(part.deviations.var(ddof=1)) for part in repeated)
            df = min(max(each.df for each in variances), _DF_OF_A_GUESS)
            variances.append(SeedVariance(typical * sum(part.weight**2 for part in lone), 0, df))
        return variances


def _seed_variance(parts: Sequence[Part]) -> SeedVariance:
    count = len(parts[0].seeds)
    deviations = sum(part.weight * part.deviations for part in parts)
    by_item = np.ravel(sum(part.weight * part.by_item for part in parts))
    scale = count * (count - 1)
    variance = np.dot(deviations, deviations) / scale
    return SeedVariance(variance, by_item @ by_item / scale, count - 1)


def replicate(runs: Sequence[tuple[Hashable, Hashable, Estimate]]) -> Replicated:
    """Averages (template, seed, estimate) triples into one score. Templates weigh alike."""
    templates = []
    for own in grouped(runs, lambda run: run[0]).values():
        by_seed = grouped(sorted(own, key=lambda run: str(run[1])), lambda run: run[1])
        orders = [[estimate for _, _, estimate in each] for each in by_seed.values()]
        values = np.array([fmean(each.value for each in same) for same in orders])
        influences = np.array([np.mean([e.influence for e in same], axis=0) for same in orders])
        value, influence = float(values.mean()), influences.mean(axis=0)
        by_item = influences - influence if len(by_seed) > 1 else np.zeros((0, len(influence)))
        part = Part(1, tuple(by_seed), values - value, by_item)
        templates.append(Replicated(value, influence, (part,)))
    mean, blocks = _mean(templates), runs[0][2].blocks
    return replace(mean, tasks=(Estimate(mean.value, mean.influence, blocks),))


def mean_over_tasks(tasks: Sequence[Replicated], clusters: Sequence[np.ndarray]) -> Replicated:
    """Returns the unweighted mean. Items with one cluster number are one text in several tasks."""
    size = 1 + max(each.max() for each in clusters)

    def by_text(task: Replicated, cluster: np.ndarray) -> Replicated:
        def summed(rows: np.ndarray) -> np.ndarray:
            return np.array([np.bincount(cluster, row, size) for row in rows]).reshape(-1, size)

        parts = tuple(replace(part, by_item=summed(part.by_item)) for part in task.parts)
        return Replicated(task.value, summed(task.influence[None])[0], parts)

    mean = _mean([by_text(*pair) for pair in zip(tasks, clusters, strict=True)])
    return replace(mean, tasks=tuple(task.tasks[0] * (1 / len(tasks)) for task in tasks))


def _mean(scores: Sequence[Replicated]) -> Replicated:
    parts = (replace(p, weight=p.weight / len(scores)) for score in scores for p in score.parts)
    influence = np.mean([score.influence for score in scores], axis=0)
    return Replicated(fmean(score.value for score in scores), influence, tuple(parts))


class _Variance:
    """A score's variance in independent parts, and never less than that over its items alone."""

    def __init__(self, score: Replicated) -> None:
        self.items = standard_error(score.influence) ** 2
        excess, df = between_blocks(score.tasks)
        own = max(self.items + excess - sum(each.shared for each in score.seed_variances), 0)
        self.variances = np.array([own, *(each.variance for each in score.seed_variances)])
        self.items_df = max(len(score.influence) - 1, 1)
        self.dfs = np.array([min(df, self.items_df), *(each.df for each in score.seed_variances)])
        self.error = float(np.sqrt(max(self.variances.sum(), self.items)))

    def half_width(self, p: float) -> float:
        """Returns half the width of the interval at level `p`, with each part's own t quantile.

        See Banerjee 1961. Pooled degrees of freedom give p-values too small with few seeds.
        """
        squares = special.stdtrit(self.dfs, p / 2) ** 2
        floor = self.items * special.stdtrit(self.items_df, p / 2) ** 2
        return float(np.sqrt(max(self.variances @ squares, floor)))

    def p(self, gap: float) -> float:
        if len(self.variances) == 1:
            cases = (self.dfs[0], self.variances[0]), (self.items_df, self.items)
            tails = (special.stdtr(df, -gap / np.sqrt(each)) for df, each in cases if each)
            return max(2 * max(tails), _SMALLEST_P)
        if self.half_width(_SMALLEST_P) <= gap:
            return _SMALLEST_P
        from scipy.optimize import brentq  # half a second, which single seeds can spare

        ends = np.log(_SMALLEST_P), 0
        return np.exp(brentq(lambda log_p: self.half_width(np.exp(log_p)) - gap, *ends))


def total_error(score: Replicated) -> float:
    return _Variance(score).error


def wilson(value: float, size: float, quantile: float = _Z) -> tuple[float, float]:
    value = min(max(value, 0), 1)
    pull = quantile**2 / size
    half_width = np.sqrt(pull * value * (1 - value) + pull**2 / 4)
    low, high = np.clip((value + pull / 2 + np.array([-half_width, half_width])) / (1 + pull), 0, 1)
    return float(low), float(high)


def interval_from_error(
    value: float, error: float, items: int, df: float = np.inf
) -> tuple[float, float]:
    """Returns Wilson's interval, at the sample size that would give a proportion this error."""
    if df < np.inf:
        error *= special.stdtrit(df, 1 - ALPHA / 2) / _Z
    is_usable = error > 1e-9 and 0 < value < 1
    return wilson(value, value * (1 - value) / error**2 if is_usable else items)


def interval(score: Replicated) -> tuple[float, float]:
    """Returns the score's 95% interval, over items or blocks, and seeds."""
    error = _Variance(score).half_width(ALPHA) / _Z
    return interval_from_error(score.value, error, len(score.influence))


@dataclass(frozen=True)
class Difference:
    value: float
    low: float
    high: float
    p: float

    def with_p_value(self, p: float) -> "Difference":
        """Takes another test's p-value. If it and the interval disagree, neither is significant."""
        if p >= ALPHA:
            return replace(self, low=min(self.low, 0.0), high=max(self.high, 0.0), p=p)
        return replace(self, p=max(self.p, ALPHA) if self.low <= 0 <= self.high else p)


def difference(first: Replicated, second: Replicated) -> Difference:
    """Runs a t test that pairs the items, and the seeds too when both ran the same ones."""
    gap = first.value - second.value
    gap = 0.0 if abs(gap) < 1e-12 else gap
    variance = _Variance(first - second)
    count = len(first.influence)
    if variance.items < 1e-24:  # Every item moves alike, so: a sign test, and the rule of three.
        half_width, p = 3 / count, min(1.0, 2 * 0.5**count)
    else:
        half_width, p = 0.0, 0.0
    if variance.error > 1e-12:
        half_width = max(half_width, variance.half_width(ALPHA))
        p = max(p, variance.p(abs(gap)) if gap else 1)
    p = float(p) if gap else 1.0
    low, high = max(-1.0, gap - half_width), min(1.0, gap + half_width)
    return Difference(gap, low, high, p).with_p_value(p)
