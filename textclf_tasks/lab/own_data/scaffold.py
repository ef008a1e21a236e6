"""Writes the YAML file of a task over the user's data."""

import json
import os
import re
from dataclasses import fields, replace
from pathlib import Path

import jinja2
import yaml

from textclf_tasks.atomic_write import write_atomically
from textclf_tasks.corpora.registry import load_corpus
from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.own_data.survey import labels_of, named_classes, with_its_splits
from textclf_tasks.spec.catalog import GROUP, builtin_paths, task_from_config
from textclf_tasks.spec.table_source import TableSource, file_and_part
from textclf_tasks.spec.task import TASK_CLASS, TaskSpec


def write_task(
    name: str, source: TableSource, folder: Path, force: bool, class_names: str, warnings: list[str]
) -> TaskSpec:
    if not re.fullmatch(r"\w[\w-]*", name) or name in (GROUP, *builtin_paths()):
        raise TextclfError(
            f"{name!r} cannot name a task: use letters, digits, _ and -, and no built-in name"
        )
    path = folder.resolve() / f"{name}.yaml"
    if path.exists() and not force:
        raise TextclfError(f"{path} exists; choose another name, or replace it with --force")
    source = with_its_splits(source, warnings)
    names = labels_of(source, warnings)
    renamed = named_classes(class_names, names) if class_names else {}
    names = list(dict.fromkeys(renamed.values())) or names
    source = replace(source, keep_copies_together=len(source.parts) < 3)
    words = {label: label.replace("_", " ").strip() for label in names}
    if len({word.casefold() for word in words.values() if word}) < len(names):
        words = {label: label for label in names}
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters["quoted"] = _quoted
    text = environment.from_string(Path(__file__).with_name("task.yaml.jinja").read_text()).render(
        name=name,
        task_class=TASK_CLASS,
        dataset=_dataset_block(source, path.parent),
        class_names=renamed,
        words=words,
        shown=_shown(source.text),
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
    local = (
        source.parts if not source.hub else {"hub": source.hub} if os.path.isdir(source.hub) else {}
    )
    for key, place in local.items():
        file, part = file_and_part(place)
        block[key] = Path(os.path.relpath(file.resolve(), folder)).as_posix() + (
            part and f"#{part}"
        )
    block["text"] = list(source.text) if source.text[1:] else source.text[0]
    if source.delimiter:
        block["delimiter"] = "tab" if source.separator == "\t" else source.delimiter
    block = {"train": ""} | block
    return block | ({} if source.test else {"split_seed": source.split_seed})


def _shown(columns: tuple[str, ...]) -> str:
    """How the prompts show an item."""
    if len(columns) == 1:
        return "Text: {text}"
    words = (re.sub(r"[\W_]+", " ", name.rpartition(".")[2]).strip() for name in columns)
    titles = [
        f"Text {n}" if not w or w.isdigit() else w.capitalize() for n, w in enumerate(words, 1)
    ]
    return "\n".join(f"{title}: {{{name}}}" for title, name in zip(titles, columns, strict=True))


def _quoted(value: object) -> str:
    """On one line, and quoted wherever YAML would read it as anything but this value."""
    if isinstance(value, list):
        return f"[{', '.join(json.dumps(each, ensure_ascii=False) for each in value)}]"
    style = '"' if isinstance(value, str) and not value.isprintable() else None
    dumped = yaml.safe_dump([value], allow_unicode=True, width=10**9, default_style=style)
    return dumped.removeprefix("- ").rstrip("\n")
