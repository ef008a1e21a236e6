"""Random choices that depend on a key alone, in every Python version."""

import random
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count
from typing import TypeVar

from textclf_tasks.corpora.corpus import Item

Value = TypeVar("Value")


class Rng(random.Random):
    """The generator that a sampler gets. It starts alike for every item of a fold or a block."""

    def __init__(self, seed: int = 0, scope: object = None) -> None:
        self._seed, self.key = seed, f"{seed}/{scope}"
        super().__init__(self.key)

    # Before Python 3.11, `Random.__new__` takes one argument at most.
    def __new__(cls, *_: object) -> "Rng":
        return super().__new__(cls)

    def for_item(self, item: Item) -> "Rng":
        """Returns a generator of this item's own."""
        return Rng(self._seed, item.id)


def in_order(values: Sequence[Value], number: int) -> list[Value]:
    """Returns the values in one of a fixed series of distinct orders. Order 0 changes nothing."""
    return [values[place] for place in _permutation(len(values), number)]


@lru_cache(maxsize=64)
def _permutation(size: int, number: int) -> tuple[int, ...]:
    found = {tuple(range(size)): None}
    attempts = count()
    while len(found) <= number:
        found[tuple(shuffled(range(size), f"order/{next(attempts)}"))] = None
    return next(reversed(found))


def shuffled(examples: Sequence[Value], key: str) -> Iterator[Value]:
    """Yields the examples in a Fisher-Yates shuffle that does only the steps that are read."""
    # Python keeps `random()` the same across versions, but not `shuffle` or `sample`.
    generator = random.Random(key)
    moved: dict[int, int] = {}
    for position in range(len(examples)):
        pick = position + int(generator.random() * (len(examples) - position))
        yield examples[moved.get(pick, pick)]
        moved[pick] = moved.get(position, position)
