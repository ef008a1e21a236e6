"""A user's rows as a corpus. No row is dropped in silence."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from textclf_tasks.corpora.corpus import Corpus, Example, Splits
from textclf_tasks.corpora.prepared import in_memory
from textclf_tasks.corpora.splits import stratified_order
from textclf_tasks.corpora.table_files import MAX_TEXT_CHARS, check_row_count, folded, read_rows
from textclf_tasks.errors import TextclfError, unknown
from textclf_tasks.spec.labels import MAX_CLASSES
from textclf_tasks.spec.table_source import TableSource

HELD_OUT = {"test": 0.2, "dev": 0.1}  # of the training file, for each split that is not given
_WHOLE_NUMBER = re.compile(r"^(-?\d+)[.,]0+$")
_LIST_ITEM = re.compile(
    r"""'([^']*)'|"([^"]*)"|([\d.]+(?= [\d.]+[ \]])|[^\s,'"\[\](){}][^,\])}]*)"""
)
logger = logging.getLogger("lm_eval.textclf")


def _spelling(value: Any) -> str:
    """Empty for a missing value. A spreadsheet's 1.0 is the label 1."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return _WHOLE_NUMBER.sub(r"\1", " ".join(str(value).split()))


def labels_in(separators: str, cell: Any) -> tuple[str, ...]:
    """The labels of one cell, as spelt. With no separators there is one at most."""
    parts = cell
    if not isinstance(cell, tuple):
        text = _spelling(cell)
        # pandas writes a column of lists as ['a', 'b'] or [1 2].
        if separators and text[:1] + text[-1:] in ("[]", "()", "{}"):
            parts = map("".join, _LIST_ITEM.findall(text))
        else:
            parts = re.split("|".join(map(re.escape, separators)) or "(?!)", text)
    return tuple(filter(None, map(_spelling, parts)))


def by_spelling(names: Sequence[str]) -> dict[str, str]:
    return {folded(_spelling(name)): name for name in names} | {name: name for name in names}


def _labelled_rows(source: TableSource, place: str) -> Iterator[tuple[str, tuple[str, ...], str]]:
    """Each row's text, its labels as spelt, and where it is."""
    in_rows = source.hub or place.lower().endswith(".parquet")
    where = f"{source.hub} {place}, row ".lstrip() if in_rows else f"{place}, line "
    spellings = lru_cache(maxsize=100_000, typed=True)(partial(labels_in, source.label_separator))
    incomplete, count = [], 0
    for count, (number, text, label) in enumerate(read_rows(place, source), 1):
        check_row_count(count, place)
        if not isinstance(text, str) or not isinstance(label, str):
            text, label = _plain(text, label, source, f"{where}{number}")
        if len(text) > MAX_TEXT_CHARS:
            limit = f"the limit of {MAX_TEXT_CHARS:,} characters"
            raise TextclfError(f"{where}{number}: the text is over {limit}")
        text, labels = text.replace("\r\n", "\n").strip(), spellings(label)
        if len(labels) > len(set(labels)) and set(labels) <= {"0", "1", "True", "False"}:
            raise TextclfError(
                f"{where}{number}: list the labels that apply, not a 0 or 1 for each"
            )
        if text and (labels or source.label_separator):
            yield text, labels, f"{where}{number}"
        elif source.skip_incomplete:
            incomplete.append(number)
        elif text or labels:
            raise TextclfError(
                f"{where}{number}: {source.label if text else source.text!r} is empty. Fill it in, "
                "or leave such rows out with --skip_incomplete (`skip_incomplete: true`)"
            )
    if incomplete:
        logger.warning(
            "Left out %d incomplete rows, from %s%d on.", len(incomplete), where, incomplete[0]
        )
    if count == len(incomplete):
        raise TextclfError(f"{place} has no rows of data")


def _plain(text: Any, label: Any, source: TableSource, where: str) -> tuple[str, Any]:
    parts = label if isinstance(label, list) else [label]
    if any(isinstance(value, list | dict | bytes) for value in (text, *parts)):
        raise TextclfError(f"{where}: the text and each label must be a plain value")
    if isinstance(label, list) and not source.label_separator:
        raise TextclfError(f"{where}: the label is a list; make the task with --multilabel")
    text = "" if not _spelling(text) else str(text)
    return text, tuple(label) if isinstance(label, list) else label


def class_names(source: TableSource) -> list[str]:
    """The classes in the data, each in its commonest spelling."""
    counts: Counter[str] = Counter()
    spellings: dict[str, list[str]] = {}
    for place in source.parts.values():
        for _, labels, where in _labelled_rows(source, place):
            for label in labels:
                if label not in counts:
                    spellings.setdefault(folded(label), []).append(label)
                counts[label] += 1
            if len(spellings) > MAX_CLASSES:
                raise TextclfError(
                    f"{where}: {source.label!r} is over the limit of {MAX_CLASSES:,} classes; "
                    "is it the label column?"
                )
    if len(spellings) < 2:
        raise TextclfError(f"{source.label!r} needs two classes or more, and has {list(counts)}")
    in_order = sorted(spellings, key=lambda key: (len(key) if key.isdigit() else math.inf, key))
    return [max(spellings[key], key=lambda label: (counts[label], label)) for key in in_order]


def table_corpus(source: TableSource, names: tuple[str, ...]) -> Corpus:
    files = [Path(place) for place in source.parts.values()]
    stamps = [(file.stat().st_mtime_ns, file.stat().st_size) for file in files if file.is_file()]
    return _table_corpus(source, names, tuple(stamps))


@lru_cache(maxsize=16)
def _table_corpus(source: TableSource, names: tuple[str, ...], _stamps: object) -> Corpus:
    splits: Splits = {
        split: stratified_order(_examples(source, split, names), source.split_seed)
        for split in source.parts
    }
    size = len(splits["train"])
    for split, share in HELD_OUT.items():
        if split not in splits:
            count = max(1, round(share * size))
            splits[split], splits["train"] = splits["train"][:count], splits["train"][count:]
    if not all(splits.values()):
        raise TextclfError(f"{source.train} has {size} rows, too few to split")
    return in_memory(splits)


def _examples(source: TableSource, split: str, names: tuple[str, ...]) -> Iterator[Example]:
    by_fold = by_spelling(names)

    @cache
    def classes(labels: tuple[str, ...]) -> str | tuple[str, ...]:
        found = {by_fold.get(label) or by_fold[folded(label)] for label in labels}
        return (
            tuple(name for name in names if name in found)
            if source.label_separator
            else found.pop()
        )

    prefix = split if source.test else f"{split}-row"
    for number, (text, labels, where) in enumerate(_labelled_rows(source, source.parts[split]), 1):
        try:
            yield Example(f"{prefix}-{number}", text, classes(labels), text)
        except KeyError as missing:
            place = f"at {where}: correct it, or add it under `labels`"
            raise unknown("label", missing.args[0], names, place) from None
