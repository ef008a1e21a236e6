"""Turns a user's rows into a corpus, holding out the splits that are not given."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import count
from pathlib import Path

from textclf_tasks.corpora.cache import in_memory
from textclf_tasks.corpora.corpus import BY_TEXT, Corpus, Example, Splits, copy_key, normalise
from textclf_tasks.corpora.splits import find_copies, split_off, stable_fraction, stratified_order
from textclf_tasks.corpora.tables.folders import files_in
from textclf_tasks.corpora.tables.labelled_rows import LabelledRows
from textclf_tasks.corpora.tables.labels import Classes
from textclf_tasks.corpora.tables.table import warn_once
from textclf_tasks.errors import TextclfError, unknown
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.table_source import TableSource


def table_corpus(source: TableSource, names: tuple[str, ...]) -> Corpus:
    paths = [] if source.hub else source.paths
    files = (file for path in paths for file in (files_in(path) if path.is_dir() else [path]))
    stats = (file.stat() for file in files if file.is_file())
    return _table_corpus(
        source, names, digest([(s.st_mtime_ns, s.st_ctime_ns, s.st_size) for s in stats])
    )


@lru_cache(maxsize=16)
def _table_corpus(source: TableSource, names: tuple[str, ...], _stamps: object) -> Corpus:
    splits = read_splits(source, names)
    if not all(splits.values()):
        rows = sum(len(splits[split]) for split in ("train", *source.held_out))
        raise TextclfError(
            f"{', '.join(source.train)} has {rows} rows, too few different ones to split"
        )
    return in_memory(splits)


def read_splits(source: TableSource, names: tuple[str, ...]) -> Splits:
    for _, name in source.class_names:
        if name not in names:
            raise unknown("label", name, names, "under `class_names`")
    classes, seed = (
        Classes([*zip(names, names, strict=True), *source.class_names]),
        source.split_seed,
    )
    read = {split: list(_examples(source, split, names, classes)) for split in source.parts}
    if not source.keep_overlap:
        read = _without_overlap(read, source)
    if source.stable_split:
        splits = {s: in_id_order(read[s], BY_TEXT if s == "train" else f"{s}-", seed) for s in read}
        return splits | split_by_text(splits["train"], source)
    splits = {split: stratified_order(read[split], seed) for split in read}
    copies = find_copies(read["train"]) if source.held_out else {}
    for split, share in source.held_out.items():
        size = max(1, round(share * len(read["train"])))
        splits[split], splits["train"] = split_off(splits["train"], size, copies)
    return splits


def _without_overlap(given: Splits, source: TableSource) -> Splits:
    """Leaves out the dev and test rows that copy a training row, and says so."""
    train, *scored = given
    # The quick, loose test picks the few training rows that need the exact one.
    alike = {normalise(each.text) for split in scored for each in given[split]}
    suspects = (each for each in given[train] if normalise(each.text) in alike) if alike else ()
    kept, keys = dict(given), {copy_key(each.text) for each in suspects}
    for split in scored if keys else ():
        kept[split] = [each for each in given[split] if copy_key(each.text) not in keys]
        if not (left_out := len(given[split]) - len(kept[split])):
            continue
        files = ", ".join(Path(place).name for place in source.parts[split])
        found = (
            f"{left_out:,} of the {len(given[split]):,} {split} rows are copies of training rows"
        )
        fix = (
            f"To score {files} as given, give `new` --keep_overlap, or put `keep_overlap: true` "
            "under `dataset`"
        )
        lost = _labels_of(given[split]) - _labels_of(kept[split])
        if lost or not kept[split]:
            classes = "".join(f" of {label!r}" for label in sorted(lost)[:1])
            raise TextclfError(f"{found}, and no other row{classes} is left. Add new rows. {fix}")
        warn_once(f"{found}, and are left out. {fix}.")
    return kept


def _labels_of(examples: Iterable[Example]) -> set[str]:
    return {label for each in examples for label in each.labels}


def _examples(
    source: TableSource, split: str, names: tuple[str, ...], classes: Classes
) -> Iterator[Example]:
    @cache
    def label_of(labels: tuple[str, ...]) -> str | tuple[str, ...]:
        found = [classes.of(label) for label in labels]
        if None in found:
            place = f"at {rows.where}: correct it, or add it under `labels` in the task file"
            raise unknown("label", labels[found.index(None)], names, place)
        chosen = tuple(name for name in names if name in found)
        return chosen if source.label_separator else chosen[0]

    prefix = split if source.test else f"{split}-row"
    numbers = count(1)
    for place in source.parts[split]:
        rows = LabelledRows(source, place, classes)
        for text, labels in rows:
            yield Example(f"{prefix}-{next(numbers)}", text, label_of(labels), text)


def text_key(text: str) -> str:
    """Returns what stands for a text and its copies under `pinned`."""
    return digest(normalise(text), 12)


def in_id_order(examples: Iterable[Example], prefix: str, seed: int) -> list[Example]:
    """Gives each example an id from its text. Sorted by those, any prefix is a fair sample."""
    seen: Counter[str] = Counter()
    named = []
    for each in examples:
        base_id = f"{prefix}{digest([seed, each.text], 14)}"
        seen[base_id] += 1
        named.append(
            each._replace(id=base_id if seen[base_id] == 1 else f"{base_id}-{seen[base_id]}")
        )
    return sorted(named, key=lambda each: each.id)


def split_by_text(examples: Sequence[Example], source: TableSource) -> Splits:
    """Divides the training file among `train` and the splits that were not given."""
    shares, pinned = source.held_out, dict(source.pinned)
    if not shares:
        return {}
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
