"""Fixed orders, held-out sets and folds. They rest on hashes, so no library can change them."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from textclf_tasks.corpora.corpus import FOLDS, Corpus, Example, copy_key, normalise

COPY_COLUMN = "first_copy"  # of a run record


def stable_fraction(key: str) -> float:
    """Returns a number in [0, 1) that looks random and depends on the key alone."""
    return (int.from_bytes(hashlib.sha256(key.encode()).digest()[:8], "big") >> 11) / 2**53


def stratified_order(examples: Iterable[Example], seed: int = 0) -> list[Example]:
    """Shuffles each class and spreads it evenly, so that every prefix keeps the proportions."""
    classes = defaultdict(list)
    for example in examples:
        classes[example.label].append(example)
    shuffled: list[Example] = []
    places: list[float] = []
    for label, members in classes.items():
        shuffled += sorted(members, key=lambda example: stable_fraction(f"{seed}/{example.id}"))
        # An offset per class keeps the rare classes from all landing in the middle.
        offset, size = stable_fraction(f"{seed}/offset/{label}"), len(members)
        places += [(rank + offset) / size for rank in range(size)]
    return [shuffled[n] for n in sorted(range(len(places)), key=places.__getitem__)]


def hold_out(
    examples: Iterable[Example], share: float, seed: int = 0
) -> tuple[list[Example], list[Example]]:
    """Returns the examples that are kept and those that are held out, both stratified."""
    ordered = stratified_order(examples, seed)
    count = max(1, round(share * len(ordered)))
    return ordered[count:], ordered[:count]


def find_copies(examples: Iterable[Example]) -> dict[str, list[str]]:
    """Maps the id of each example whose text is repeated to the ids of all its copies, in order."""
    firsts: dict[str, str] = {}
    copies: dict[str, list[str]] = {}
    for example in examples:
        first = firsts.setdefault(normalise(example.text), example.id)
        if first != example.id:
            copies[example.id] = copies.setdefault(first, [first])
            copies[first].append(example.id)
    return copies


@lru_cache(maxsize=32)
def first_copies(corpus: Corpus, split: str) -> dict[str, int]:
    """Maps each id to the place of the first item with its text. It is empty if none repeats."""
    items, places = corpus.items(split), dict[str, int]()
    firsts = {each.id: places.setdefault(copy_key(each.text), n) for n, each in enumerate(items)}
    return firsts if len(places) < len(items) else {}


def split_off(
    ordered: Sequence[Example], count: int, copies: Mapping[str, list[str]]
) -> tuple[list[Example], list[Example]]:
    """Splits off the first `count` examples, or as near as it can without separating copies."""
    if not copies:
        return list(ordered[:count]), list(ordered[count:])
    # A set stands where its first member does, or large sets would be taken more often.
    sets = [
        duplicates
        for each in ordered
        if (duplicates := copies.get(each.id, [each.id]))[0] == each.id
    ]
    taken: set[str] = set()
    for duplicates in sets:
        if len(taken) + len(duplicates) <= count:
            taken.update(duplicates)
    taken = taken or set(min(sets, key=len, default=()))
    return [e for e in ordered if e.id in taken], [e for e in ordered if e.id not in taken]


def with_folds(examples: Iterable[Example]) -> list[Example]:
    """Returns the examples in stratified order, each class dealt over the folds in turn."""
    dealt: Counter[object] = Counter()
    folded = []
    for example in stratified_order(examples):
        folded.append(example._replace(fold=dealt[example.label] % FOLDS))
        dealt[example.label] += 1
    return folded
