"""The shots that an item sees: which ones, in what order, and with what labels."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

from textclf_tasks.corpora.corpus import Corpus, Example, normalise
from textclf_tasks.corpora.splits import stable_fraction
from textclf_tasks.errors import TextclfError
from textclf_tasks.prompting.neighbours import Neighbours
from textclf_tasks.prompting.samplers import Allowed, Pool, permutation
from textclf_tasks.prompting.wording import shorten
from textclf_tasks.spec.fields import as_integer
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.task import TaskSpec


@dataclass(frozen=True)
class _SharedSet:
    shots: tuple[Example, ...]
    identities: frozenset[str]


class Shots:
    def __init__(self, task: TaskSpec, corpus: Corpus, options: Options, k: int, seed: int) -> None:
        self._task, self._corpus, self._options, self.seed = task, corpus, options, seed
        self._shared: dict[int | None, _SharedSet] = {}
        self.asked = self.count = as_integer("the number of shots", k)
        if options.per_class:
            self._check_classes()
            self.count *= len(task.labels)
        # k shots have k! orders, after which the numbers start again.
        self._order = (options.order or 0) % math.factorial(min(self.count, 10))
        if self.count:
            available = len(_pool(corpus, 0 if corpus.cross_validated else None).examples)
            if self.count > available:
                raise self._too_many(available)

    def for_item(self, item: Example) -> tuple[Example, ...]:
        if not self.count:
            return ()
        own = self._identities(item)
        if self._options.sampler in ("balanced", "random"):
            if item.fold not in self._shared:
                shots = self._draw(item, lambda _: True)
                identities = frozenset().union(*map(self._identities, shots))
                self._shared[item.fold] = _SharedSet(shots, identities)
            if own.isdisjoint(self._shared[item.fold].identities):
                return self._shared[item.fold].shots
        return self._draw(item, lambda shot: own.isdisjoint(self._identities(shot)))

    def signed(self) -> dict[str, Any]:
        """The signature's fields, without those that cannot change these shots."""
        if not self.count:
            return {"shots": 0}
        options = self._options
        seeded = options.sampler != "nearest" or options.shot_labels == "random"
        return {
            "shots": self.count,
            "sampler": options.sampler,
            "seed": self.seed if seeded else None,
            "order": self._order or None,
            "shot_labels": options.shot_labels,
        }

    def _identities(self, example: Example) -> set[str]:
        return {normalise(example.text), normalise(shorten(example.text, self._task))}

    def _draw(self, item: Example, allowed: Allowed) -> tuple[Example, ...]:
        sampler = self._options.sampler
        pool = _pool(self._corpus, item.fold)
        key = f"{self.seed}/{item.id if sampler == 'per_item' else item.fold}"
        if sampler == "nearest":
            ranked = _neighbours(pool).ranked(item.text)
            shots = list(islice(filter(allowed, ranked), self.count))[::-1]
        elif sampler == "random":
            shots = pool.uniform(key, self.count, allowed)
        else:
            shots = pool.balanced(key, self.count, allowed)
        if len(shots) < self.count:
            raise self._too_many(len(shots))
        if sampler != "nearest":
            shots.sort(key=lambda shot: stable_fraction(f"order/{key}/{shot.id}"))
        return tuple(self._relabel(shots[place]) for place in permutation(self.count, self._order))

    def _relabel(self, shot: Example) -> Example:
        control, names = self._options.shot_labels, self._task.labels.names
        if control == "gold":
            return shot
        key = f"label/{self.seed}/{shot.id}"
        if isinstance(shot.label, tuple):
            if control == "flipped":
                return shot._replace(label=tuple(name for name in names if name not in shot.label))
            drawn = tuple(name for name in names if stable_fraction(f"{key}/{name}") < 0.5)
            return shot._replace(label=drawn)
        if control == "flipped":
            return shot._replace(label=names[(names.index(shot.label) + 1) % len(names)])
        return shot._replace(label=names[int(stable_fraction(key) * len(names))])

    def _check_classes(self) -> None:
        classes = _pool(self._corpus, 0 if self._corpus.cross_validated else None).classes
        for name in self._task.labels.names:
            if len(classes.get(name, ())) < self.count:
                raise TextclfError(
                    f"{self.count} shots per class are too many for {self._task.name}: "
                    f"{name!r} has {len(classes.get(name, ()))} training examples"
                )

    def _too_many(self, available: int) -> TextclfError:
        return TextclfError(
            f"{self.count:,} shots are too many for {self._task.name}: "
            f"it has {available:,} training examples to draw from"
        )


@lru_cache(maxsize=32)
def _pool(corpus: Corpus, fold: int | None) -> Pool:
    return Pool(corpus.training(fold))


@lru_cache(maxsize=10)
def _neighbours(pool: Pool) -> Neighbours:
    return Neighbours(pool.examples)
