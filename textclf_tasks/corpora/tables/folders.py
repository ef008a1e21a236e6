"""A folder that holds a folder of texts for each class, or a file of lines for each class."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TextIO

from textclf_tasks.corpora.tables.table import (
    MAX_TEXT_CHARS,
    Table,
    TableQuery,
    check_row_count,
    check_size,
    picker,
    warn_once,
)
from textclf_tasks.errors import TextclfError

_COLUMNS = ["text", "label"]
_ADDED_BY_A_SYSTEM = ("thumbs.db", "desktop.ini", "__macosx")
_NOTES = ("readme", "license", "licence")
_PLAIN_TEXT = (".txt", ".text", ".md")
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")

Open = Callable[[TableQuery], AbstractContextManager[TextIO]]


def _visible(names: list[str]) -> list[str]:
    return sorted(n for n in names if n[0] != "." and n.casefold() not in _ADDED_BY_A_SYSTEM)


def files_in(folder: Path) -> list[Path]:
    """Returns the files at any depth, in a fixed order, and checks their number and size."""
    found, size = [], 0
    for parent, folders, names in os.walk(folder, followlinks=True):
        # A link to a folder above it would never end.
        above = {each.resolve() for each in (Path(parent), *Path(parent).parents)}
        folders[:] = (n for n in _visible(folders) if Path(parent, n).resolve() not in above)
        for name in _visible(names):
            found.append(Path(parent, name))
            if not found[-1].exists():
                raise TextclfError(f"{found[-1]} is a link to nothing; mend it or remove it")
            size += found[-1].stat().st_size
            check_row_count(len(found), folder)
            check_size(size, folder)
    return found


def subfolders(folder: Path) -> list[str]:
    return _visible([each.name for each in folder.iterdir() if each.is_dir()])


def read_folder(query: TableQuery, open_text: Open) -> Table:
    folder = query.path / query.part
    files = files_in(folder)
    beside = [path for path in files if path.parent == folder]
    has_folders, pick = len(beside) < len(files), picker(_COLUMNS, query)
    if not has_folders:
        beside = [path for path in files if path.stem.casefold() in _NOTES]
    left_out = set(beside)
    texts = [path for path in files if path not in left_out]
    if table := next((path for path in texts if path.suffix.lower() in _TABLES), None):
        raise TextclfError(
            f"{table} is a table, and no plain text; give each table a column of labels, and its "
            "own --train"
        )
    if beside:
        warn_once(f"Files of no class are left out, such as {beside[0]}.")

    class_of = {} if has_folders else _classes_of_files(texts)

    def rows() -> Iterator[Any]:
        for path in texts:
            name = path.relative_to(folder)
            with open_text(query._replace(path=path)) as stream:
                if has_folders:
                    row = [stream.read(MAX_TEXT_CHARS + 1), name.parts[0]]
                    yield name, pick(row), row
                    continue
                for number, line in enumerate(stream, 1):
                    if line.strip():
                        row = [line, class_of[path]]
                        yield f"{name}, line {number}", pick(row), row

    return Table(_COLUMNS, rows(), "file")


def _classes_of_files(paths: list[Path]) -> dict[Path, str]:
    """Returns each file's name, less an ending that says only what kind of file it is."""
    names = {path: Path(path.name.removesuffix(".gz")) for path in paths}
    is_shared = len({name.suffix.lower() for name in names.values()}) == 1
    return {
        path: name.stem if is_shared or name.suffix.lower() in _PLAIN_TEXT else name.name
        for path, name in names.items()
    }
