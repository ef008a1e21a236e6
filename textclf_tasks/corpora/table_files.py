"""Opens a user's file with the reader of its kind."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from textclf_tasks.corpora.formats.arrow import parquet_table
from textclf_tasks.corpora.formats.delimited import read_delimited
from textclf_tasks.corpora.formats.fasttext import is_fasttext, read_fasttext
from textclf_tasks.corpora.formats.json_files import parts_of_json, read_json
from textclf_tasks.corpora.formats.table import MAX_FILE_BYTES, Ask, Table, check_size
from textclf_tasks.corpora.formats.workbook import (
    opened_workbook,
    read_workbook,
    sheets_with_the_columns,
)
from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.table_source import Layout, file_and_part

_JSON = (".jsonl", ".ndjson", ".json")
_UNREAD = (".xls", ".ods", ".zip", ".bz2", ".xz", ".tar", ".tgz")


def ask_for(place: str | Path, wanted: Sequence[str], layout: Layout, **more: Any) -> Ask:
    return Ask(*file_and_part(str(place)), wanted, layout, **more)


@contextmanager
def open_table(ask: Ask) -> Iterator[Table]:
    kind = _kind(ask.path)
    if ask.part and kind not in (".xlsx", *_JSON):
        raise TextclfError(
            f"{ask.path} has no part {ask.part!r}; if a column names the splits, add --split_column"
        )
    with _reading(ask):
        if kind == ".parquet":
            with parquet_table(ask) as table:
                yield table
        elif kind == ".xlsx":
            with opened_workbook(ask.path) as book:
                yield read_workbook(book, ask)
        else:
            with _as_text(ask) as stream:
                if kind in _JSON:
                    yield read_json(stream, ask)
                else:
                    yield (read_fasttext if is_fasttext(stream, ask) else read_delimited)(
                        stream, ask
                    )


def parts_of(ask: Ask) -> list[str]:
    """The sheets of a workbook, or the lists of a JSON file."""
    with _reading(ask):
        if _kind(ask.path) == ".xlsx":
            with opened_workbook(ask.path) as book:
                return list(sheets_with_the_columns(book, ask))
        if _kind(ask.path) in _JSON:
            with _as_text(ask) as stream:
                return parts_of_json(stream, ask)
    return []


def _kind(path: Path) -> str:
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    if kind in _UNREAD or (kind in (".xlsx", ".parquet") and path.suffix.lower() == ".gz"):
        raise TextclfError(f"cannot read {path}; unpack it, or save it as CSV, JSON or .xlsx")
    return kind


def _as_text(ask: Ask) -> TextIO:
    encoding = ask.layout.encoding
    encoding = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
    # Universal newlines also make the line breaks inside quoted text alike.
    if ask.path.suffix.lower() != ".gz":
        return ask.path.open(encoding=encoding)
    with gzip.open(ask.path) as packed:
        check_size(packed.seek(MAX_FILE_BYTES + 1), ask.path)
    return gzip.open(ask.path, "rt", encoding=encoding)


@contextmanager
def _reading(ask: Ask) -> Iterator[None]:
    path = ask.path
    try:
        with path.open("rb"):
            check_size(path.stat().st_size, path)
    except OSError as error:
        raise TextclfError(f"cannot read {path}: {error.strerror}") from error
    try:
        yield
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise TextclfError(f"cannot unpack {path}: {error}") from error
    except UnicodeError as error:
        raise TextclfError(
            f"{path} is not {ask.layout.encoding} text ({error}). Save it as UTF-8, or name its "
            "encoding, such as cp1252 or utf-16, with --encoding or `encoding:` in the task file"
        ) from error
