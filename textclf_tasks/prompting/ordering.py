"""Has a model choose the order of its shots, from texts with no labels (Lu et al. 2022)."""

import math
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
from scipy.special import entr, softmax

from textclf_tasks.corpora.corpus import Example, Item, normalise
from textclf_tasks.errors import TextclfError
from textclf_tasks.prompting.methods import Request
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.prompting.shuffles import shuffled
from textclf_tasks.spec.seams import GLOBAL_ENTROPY, LOCAL_ENTROPY

CANDIDATES = 24
PROBING_TEXTS = 32


def global_entropy(scores: np.ndarray) -> float:
    """Of the predicted classes' shares."""
    return float(entr(np.bincount(scores.argmax(axis=1)) / len(scores)).sum())


def local_entropy(scores: np.ndarray) -> float:
    """Of each text's class probabilities, on average."""
    return float(entr(softmax(scores, axis=1)).sum(axis=1).mean())


_CRITERIA = {GLOBAL_ENTROPY: global_entropy, LOCAL_ENTROPY: local_entropy}


def choose_orders(
    plan: PromptPlan, items: Sequence[Example | Item], score: Callable[[list[Request]], list[float]]
) -> None:
    """For each fold of the items, the order with the most entropy; of equals, the first."""
    shots, criterion = plan.shots, _CRITERIA[plan.options.ordering]
    for fold in dict.fromkeys(item.fold for item in items if item.fold not in shots.orders):
        anyone, entropies = Item("", "", "", fold), []
        texts = probing_texts(plan, fold, shots.for_item(anyone))
        for number in range(min(CANDIDATES, math.factorial(shots.count))):
            shots.use_order(fold, number)
            asked = [
                r for text in texts for r in plan.method.requests(text, shots.for_item(anyone))
            ]
            rows = np.reshape(score(asked), (len(texts), -1))
            entropies.append(criterion(np.array(list(map(plan.method.scored, rows.tolist())))))
        shots.use_order(fold, int(np.round(entropies, 9).argmax()))


def probing_texts(plan: PromptPlan, fold: int | None, shots: Sequence[Example]) -> list[str]:
    """Training texts, but for the shots and for copies of the fold's dev and test items."""
    splits = (plan.corpus.items(split) for split in ("dev", "test"))
    scored = (item for items in splits for item in items if item.fold == fold)
    barred = {normalise(each.text) for each in (*shots, *scored)}
    drawn = shuffled(plan.corpus.training(fold), f"probing/{plan.shots.signed_seed}/{fold}")
    texts = list(islice((e.text for e in drawn if normalise(e.text) not in barred), PROBING_TEXTS))
    if not texts:
        raise TextclfError(
            f"{plan.options.ordering} needs training texts besides the shots; use fewer shots"
        )
    return texts
