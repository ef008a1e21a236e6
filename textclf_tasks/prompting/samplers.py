"""Chooses shots. A choice depends on the pool, the key and k, and on nothing else."""

import random
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import count, islice
from typing import TypeVar

from textclf_tasks.corpora.corpus import Example
from textclf_tasks.corpora.splits import stable_fraction

Item = TypeVar("Item")
Allowed = Callable[[Example], bool]


class Pool:
    """The training examples of one fold."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.examples = examples

    @cached_property
    def classes(self) -> dict[str | None, list[Example]]:
        """The examples of each label; under None, those of a multi-label task that have none."""
        classes: dict[str | None, list[Example]] = defaultdict(list)
        for example in self.examples:
            for label in example.labels or (None,):
                classes[label].append(example)
        return dict(classes)

    def uniform(self, key: str, k: int, allowed: Allowed) -> list[Example]:
        return list(islice(filter(allowed, _shuffled(self.examples, key)), k))

    def balanced(self, key: str, k: int, allowed: Allowed) -> list[Example]:
        """Takes from each class in turn, so the set for k is part of the set for k + 1."""
        turns = deque(
            filter(allowed, _shuffled(self.classes[label], f"{key}/{label}"))
            for label in sorted(self.classes, key=lambda label: stable_fraction(f"{key}/{label}"))
        )
        chosen: dict[str, Example] = {}
        while turns and len(chosen) < k:
            members = turns.popleft()
            shot = next((member for member in members if member.id not in chosen), None)
            if shot:
                chosen[shot.id] = shot
                turns.append(members)
        return list(chosen.values())


@lru_cache(maxsize=64)
def permutation(size: int, number: int) -> tuple[int, ...]:
    """One of a fixed series of distinct shuffles, numbered from 0, which changes nothing."""
    found = {tuple(range(size)): None}
    attempts = count()
    while len(found) <= number:
        found[tuple(_shuffled(range(size), f"order/{next(attempts)}"))] = None
    return next(reversed(found))


def _shuffled(examples: Sequence[Item], key: str) -> Iterator[Item]:
    """A Fisher-Yates shuffle that does only the steps that are read."""
    # Python keeps `random()` the same across versions, but not `shuffle` or `sample`.
    generator = random.Random(key)
    moved: dict[int, int] = {}
    for position in range(len(examples)):
        pick = position + int(generator.random() * (len(examples) - position))
        yield examples[moved.get(pick, pick)]
        moved[pick] = moved.get(position, position)
