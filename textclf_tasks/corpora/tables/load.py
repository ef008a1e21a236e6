"""Turns a user's rows into a corpus, holding out the splits that are not given."""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import count

from textclf_tasks.corpora.cache import in_memory
from textclf_tasks.corpora.corpus import BY_TEXT, Corpus, Example, Splits
from textclf_tasks.corpora.splits import find_copies, split_off, stratified_order
from textclf_tasks.corpora.tables.folders import files_in
from textclf_tasks.corpora.tables.labelled_rows import LabelledRows
from textclf_tasks.corpora.tables.labels import Classes
from textclf_tasks.corpora.tables.stable_split import in_id_order, split_by_text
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
    if source.stable_split:
        splits = {s: in_id_order(read[s], BY_TEXT if s == "train" else f"{s}-", seed) for s in read}
        return splits | split_by_text(splits["train"], source)
    splits = {split: stratified_order(read[split], seed) for split in read}
    copies = find_copies(read["train"]) if source.keep_copies_together else {}
    for split, share in source.held_out.items():
        size = max(1, round(share * len(read["train"])))
        splits[split], splits["train"] = split_off(splits["train"], size, copies)
    return splits


def _examples(
    source: TableSource, split: str, names: tuple[str, ...], classes: Classes
) -> Iterator[Example]:
    @cache
    def label_of(labels: tuple[str, ...]) -> str | tuple[str, ...]:
        found = [classes.of(label) for label in labels]
        if None in found:
            place = f"at {rows.where}: correct it, or add it under `labels` in the task file"
            raise unknown("label", labels[found.index(None)], names, place)
        own = tuple(name for name in names if name in found)
        return own if source.label_separator else own[0]

    prefix = split if source.test else f"{split}-row"
    numbers = count(1)
    for place in source.parts[split]:
        rows = LabelledRows(source, place, classes)
        for text, labels in rows:
            yield Example(f"{prefix}-{next(numbers)}", text, label_of(labels), text)
