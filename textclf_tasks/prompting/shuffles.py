"""Random choices that depend on a key alone, in every Python version."""

import random
from bisect import bisect
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count
from operator import attrgetter
from typing import TypeVar

from textclf_tasks.corpora.corpus import BY_TEXT, Example, Item
from textclf_tasks.spec.digest import digest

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


def drawn(examples: Sequence[Example], key: str) -> Iterator[Example]:
    """Yields training examples in a random order.

    Where they are sorted by a digest of their texts, each draw takes the next one after a random
    digest. Changing, adding or removing the other examples then leaves the draw as it was.
    """
    if not examples or not examples[0].id.startswith(BY_TEXT):
        yield from shuffled(examples, key)
        return
    after: dict[int, int] = {}  # for each place that is taken, a later one to try
    for number in range(len(examples)):
        place = bisect(examples, BY_TEXT + digest([key, number], 14), key=attrgetter("id"))
        passed = [place % len(examples)]
        while passed[-1] in after:
            passed.append(after[passed[-1]])
        after |= dict.fromkeys(passed, (passed[-1] + 1) % len(examples))
        yield examples[passed[-1]]


def shuffled(examples: Sequence[Value], key: str) -> Iterator[Value]:
    """Yields the examples in a Fisher-Yates shuffle that does only the steps that are read."""
    # Python keeps `random()` the same across versions, but not `shuffle` or `sample`.
    generator = random.Random(key)
    moved: dict[int, int] = {}
    for position in range(len(examples)):
        pick = position + int(generator.random() * (len(examples) - position))
        yield examples[moved.get(pick, pick)]
        moved[pick] = moved.get(position, position)
