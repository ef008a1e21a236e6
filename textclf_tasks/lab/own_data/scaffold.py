"""Finds the splits and classes in a user's files, and writes the YAML file of their task."""

import json
import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace
from itertools import chain
from pathlib import Path

import jinja2
import yaml

from textclf_tasks.atomic_write import write_atomically
from textclf_tasks.corpora.registry import load_corpus
from textclf_tasks.corpora.tables.folders import subfolders
from textclf_tasks.corpora.tables.labelled_rows import LabelledRows, column_names, splits_in
from textclf_tasks.corpora.tables.labels import label_key, without_zero_decimals
from textclf_tasks.corpora.tables.load import pins_for, read_splits
from textclf_tasks.errors import TextclfError
from textclf_tasks.grouping import grouped
from textclf_tasks.spec.catalog import GROUPS, builtin_paths, task_from_config
from textclf_tasks.spec.fields import listed
from textclf_tasks.spec.labels import MAX_CLASSES
from textclf_tasks.spec.table_source import TableSource, file_and_part
from textclf_tasks.spec.task import TASK_CLASS, TaskSpec

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "val", "valid", "validation", "development"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_WORDS = re.compile(r"[a-z]+")
_SPLIT_COLUMNS = ("split", "set", "subset", "partition", "data_split", "data_type")


