"""A score with its standard error, over items or over blocks of them. Copies are one item."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from textclf_tasks.prompting.blocks import Blocks


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: np.ndarray  # each item's effect on the value, by the jackknife; it sums to zero
    blocks: Blocks | None = None
    tasks: tuple["Estimate", ...] = ()  # of a sum over tasks: each one's share, with its blocks
    copies: np.ndarray | None = None  # each item's text, numbered from 0, if some are equal

    @property
    def units(self) -> int:
        """The number of different texts."""
        return len(self.influence) if self.copies is None else int(self.copies.max()) + 1

    @property
    def effective_size(self) -> float:
        """The number of different texts that would tell as much as these items (Kish 1965)."""
        if self.copies is None:
            return len(self.influence)
        return float(len(self.copies) ** 2 / np.square(np.bincount(self.copies)).sum())

    @property
    def item_variance(self) -> float:
        """The variance over texts, each of which weighs as much as its copies together."""
        if self.copies is None or self.units == 1:
            return standard_error(self.influence) ** 2
        sums, sizes = np.bincount(self.copies, self.influence), np.bincount(self.copies)
        observed = (np.square(sums) / (1 - sizes / len(self.copies))).sum()
        # A few much-repeated texts can agree by chance, so they vary at least as the others do.
        typical = standard_error(sums / sizes) ** 2 * np.square(sizes).mean()
        return float(max(observed, typical))

    @property
    def stderr(self) -> float:
        # Few blocks can agree by chance, so the error is never less than that over the items.
        excess = max(between_blocks(self.tasks or [self]).excess, 0)
        return float(np.sqrt(self.item_variance + excess))

    def __mul__(self, weight: float) -> "Estimate":
        tasks = tuple(task * weight for task in self.tasks)
        value, influence = weight * self.value, weight * self.influence
        return replace(self, value=value, influence=influence, tasks=tasks)

    def __add__(self, other: "Estimate") -> "Estimate":
        """Returns the paired sum, whose strata are those of both sides."""
        blocks = self.blocks or other.blocks
        if blocks and other.blocks:
            blocks = replace(blocks, turns=int(np.lcm(blocks.turns, other.blocks.turns)))
        tasks = tuple(a + b for a, b in zip(self.tasks, other.tasks, strict=True))
        copies = other.copies if self.copies is None else self.copies
        influence = self.influence + other.influence
        return Estimate(self.value + other.value, influence, blocks, tasks, copies)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other * -1


def numbered_copies(texts: ArrayLike | None) -> np.ndarray | None:
    """Numbers the items' texts from 0, or returns None if no two are equal."""
    if texts is None:
        return None
    distinct, numbers = np.unique(texts, return_inverse=True)
    return numbers if len(distinct) < len(numbers) else None


def standard_error(influence: np.ndarray) -> float:
    units = len(influence)
    return float(np.sqrt(units / max(units - 1, 1) * np.square(influence).sum()))


def text_clusters(texts: Iterable[Iterable[Hashable]]) -> list[np.ndarray]:
    """Numbers each task's items, alike where their texts are."""
    numbers: dict[Hashable, int] = {}
    return [np.array([numbers.setdefault(text, len(numbers)) for text in task]) for task in texts]


def sum_over_tasks(tasks: Sequence[Estimate], clusters: Sequence[np.ndarray]) -> Estimate:
    """Returns the sum, whose error is clustered two ways: by equal texts, and by block."""

    def correction(units: int) -> float:
        return float(np.sqrt(units / max(units - 1, 1)))

    # Each task keeps the correction for its own size, in place of that for the number of texts.
    scaled = np.concatenate([task.influence * correction(len(task.influence)) for task in tasks])
    by_text = np.bincount(np.concatenate(clusters), scaled)
    # Tasks with the same items in the same blocks have the same shots too.
    by_blocks: dict[object, Estimate] = {}
    for task, cluster in zip(tasks, clusters, strict=True):
        key = cluster.tobytes(), task.blocks and task.blocks.numbers.tobytes()
        by_blocks[key] = by_blocks[key] + task if key in by_blocks else task
    value, influence = sum(task.value for task in tasks), by_text / correction(len(by_text))
    return Estimate(value, influence, tasks=tuple(by_blocks.values()))


class BlockVariance(NamedTuple):
    excess: float  # over the variance that independent items would give; it may be negative
    df: float  # degrees of freedom; infinite with no blocks


def between_blocks(parts: Sequence[Estimate]) -> BlockVariance:
    """Returns what blocks add to the variance of a sum over tasks, with Satterthwaite's df."""
    blocked = [(part.influence, part.blocks) for part in parts if part.blocks]
    if not blocked:
        return BlockVariance(0.0, np.inf)
    variances, dfs = np.array([_block_variance(*each) for each in blocked]).T
    excess = variances.sum() - sum(_counted_twice(part) for part in parts)
    noise = (np.square(variances) / dfs).sum()
    return BlockVariance(float(excess), variances.sum() ** 2 / noise if noise else dfs.min())


def _counted_twice(part: Estimate) -> float:
    """Returns the variance that blocks and texts both count (Cameron et al. 2011)."""
    if not part.blocks:
        return 0
    if part.copies is None:
        return standard_error(part.influence) ** 2
    both = part.blocks.numbers.astype(np.int64) * part.units + part.copies
    return standard_error(np.bincount(np.unique(both, return_inverse=True)[1], part.influence)) ** 2


def _block_variance(influence: np.ndarray, blocks: Blocks) -> tuple[float, float]:
    """Returns the variance by block and its df, for unequal blocks (Bell and McCaffrey 2002).

    The templates are a fixed set, so they are strata, if each has two blocks or more.
    """
    numbers, block, sizes = np.unique(blocks.numbers, return_inverse=True, return_counts=True)
    if len(numbers) < 2:
        return standard_error(influence) ** 2, 1
    strata = blocks.turns
    if np.bincount(numbers % strata, minlength=strata).min() < 2:
        strata = 1
    stratum, sums = numbers % strata, np.bincount(block, influence)
    shares = sizes / np.bincount(stratum, sizes)[stratum]
    residuals = sums - shares * np.bincount(stratum, sums)[stratum]
    df = sizes.sum() ** 2 / np.square(sizes).sum() - strata
    return (np.square(residuals) / (1 - shares)).sum(), max(df, 1)
