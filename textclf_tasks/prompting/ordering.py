"""Has a model choose the order of its shots, from texts with no labels (Lu et al. 2022)."""

import math
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
from scipy.special import entr, softmax

from textclf_tasks.corpora.corpus import Example, Item, normalise
from textclf_tasks.errors import TextclfError
from textclf_tasks.prompting.pool import Pool, Sample, Score
from textclf_tasks.prompting.shuffles import in_order, shuffled

CANDIDATES = 24
PROBING_TEXTS = 32


def global_entropy(scores: np.ndarray) -> float:
    """Returns the entropy of the predicted classes' shares."""
    return float(entr(np.bincount(scores.argmax(axis=1)) / len(scores)).sum())


def local_entropy(scores: np.ndarray) -> float:
    """Returns the mean entropy of the texts' class probabilities."""
    return float(entr(softmax(scores, axis=1)).sum(axis=1).mean())


_CRITERIA = {each.__name__: each for each in (global_entropy, local_entropy)}


class OrderedByEntropy:
    """A sampler that needs the model. It puts another's shots in the order with most entropy."""

    def __init__(
        self, sample: Sample, scope: Callable[[Example | Item], object], criterion: str, seed: int
    ) -> None:
        self._sample, self._scope, self._criterion, self._seed = sample, scope, criterion, seed
        self._chosen: dict[object, int] = {}  # the number of each fold's or block's order

    def __call__(self, pool: Pool, item: Item, score: Score | None) -> Sequence[Example]:
        """Returns the shots in the chosen order; with no model, as they were sampled."""
        shots, scope = self._sample(pool, item, score), self._scope(item)
        if score and scope not in self._chosen:
            texts = self._probing_texts(pool, item.fold, shots)
            orders = (in_order(shots, number) for number in range(_candidates(len(shots))))
            entropies = [_CRITERIA[self._criterion](score(each, texts)) for each in orders]
            self._chosen[scope] = int(np.round(entropies, 9).argmax())
        return in_order(shots, self._chosen.get(scope, 0))

    def prompts_for(self, shots: int) -> int:
        return _candidates(shots) * PROBING_TEXTS

    def choice_for(self, item: Example | Item) -> int:
        return self._chosen[self._scope(item)]

    def restore(self, item: Example | Item, choice: int, shots: int) -> None:
        self._chosen[self._scope(item)] = choice % _candidates(shots)  # A record may hold anything.

    def _probing_texts(self, pool: Pool, fold: int | None, shots: Sequence[Example]) -> list[str]:
        """Returns training texts that are no copy of a shot, or of a dev or test item."""
        training = pool.training
        splits = (training.corpus.items(split) for split in ("dev", "test"))
        scored = (item for items in splits for item in items if item.fold == fold)
        barred = {normalise(each.text) for each in (*shots, *scored)}
        drawn = shuffled(training.examples, f"probing/{self._seed}/{fold}")
        allowed = (each.text for each in drawn if normalise(each.text) not in barred)
        if not (texts := list(islice(allowed, PROBING_TEXTS))):
            raise TextclfError(
                f"{self._criterion} needs training texts besides the shots; use fewer shots"
            )
        return texts


def _candidates(shots: int) -> int:
    return min(CANDIDATES, math.factorial(min(shots, CANDIDATES)))
