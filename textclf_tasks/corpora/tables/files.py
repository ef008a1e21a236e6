"""Opens a user's file with the reader of its kind."""

import gzip
import shlex
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from textclf_tasks.corpora.tables.table import MAX_FILE_BYTES, Table, TableQuery, check_size
from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.table_source import FileLayout, file_and_part

_JSON = (".jsonl", ".ndjson", ".json")
_UNSUPPORTED = (".xls", ".ods", ".zip", ".bz2", ".xz", ".tar", ".tgz")
_FROM_ARFF = (
    'pip install liac-arff && python -c "import sys, arff, pandas; '
    "d = arff.load(open(sys.argv[1], encoding='utf-8')); pandas.DataFrame(d['data'], "
    "columns=[a[0] for a in d['attributes']]).to_csv('data.csv', index=False)\""
)


def table_query(
    place: str | Path, wanted: Sequence[str], layout: FileLayout, **more: Any
) -> TableQuery:
    """Returns the query for `place`, which is a path with an optional `#part`."""
    return TableQuery(*file_and_part(str(place)), wanted, layout, **more)


@contextmanager
def open_table(query: TableQuery) -> Iterator[Table]:
    if query.path.is_dir() and not query.whole:
        from textclf_tasks.corpora.tables.folders import read_folder

        yield read_folder(query, opened_text)
        return
    kind = _kind(query.path)
    if query.part and kind not in (".xlsx", *_JSON):
        raise TextclfError(
            f"{query.path} has no part {query.part!r}; if a column names the splits, "
            "add --split_column"
        )
    with _explaining_errors(query):
        if kind == ".parquet":
            from textclf_tasks.corpora.tables.arrow import parquet_table

            with parquet_table(query) as table:
                yield table
        elif kind == ".xlsx":
            from textclf_tasks.corpora.tables.workbook import opened_workbook, read_workbook

            with opened_workbook(query.path) as book:
                yield read_workbook(book, query)
        elif kind in _JSON:
            from textclf_tasks.corpora.tables.json_files import read_json

            with _open_text(query) as stream:
                yield read_json(stream, query)
        else:
            from textclf_tasks.corpora.tables.delimited import read_text_file

            with _open_text(query) as stream:
                yield read_text_file(stream, query)


def parts_of(query: TableQuery) -> list[str]:
    """Returns the names of a workbook's sheets, or of a JSON file's lists or a folder's folders."""
    from textclf_tasks.corpora.tables.folders import subfolders
    from textclf_tasks.corpora.tables.json_files import parts_of_json
    from textclf_tasks.corpora.tables.workbook import opened_workbook, sheets_with_the_columns

    if query.path.is_dir():
        return subfolders(query.path)
    with _explaining_errors(query):
        if _kind(query.path) == ".xlsx":
            with opened_workbook(query.path) as book:
                return list(sheets_with_the_columns(book, query))
        if _kind(query.path) in _JSON:
            with _open_text(query) as stream:
                return parts_of_json(stream, query)
    return []


def file_digest(path: Path) -> str:
    """Returns a digest of a file, whose edits may keep its size and time; "" for no such file."""
    import xxhash

    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        return ""
    total = xxhash.xxh3_128()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            total.update(chunk)
    return total.hexdigest()


def _kind(path: Path) -> str:
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    kind = ".xlsx" if kind == ".xlsm" else kind  # Its macros are not run.
    if kind == ".arff":
        command = f"{_FROM_ARFF} {shlex.quote(str(path))}"
        raise TextclfError(f"{path} is in Weka's ARFF format; convert it with:\n  {command}")
    if kind in _UNSUPPORTED or (kind in (".xlsx", ".parquet") and path.suffix.lower() == ".gz"):
        raise TextclfError(f"cannot read {path}; unpack it, or save it as CSV, JSON or .xlsx")
    return kind


@contextmanager
def opened_text(query: TableQuery) -> Iterator[TextIO]:
    with _explaining_errors(query), _open_text(query) as stream:
        yield stream


def _open_text(query: TableQuery) -> TextIO:
    encoding = query.layout.encoding
    encoding = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
    # Universal newlines also make the line breaks inside quoted text alike.
    if query.path.suffix.lower() != ".gz":
        return query.path.open(encoding=encoding)
    with gzip.open(query.path) as packed:
        check_size(packed.seek(MAX_FILE_BYTES + 1), query.path)
    return gzip.open(query.path, "rt", encoding=encoding)


@contextmanager
def _explaining_errors(query: TableQuery) -> Iterator[None]:
    path = query.path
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
            f"{path} is not {query.layout.encoding} text ({error}). Save it as UTF-8, or name its "
            "encoding, such as cp1252 or utf-16, with --encoding or `encoding:` in the task file"
        ) from error
