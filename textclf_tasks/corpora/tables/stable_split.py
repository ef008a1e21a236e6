"""Splits and orders rows by their texts alone, so that changing one row moves no other."""

from collections import Counter
from collections.abc import Iterable, Sequence

from textclf_tasks.corpora.corpus import Example, Splits, normalise
from textclf_tasks.corpora.splits import stable_fraction
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.table_source import TableSource


def text_key(text: str) -> str:
    """Returns what stands for a text and its copies under `pinned`."""
    return digest(normalise(text), 12)


def in_id_order(examples: Iterable[Example], prefix: str, seed: int) -> list[Example]:
    """Gives each example an id from its text. Sorted by those, any prefix is a fair sample."""
    seen: Counter[str] = Counter()
    named = []
    for each in examples:
        own = f"{prefix}{digest([seed, each.text], 14)}"
        seen[own] += 1
        named.append(each._replace(id=own if seen[own] == 1 else f"{own}-{seen[own]}"))
    return sorted(named, key=lambda each: each.id)


def split_by_text(examples: Sequence[Example], source: TableSource) -> Splits:
    """Divides the training file among `train` and the splits that were not given."""
    shares, pinned = source.held_out, dict(source.pinned)
    splits: Splits = {name: [] for name in ("train", *shares)}
    for each in examples:
        key = text_key(each.text)
        place = stable_fraction(f"split/{source.split_seed}/{key}")
        # From opposite ends, so that a change of one share leaves the other split alone.
        split = "test" if place < shares.get("test", 0) else "train"
        split = "dev" if place >= 1 - shares.get("dev", 0) else split
        splits.get(pinned.get(key, split), splits[split]).append(each)
    return splits


def pins_for(splits: Splits) -> dict[str, str]:
    """Returns the fewest moves that put each class in each split, as far as its texts go round."""
    where: dict[str, str] = {}
    members: dict[str, dict[str, None]] = {}
    labels: dict[str, set[str]] = {}
    for split, examples in splits.items():
        for each in examples:
            where[key := text_key(each.text)] = split
            labels.setdefault(key, set()).update(each.labels)
            for label in each.labels:
                members.setdefault(label, {})[key] = None
    counts = Counter((label, where[key]) for key in where for label in labels[key])
    pins, order = {}, list(splits)  # A class that is too small goes to the first splits.
    for rank, split in enumerate(order):
        for label in (label for label in members if not counts[label, split]):
            spare = (
                key
                for key in members[label]
                if where[key] in order[rank:] or all(counts[e, where[key]] > 1 for e in labels[key])
            )
            if key := max(spare, key=lambda key: counts[label, where[key]], default=""):
                counts.subtract((each, where[key]) for each in labels[key])
                counts.update((each, split) for each in labels[key])
                pins[key] = where[key] = split
    return pins
