"""What a user's files hold: their splits, and their classes."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from textclf_tasks.corpora.tables.labelled_rows import LabelledRows, column_names, splits_in
from textclf_tasks.corpora.tables.labels import label_key, whole
from textclf_tasks.errors import TextclfError
from textclf_tasks.grouping import grouped
from textclf_tasks.spec.fields import listed
from textclf_tasks.spec.labels import MAX_CLASSES
from textclf_tasks.spec.table_source import TableSource, file_and_part

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "val", "valid", "validation", "development"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SPLIT_COLUMNS = ("split", "set", "subset", "partition", "data_split", "data_type")


def with_its_splits(source: TableSource, warnings: list[str]) -> TableSource:
    """A file that holds its splits gives those that the user did not name."""
    if source.hub or file_and_part(source.train)[1]:
        return source
    parts = splits_in(source)
    found = grouped(parts, lambda part: _SPLITS.get(part.casefold()))
    if len(found.get("train", ())) != 1:
        if source.split_column:
            raise TextclfError(
                f"{source.split_column!r} holds {', '.join(parts[:8])}; name the training rows, "
                f"as in --train {source.train}#{parts[0] if parts else 'train'}, and the test rows"
            )
        if not source.test and (column := _likely_split_column(source)):
            warnings.append(
                f"the file is split anew; to use its own splits, add --split_column {column}"
            )
        return source
    chosen = {
        split: own[0]
        for split, own in found.items()
        if split and len(own) == 1 and (split == "train" or split not in source.parts)
    }
    places = {split: f"{source.train}#{part}" for split, part in chosen.items()}
    named = {file_and_part(place)[1].casefold() for place in (source.parts | places).values()}
    if unused := [repr(part) for part in parts if part.casefold() not in named]:
        warnings.append(f"parts of {source.train} that no split uses: {', '.join(unused[:8])}")
    return replace(source, **places)  # type: ignore[arg-type]


def _likely_split_column(source: TableSource) -> str:
    unused = set(column_names(source)) - {*source.text, source.label}
    return min((name for name in unused if name.strip().casefold() in _SPLIT_COLUMNS), default="")


def labels_of(source: TableSource, warnings: list[str]) -> list[str]:
    """The classes in the data, each in its commonest spelling. Numbers come in their order."""
    counts: Counter[str] = Counter()
    spellings: dict[str, list[str]] = {}
    for place in source.parts.values():
        rows = LabelledRows(source, place)
        for _, labels in rows:
            for label in labels:
                if label not in counts:
                    spellings.setdefault(label_key(label), []).append(label)
                counts[label] += 1
            if len(spellings) > MAX_CLASSES:
                raise TextclfError(
                    f"{rows.where}: {source.label!r} is over the limit of {MAX_CLASSES:,} classes; "
                    "is it the label column?"
                )
    if len(spellings) < 2:
        raise TextclfError(f"{source.label!r} needs two classes or more, and has {list(counts)}")
    if merged := [" and ".join(map(repr, own)) for own in spellings.values() if len(own) > 1]:
        warnings.append(
            f"spellings that count as one class: {'; '.join(merged[:8])}. To keep them apart, "
            "list each under `labels`"
        )
    in_order = sorted(spellings, key=lambda key: (_as_number(key), key))
    return [whole(max(spellings[key], key=lambda s: (counts[s], s))) for key in in_order]


def _as_number(label: str) -> float:
    return float(label) if label.removeprefix("-").isdecimal() else math.inf


def named_classes(given: str, labels: Sequence[str]) -> dict[str, str]:
    """From `0=bad,1=good`, or the names in the labels' order: typed, or a file's lines."""
    try:
        is_file = Path(given).is_file()
    except OSError:  # too long for a path
        is_file = False
    lines = Path(given).read_text("utf-8-sig", "replace").splitlines() if is_file else None
    entries = listed(given if lines is None else lines)
    pairs = [entry.partition("=") for entry in entries]
    by_value = {label_key(value): name.strip() for value, _, name in pairs if name.strip()}
    if len(by_value) == len(entries) and by_value.keys() == set(map(label_key, labels)):
        return {label: by_value[label_key(label)] for label in labels}
    are_numbers = all(math.isfinite(_as_number(label)) for label in labels)
    if by_value or not are_numbers or len(entries) != len(labels):
        raise TextclfError(
            f"--class_names needs a name for each of {', '.join(labels[:30])}, as in "
            f"{labels[0]}=NAME,{labels[1]}=NAME; for numbers, the names alone in that order will do"
        )
    return dict(zip(labels, entries, strict=True))
