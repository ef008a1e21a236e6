"""A score that is a weighted sum over templates and tasks, each run under some seeds."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from textclf_tasks.grouping import grouped
from textclf_tasks.scoring.metrics import Estimate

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
