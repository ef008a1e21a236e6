"""A score with its standard error, over items or over blocks of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from textclf_tasks.prompting.blocks import Blocks


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: np.ndarray  # each item's effect on the value, by the jackknife; it sums to zero
    blocks: Blocks | None = None

    @property
    def stderr(self) -> float:
        return _with_blocks(standard_error(self.influence) ** 2, [self])

    def __mul__(self, weight: float) -> "Estimate":
        return replace(self, value=weight * self.value, influence=weight * self.influence)

    def __add__(self, other: "Estimate") -> "Estimate":
        """Returns the paired sum, whose strata are those of both sides."""
        blocks = self.blocks or other.blocks
        if blocks and other.blocks:
            blocks = replace(blocks, turns=int(np.lcm(blocks.turns, other.blocks.turns)))
        return Estimate(self.value + other.value, self.influence + other.influence, blocks)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other * -1


def standard_error(influence: np.ndarray) -> float:
    units = len(influence)
    return float(np.sqrt(units / max(units - 1, 1) * np.square(influence).sum()))


def error_of_sum(parts: Sequence[Estimate], texts: Sequence[Sequence[str]]) -> float:
    """Returns the standard error of a sum over tasks, clustered by equal texts and by block."""
    numbers: dict[str, int] = {}
    clusters = [numbers.setdefault(text, len(numbers)) for own in texts for text in own]
    sizes = (len(part.influence) for part in parts)
    scaled = [p.influence * np.sqrt(n / max(n - 1, 1)) for p, n in zip(parts, sizes, strict=True)]
    # Tasks with the same items in the same blocks have the same shots too.
    by_blocks: dict[object, Estimate] = {}
    for part, own in zip(parts, texts, strict=True):
        key = tuple(own), part.blocks and part.blocks.numbers.tobytes()
        by_blocks[key] = by_blocks[key] + part if key in by_blocks else part
    variance = np.square(np.bincount(clusters, np.concatenate(scaled))).sum()
    return _with_blocks(variance, list(by_blocks.values()))


def _with_blocks(variance: float, parts: Sequence[Estimate]) -> float:
    # Few blocks can agree by chance, so the error is never less than that over the items.
    return float(np.sqrt(variance + max(between_blocks(parts).excess, 0)))


class BlockVariance(NamedTuple):
    excess: float  # over the variance that independent items would give; it may be negative
    df: float  # degrees of freedom; infinite with no blocks


def between_blocks(parts: Sequence[Estimate]) -> BlockVariance:
    """Returns what blocks add to the variance of a sum over tasks, with Satterthwaite's df."""
    blocked = [(part.influence, part.blocks) for part in parts if part.blocks]
    if not blocked:
        return BlockVariance(0.0, np.inf)
    variances, dfs = np.array([_block_variance(*each) for each in blocked]).T
    excess = variances.sum() - sum(standard_error(influence) ** 2 for influence, _ in blocked)
    noise = (np.square(variances) / dfs).sum()
    return BlockVariance(float(excess), variances.sum() ** 2 / noise if noise else dfs.min())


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
