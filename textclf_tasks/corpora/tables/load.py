"""Turns a user's rows into a corpus, holding out the splits that are not given."""

from collections.abc import Iterator
from functools import cache, lru_cache

from textclf_tasks.corpora.cache import in_memory
from textclf_tasks.corpora.corpus import Corpus, Example, Splits
from textclf_tasks.corpora.splits import find_copies, split_off, stratified_order
from textclf_tasks.corpora.tables.labelled_rows import LabelledRows
from textclf_tasks.corpora.tables.labels import Classes
from textclf_tasks.errors import TextclfError, unknown
from textclf_tasks.spec.table_source import TableSource, file_and_part

HELD_OUT = {"test": 0.2, "dev": 0.1}  # of the training file, for each split that is not given


def table_corpus(source: TableSource, names: tuple[str, ...]) -> Corpus:
    files = [file_and_part(place)[0] for place in source.parts.values()]
    stamps = [(file.stat().st_mtime_ns, file.stat().st_size) for file in files if file.is_file()]
    return _table_corpus(source, names, tuple(stamps))


@lru_cache(maxsize=16)
def _table_corpus(source: TableSource, names: tuple[str, ...], _stamps: object) -> Corpus:
    for _, name in source.class_names:
        if name not in names:
            raise unknown("label", name, names, "under `class_names`")
    classes = Classes([*zip(names, names, strict=True), *source.class_names])
    read = {split: list(_examples(source, split, names, classes)) for split in source.parts}
    splits: Splits = {split: stratified_order(read[split], source.split_seed) for split in read}
    size = len(splits["train"])
    copies = find_copies(read["train"]) if source.keep_copies_together else {}
    for split, share in HELD_OUT.items():
        if split not in splits:
            count = max(1, round(share * size))
            splits[split], splits["train"] = split_off(splits["train"], count, copies)
    if not all(splits.values()):
        raise TextclfError(f"{source.train} has {size} rows, too few different ones to split")
    return in_memory(splits)


def _examples(
    source: TableSource, split: str, names: tuple[str, ...], classes: Classes
) -> Iterator[Example]:
    rows = LabelledRows(source, source.parts[split], classes)

    @cache
    def label_of(labels: tuple[str, ...]) -> str | tuple[str, ...]:
        found = [classes.of(label) for label in labels]
        if None in found:
            place = f"at {rows.where}: correct it, or add it under `labels`"
            raise unknown("label", labels[found.index(None)], names, place)
        own = tuple(name for name in names if name in found)
        return own if source.label_separator else own[0]

    prefix = split if source.test else f"{split}-row"
    for number, (text, labels) in enumerate(rows, 1):
        yield Example(f"{prefix}-{number}", text, label_of(labels), text)
