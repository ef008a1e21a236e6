"""Blocks: runs of neighbouring items that have the same shots and the same template."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from textclf_tasks.corpora.corpus import Corpus
from textclf_tasks.spec.signature import PER_BLOCK, Description

BLOCK_COLUMN = "block"  # of a run record
ROUGH_BELOW = 10  # blocks


@lru_cache(maxsize=32)
def block_numbers(corpus: Corpus, split: str, size: int | None) -> dict[str, int]:
    """Returns each item's block, by id. Shots come from other folds, so a block lies in one."""
    if not size:
        return {}
    seen: Counter[int | None] = Counter()
    numbers: dict[tuple[int | None, int], int] = {}
    blocks = {}
    for item in corpus.items(split):
        blocks[item.id] = numbers.setdefault((item.fold, seen[item.fold] // size), len(numbers))
        seen[item.fold] += 1
    return blocks


@dataclass(frozen=True)
class Blocks:
    """The blocks of a run's items."""

    numbers: np.ndarray  # one for each item
    turns: int = 1  # how many templates take turns
    have_own_shots: bool = False

    @classmethod
    def of(cls, description: Description, numbers: ArrayLike | None) -> "Blocks | None":
        """Returns the blocks with these numbers, or None where they cannot change a prediction."""
        signature = description.signature
        if numbers is None or not description.varies_by_block:
            return None
        turns = len(description.templates) or 1
        return cls(np.asarray(numbers), turns, signature.shots_per == PER_BLOCK)

    @property
    def count(self) -> int:
        return len(np.unique(self.numbers))

    @property
    def templates(self) -> np.ndarray:
        """The number of each item's template."""
        return self.numbers % self.turns

    @property
    def prompts(self) -> np.ndarray:
        """A number for each item, equal where the template and any shared shots are."""
        return self.numbers if self.have_own_shots else self.templates

    def unreached(self, description: Description) -> tuple[str, ...]:
        """Returns the names of the templates that no block has."""
        reached = set(self.templates.tolist())
        return tuple(name for n, (name, _) in enumerate(description.templates) if n not in reached)