def write_task(
    name: str, source: TableSource, folder: Path, force: bool, class_names: str, warnings: list[str]
) -> TaskSpec:
    """Writes the YAML file of a new task and returns the task, appending to `warnings`."""
    if not re.fullmatch(r"\w[\w-]*", name) or name in (*GROUPS, *builtin_paths()):
        raise TextclfError(
            f"{name!r} cannot name a task: use letters, digits, _ and -, and no built-in name"
        )
    path = folder.resolve() / f"{name}.yaml"
    if path.exists() and not force:
        raise TextclfError(f"{path} exists; choose another name, or replace it with --force")
    source = _detect_splits(source, warnings)
    names = _detect_classes(source, warnings)
    renamed = _parse_class_names(class_names, names, source.encoding) if class_names else {}
    names = list(dict.fromkeys(renamed.values())) or names
    source = replace(source, stable_split=True, class_names=tuple(renamed.items()))
    pins = {}
    if source.held_out:
        splits = read_splits(source, tuple(names))
        pins = pins_for({split: splits[split] for split in ("train", *source.held_out)})
    words = {label: label.replace("_", " ").strip() for label in names}
    if len({word.casefold() for word in words.values() if word}) < len(names):
        words = {label: label for label in names}
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters["quoted"] = _quoted
    text = environment.from_string(Path(__file__).with_name("task.yaml.jinja").read_text()).render(
        name=name,
        task_class=TASK_CLASS,
        dataset=_dataset_block(replace(source, class_names=()), path.parent),
        pinned=grouped(pins, pins.__getitem__),
        class_names=renamed,
        words=words,
        shown=_item_prompt(source.text),
        multilabel=bool(source.label_separator),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    task = task_from_config(yaml.load(text, yaml.BaseLoader), path)
    load_corpus(task)  # so that no file is written for data that cannot be split
    write_atomically(path, text.encode())
    return task


def _dataset_block(source: TableSource, folder: Path) -> dict[str, object]:
    block = {
        field.name: getattr(source, field.name)
        for field in fields(source)
        if getattr(source, field.name) != field.default
    }

    def relative(place: str) -> str:
        file, part = file_and_part(place)
        path = Path(os.path.relpath(file.resolve(), folder)).as_posix()
        return f"{path}#{part}" if part else path

    if os.path.isdir(source.hub):
        block["hub"] = relative(source.hub)
    places = {
        key: files if source.hub else list(map(relative, files))
        for key, files in source.parts.items()
    }
    for key, values in (places | {"text": source.text, "label": source.label}).items():
        block[key] = list(values) if values[1:] else values[0]
    if source.delimiter:
        block["delimiter"] = "tab" if source.separator == "\t" else source.delimiter
    block = {"train": ""} | block
    return block | ({} if source.test else {"split_seed": source.split_seed})


def _item_prompt(columns: tuple[str, ...]) -> str:
    """Returns the lines of a prompt that show an item's columns."""
    if len(columns) == 1:
        return "Text: {text}"
    words = (re.sub(r"[\W_]+", " ", name.rpartition(".")[2]).strip() for name in columns)
    titles = [
        f"Text {n}" if not w or w.isdigit() else w.capitalize() for n, w in enumerate(words, 1)
    ]
    return "\n".join(f"{title}: {{{name}}}" for title, name in zip(titles, columns, strict=True))


def _quoted(value: object) -> str:
    """Returns a value as one line of YAML, quoted wherever it would be misread."""
    if isinstance(value, list):
        return f"[{', '.join(json.dumps(each, ensure_ascii=False) for each in value)}]"
    style = '"' if isinstance(value, str) and not value.isprintable() else None
    dumped = yaml.safe_dump([value], allow_unicode=True, width=10**9, default_style=style)
    return dumped.removeprefix("- ").rstrip("\n")


def _detect_splits(source: TableSource, warnings: list[str]) -> TableSource:
    """Fills in the splits that the user did not name, from those that the training file holds."""
    train, *others = source.train
    if source.hub or any(file_and_part(place)[1] for place in source.train):
        return source
    parts = splits_in(source)
    found = grouped(parts, lambda part: _split_named(part, Path(train)))
    if len(found.get("train", ())) != 1:
        if source.split_column:
            raise TextclfError(
                f"{source.split_column!r} holds {', '.join(parts[:8])}; name the training rows, "
                f"as in --train {train}#{parts[0] if parts else 'train'}, and the test rows"
            )
        if not source.test and (column := _likely_split_column(source)):
            warnings.append(
                f"the file is split anew; to use its own splits, add --split_column {column}"
            )
        return source
    chosen = {
        split: files_of_split[0]
        for split, files_of_split in found.items()
        if split and len(files_of_split) == 1 and (split == "train" or split not in source.parts)
    }
    places = {s: tuple(f"{e}#{part}" for e in (train, *others)) for s, part in chosen.items()}
    named = {
        file_and_part(files_of_split[0])[1].casefold()
        for files_of_split in (source.parts | places).values()
    }
    if unused := [repr(part) for part in parts if part.casefold() not in named]:
        warnings.append(f"parts of {train} that no split uses: {', '.join(unused[:8])}")
    return replace(source, **places)  # type: ignore[arg-type]


def _split_named(part: str, place: Path) -> str | None:
    """Returns the split that a part is named for. A folder of classes may be `news-train` too."""
    splits = {_SPLITS[word] for word in _WORDS.findall(part.casefold()) if word in _SPLITS}
    if not (splits and place.is_dir() and _shares_classes(place, part)):
        return _SPLITS.get(part.casefold())
    return splits.pop() if len(splits) == 1 else None


def _shares_classes(folder: Path, part: str) -> bool:
    classes = set(subfolders(folder / part))
    others = (folder / other for other in subfolders(folder) if other != part)
    return any(classes.intersection(subfolders(other)) for other in others)


def _likely_split_column(source: TableSource) -> str:
    unused = set(column_names(source)) - {*source.text, *source.label}
    return min((name for name in unused if name.strip().casefold() in _SPLIT_COLUMNS), default="")


def _detect_classes(source: TableSource, warnings: list[str]) -> list[str]:
    """Returns the classes in the data, each in its commonest spelling, with numbers in order."""
    counts: Counter[str] = Counter()
    spellings: dict[str, list[str]] = {}
    column = ", ".join(source.label)
    for place in chain(*source.parts.values()):
        rows = LabelledRows(source, place)
        for _, labels in rows:
            for label in labels:
                if label not in counts:
                    spellings.setdefault(label_key(label), []).append(label)
                counts[label] += 1
            if len(spellings) > MAX_CLASSES:
                raise TextclfError(
                    f"{rows.where}: {column!r} is over the limit of {MAX_CLASSES:,} classes; "
                    "is it the label column?"
                )
    if len(spellings) < 2:
        raise TextclfError(f"{column!r} needs two classes or more, and has {list(counts)}")
    if merged := [
        " and ".join(map(repr, variants)) for variants in spellings.values() if len(variants) > 1
    ]:
        warnings.append(
            f"spellings that count as one class: {'; '.join(merged[:8])}. To keep them apart, "
            "list each under `labels`"
        )
    in_order = sorted(spellings, key=lambda key: (_as_number(key), key))
    commonest = (max(spellings[key], key=lambda s: (counts[s], s)) for key in in_order)
    return list(map(without_zero_decimals, commonest))


def _as_number(label: str) -> float:
    return float(label) if label.removeprefix("-").isdecimal() else math.inf


def _lines_of(path: Path, encoding: str) -> list[str]:
    # UTF-8 first: it refuses other text, where the data's own encoding might garble it.
    for each in ("utf-8-sig", encoding):
        with suppress(UnicodeError):
            return path.read_text(each).splitlines()
    raise TextclfError(
        f"{path} is not {encoding} text. Save it as UTF-8, or name its encoding and the data's, "
        "such as cp1252, with --encoding"
    )


def _parse_class_names(given: str, labels: Sequence[str], encoding: str) -> dict[str, str]:
    """Maps labels to names, from `0=bad,1=good` or names in order, typed or in a file's lines."""
    try:
        is_file = Path(given).is_file()
    except OSError:  # too long for a path
        is_file = False
    entries = listed(_lines_of(Path(given), encoding) if is_file else given)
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
