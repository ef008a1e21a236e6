"""Intervals and paired tests for a score that is a mean over seeds, templates and tasks."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy import special

from textclf_tasks.grouping import grouped
from textclf_tasks.scoring.estimates import Estimate, between_blocks, sum_over_tasks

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
class TemplateDeviations:
    """One template of one task: how each seed, and each item under it, departs from the mean."""

    weight: float
    seeds: tuple[Hashable, ...]
    deviations: np.ndarray
    by_item: np.ndarray  # a row for each seed, unless there is only one


@dataclass(frozen=True)
class ScoreOverSeeds:
    """A mean over runs, with what its items and its seeds each add to its error."""

    mean: Estimate
    parts: tuple[TemplateDeviations, ...]

    @property
    def value(self) -> float:
        return self.mean.value

    @property
    def has_blocks(self) -> bool:
        return any(task.blocks for task in self.mean.tasks or [self.mean])

    def __sub__(self, other: "ScoreOverSeeds") -> "ScoreOverSeeds":
        against = (replace(part, weight=-part.weight) for part in other.parts)
        return ScoreOverSeeds(self.mean - other.mean, (*self.parts, *against))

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
        variances = [*map(_seed_variance, grouped(repeated, lambda part: part.seeds).values())]
        lone = [p for p in self.parts if len(p.seeds) == 1 and p.seeds != _UNSEEDED]
        if lone and repeated:
            typical = fmean(float(part.deviations.var(ddof=1)) for part in repeated)
            df = min(max(each.df for each in variances), _DF_OF_A_GUESS)
            variances.append(SeedVariance(typical * sum(part.weight**2 for part in lone), 0, df))
        return variances


def _seed_variance(parts: Sequence[TemplateDeviations]) -> SeedVariance:
    count = len(parts[0].seeds)
    deviations = sum(part.weight * part.deviations for part in parts)
    by_item = np.ravel(sum(part.weight * part.by_item for part in parts))
    scale = count * (count - 1)
    variance = np.dot(deviations, deviations) / scale
    return SeedVariance(variance, by_item @ by_item / scale, count - 1)


def mean_over_runs(runs: Sequence[tuple[Hashable, Hashable, Estimate]]) -> ScoreOverSeeds:
    """Averages (template, seed, estimate) triples into one score. Templates weigh alike."""
    templates = grouped(runs, lambda run: run[0]).values()
    means, parts = [], []
    for template in templates:
        by_seed = grouped(sorted(template, key=lambda run: str(run[1])), lambda run: run[1])
        seeds = [_mean([estimate for *_, estimate in orders]) for orders in by_seed.values()]
        means.append(mean := _mean(seeds))
        deviations = np.array([seed.value for seed in seeds]) - mean.value
        by_item = np.zeros((0, len(mean.influence)))
        if len(seeds) > 1:
            by_item = np.array([seed.influence for seed in seeds]) - mean.influence
        parts.append(TemplateDeviations(1 / len(templates), tuple(by_seed), deviations, by_item))
    return ScoreOverSeeds(_mean(means), tuple(parts))


def _mean(estimates: Sequence[Estimate]) -> Estimate:
    influence = np.mean([each.influence for each in estimates], axis=0)
    copies = next((each.copies for each in estimates if each.copies is not None), None)
    value = fmean(each.value for each in estimates)
    return Estimate(value, influence, estimates[0].blocks, copies=copies)


def mean_over_tasks(
    tasks: Sequence[ScoreOverSeeds], clusters: Sequence[np.ndarray]
) -> ScoreOverSeeds:
    """Returns the unweighted mean. Items with one cluster number are one text in several tasks."""
    weight = 1 / len(tasks)
    mean = sum_over_tasks([task.mean * weight for task in tasks], clusters)
    size, parts = len(mean.influence), []
    for task, cluster in zip(tasks, clusters, strict=True):
        for part in task.parts:
            by_text = np.array([np.bincount(cluster, row, size) for row in part.by_item])
            parts.append(
                replace(part, weight=weight * part.weight, by_item=by_text.reshape(-1, size))
            )
    return ScoreOverSeeds(mean, tuple(parts))


class _Variance:
    """A score's variance in independent parts, and never less than that over its items alone."""

    def __init__(self, score: ScoreOverSeeds) -> None:
        self.items = score.mean.item_variance
        excess, df = between_blocks(score.mean.tasks or [score.mean])
        rest = max(self.items + excess - sum(each.shared for each in score.seed_variances), 0)
        self.variances = np.array([rest, *(each.variance for each in score.seed_variances)])
        self.items_df = max(score.mean.units - 1, 1)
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


def total_error(score: ScoreOverSeeds) -> float:
    return _Variance(score).error


def wilson(value: float, size: float, quantile: float = _Z) -> tuple[float, float]:
    value = min(max(value, 0), 1)
    pull = quantile**2 / size
    half_width = np.sqrt(pull * value * (1 - value) + pull**2 / 4)
    low, high = np.clip((value + pull / 2 + np.array([-half_width, half_width])) / (1 + pull), 0, 1)
    return float(low), float(high)


def interval_from_error(
    value: float, error: float, items: float, df: float = np.inf
) -> tuple[float, float]:
    """Returns Wilson's interval, at the sample size that would give a proportion this error."""
    if df < np.inf:
        error *= special.stdtrit(df, 1 - ALPHA / 2) / _Z
    is_usable = error > 1e-9 and 0 < value < 1
    return wilson(value, value * (1 - value) / error**2 if is_usable else items)


def interval(score: ScoreOverSeeds) -> tuple[float, float]:
    """Returns the score's 95% interval, over items or blocks, and seeds."""
    variance, size = _Variance(score), score.mean.effective_size
    if score.has_blocks:  # It serves a score of 0 or 1, which few blocks can give by chance.
        size *= (_Z / special.stdtrit(variance.dfs[0], ALPHA / 2)) ** 2
    return interval_from_error(score.value, variance.half_width(ALPHA) / _Z, size)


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


def difference(first: ScoreOverSeeds, second: ScoreOverSeeds) -> Difference:
    """Runs a t test that pairs the items, and the seeds too when both ran the same ones."""
    gap = first.value - second.value
    gap = 0.0 if abs(gap) < 1e-12 else gap
    variance = _Variance(first - second)
    count = min(first.mean.effective_size, second.mean.effective_size)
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


def mcnemar(first_right: np.ndarray, second_right: np.ndarray) -> float:
    """Returns the exact two-sided p-value of McNemar's test, as `binomtest` would, but quicker."""
    wins = np.count_nonzero(first_right & ~second_right)
    losses = np.count_nonzero(second_right & ~first_right)
    if wins == losses:
        return 1.0
    return min(1.0, 2 * float(special.bdtr(min(wins, losses), wins + losses, 0.5)))


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values, dtype=float)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted.tolist()
