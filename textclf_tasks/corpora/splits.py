"""Fixed orders, held-out sets and folds. They rest on hashes, so no library can change them."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable

from textclf_tasks.corpora.corpus import FOLDS, Example


def stable_fraction(key: str) -> float:
    """A number in [0, 1) that looks random and depends on the key alone."""
    return (int.from_bytes(hashlib.sha256(key.encode()).digest()[:8], "big") >> 11) / 2**53


def stratified_order(examples: Iterable[Example], seed: int = 0) -> list[Example]:
    """Shuffles each class and spreads it evenly, so that every prefix keeps the proportions."""
    classes = defaultdict(list)
    for example in examples:
        classes[example.label].append(example)
    placed: list[tuple[float, Example]] = []
    for label, members in classes.items():
        members.sort(key=lambda example: stable_fraction(f"{seed}/{example.id}"))
        # An offset per class keeps the rare classes from all landing in the middle.
        offset = stable_fraction(f"{seed}/offset/{label}")
        placed += (((rank + offset) / len(members), member) for rank, member in enumerate(members))
    placed.sort(key=lambda pair: pair[0])
    return [example for _, example in placed]


def hold_out(
    examples: Iterable[Example], share: float, seed: int = 0
) -> tuple[list[Example], list[Example]]:
    """What is kept and what is held out, both stratified."""
    ordered = stratified_order(examples, seed)
    count = max(1, round(share * len(ordered)))
    return ordered[count:], ordered[:count]


def with_folds(examples: Iterable[Example]) -> list[Example]:
    """The examples in stratified order, each class dealt over the folds in turn."""
    dealt: Counter[object] = Counter()
    folded = []
    for example in stratified_order(examples):
        folded.append(example._replace(fold=dealt[example.label] % FOLDS))
        dealt[example.label] += 1
    return folded
