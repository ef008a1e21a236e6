"""Reads some columns of a user's file, and knows where each row stood."""

import csv
import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, TextIO

from textclf_tasks.errors import TextclfError, unknown
from textclf_tasks.grouping import grouped
from textclf_tasks.spec.table_source import TableSource

MAX_FILE_BYTES = 2_000_000_000
MAX_ROWS = 2_000_000
MAX_TEXT_CHARS = 1_000_000
HEADER_WITHIN = 50  # lines
_SEPARATORS = ",;\t|"

_JSON_LINES = (".jsonl", ".ndjson", ".json")

Row = tuple[Any, ...]  # the line or row number, and then the values of the wanted columns


def folded(name: object) -> str:
    """A column name or label, without the case and spacing that vary by accident."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def read_rows(place: str, source: TableSource) -> Iterator[Row]:
    """Each row's number, text and label."""
    if source.hub:
        return _hub_rows(place, source)
    return read_columns(Path(place), (source.text, source.label), source.encoding)


def read_columns(path: Path, wanted: Sequence[str], encoding: str) -> Iterator[Row]:
    """Two columns or more. Only the first may be missing from a line of JSON."""
    with _reading(path, encoding):
        if path.suffix.lower() == ".parquet":
            yield from _parquet_rows(path, wanted)
            return
        with _open(path, encoding) as stream:
            reader = _jsonl_rows if path.suffix.lower() in _JSON_LINES else _delimited_rows
            yield from reader(stream, path, wanted)


def column_names(path: Path, known: str, encoding: str) -> list[str]:
    """All the names in the header that holds `known`."""
    with _reading(path, encoding):
        if path.suffix.lower() == ".parquet":
            with _parquet_file(path) as file:
                return list(file.schema_arrow.names)
        with _open(path, encoding) as stream:
            if path.suffix.lower() in _JSON_LINES:
                return next((list(record) for _, record in _json_objects(stream, path)), [])
            return _find_header(list(islice(stream, HEADER_WITHIN)), path, [known])[2]


def _open(path: Path, encoding: str) -> TextIO:
    # Universal newlines also make the line breaks inside quoted text alike.
    return path.open(encoding="utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding)


@contextmanager
def _reading(path: Path, encoding: str) -> Iterator[None]:
    if (suffix := path.suffix.lower()) in (".xlsx", ".xls", ".ods", ".gz", ".zip"):
        raise TextclfError(f"cannot read {suffix} files; save {path} as CSV, TSV, JSONL or Parquet")
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise TextclfError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes")
        yield
    except OSError as error:
        raise TextclfError(f"cannot read {path}: {error.strerror or error}") from error
    except UnicodeError as error:
        raise TextclfError(
            f"{path} is not {encoding} text ({error}). Save it as UTF-8, or name its "
            "encoding, such as cp1252 or utf-16, with --encoding or `encoding:` in the task file"
        ) from error


def _columns(names: Sequence[str], wanted: Sequence[str], place: object) -> list[int]:
    """Where the wanted columns are."""
    positions, by_name = [], grouped(range(len(names)), lambda index: folded(names[index]))
    for name in wanted:
        found = by_name.get(folded(name))
        if not found:
            raise unknown("column", name, filter(None, names), f"in {place}")
        if len(found) > 1:
            raise TextclfError(f"{place} has {len(found)} columns named {name!r}; rename one")
        positions += found
    return positions


def _find_header(lines: list[str], path: Path, asked: Sequence[str]) -> tuple[int, str, list[str]]:
    """The header's line number, separator and names. A title may stand above it."""
    wanted = set(map(folded, asked))
    candidates = []
    for number, line in enumerate(lines, 1):
        try:
            separator = csv.Sniffer().sniff(line[:2000], _SEPARATORS).delimiter
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            continue
        if wanted <= set(map(folded, names)):
            return number, separator, names
        candidates.append([name.strip()[:40] for name in names])
    likeliest = max(candidates, key=lambda names: len(wanted & set(map(folded, names))), default=[])
    if any(likeliest) and not any("\0" in name for name in likeliest):
        _columns(likeliest, asked, path)
    raise TextclfError(
        f"none of the first {HEADER_WITHIN} lines of {path} is a header that names "
        f"{' and '.join(map(repr, asked))}, separated by commas, semicolons, tabs or |; "
        "check --encoding too"
    )


def _delimited_rows(stream: TextIO, path: Path, wanted: Sequence[str]) -> Iterator[Row]:
    above, separator, names = _find_header(list(islice(stream, HEADER_WITHIN)), path, wanted)
    pick = itemgetter(*_columns(names, wanted, path))
    header = pick(names)
    width = max(index for index, name in enumerate(names) if name.strip()) + 1
    stream.seek(0)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARS))
    rows = csv.reader(
        islice(stream, above, None), delimiter=separator, skipinitialspace=True, strict=True
    )
    line = above + 1
    try:
        for row in rows:
            if len(row) != width:
                if "".join(row[width:]).strip():
                    raise csv.Error(f"it has more than the header's {width} columns")
                row += [""] * (width - len(row))
            values = pick(row)
            text = values[0]
            if separator == "\t" and 0 < text.count("\t") == text.count("\n") * (width - 1):
                raise csv.Error("an opening quotation mark swallows the rows below it")
            # Files joined end to end repeat their header.
            if "".join(row).strip() and values != header:
                yield line, *values
            line = above + rows.line_num + 1
    except csv.Error as error:
        reason = str(error).replace("\t", "\\t")
        advice = (
            f"Quote any text that holds {separator!r} or a quotation mark, and double its marks"
        )
        if "field limit" in reason:
            advice = (
                f"A text may have {MAX_TEXT_CHARS:,} characters; is a quotation mark left open?"
            )
        raise TextclfError(f"{path}, line {line}: {reason}. {advice}") from error


def _json_objects(stream: TextIO, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    decode = json.JSONDecoder(parse_int=str, parse_float=str).decode  # numbers stay as typed
    for number, line in enumerate(stream, 1):
        if not line.strip():
            continue
        try:
            record = decode(line)
            if not isinstance(record, dict):
                raise ValueError("it is not an object")
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            advice = "Write one JSON object on each line, with no list around them"
            raise TextclfError(f"{path}, line {number}: {reason}. {advice}") from error
        yield number, record


def _jsonl_rows(stream: TextIO, path: Path, wanted: Sequence[str]) -> Iterator[Row]:
    fold = lru_cache(maxsize=2048)(folded)
    first, *others = map(folded, wanted)
    required = set(others)
    for number, record in _json_objects(stream, path):
        values = {fold(key): value for key, value in record.items()}
        if number == 1 or len(values) < len(record) or not values.keys() >= required:
            _columns(list(record), wanted, f"{path}, line {number}")
        try:
            str(values.get(first)).encode()
        except UnicodeError as error:
            raise TextclfError(f"{path}, line {number}: it spells half a character") from error
        yield number, values.get(first), *map(values.get, others)


def _numbered(batches: Iterable[Any], columns: Sequence[str]) -> Iterator[Row]:
    rows = (
        row
        for batch in batches
        for row in zip(*(batch[name].to_pylist() for name in columns), strict=True)
    )
    return ((number, *row) for number, row in enumerate(rows, 1))


def check_row_count(count: int, place: object) -> None:
    if count > MAX_ROWS:
        raise TextclfError(f"{place} is over the limit of {MAX_ROWS:,} rows; use a sample")


@contextmanager
def _parquet_file(path: Path) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            yield file
    except pa.ArrowException as error:
        raise TextclfError(f"{path} is not a readable Parquet file: {error}") from error


def _parquet_rows(path: Path, wanted: Sequence[str]) -> Iterator[Row]:
    with _parquet_file(path) as file:
        check_row_count(file.metadata.num_rows, path)
        names = file.schema_arrow.names
        columns = [names[index] for index in _columns(names, wanted, path)]
        yield from _numbered(file.iter_batches(columns=columns), columns)


def _hub_rows(split: str, source: TableSource) -> Iterator[Row]:
    import datasets

    try:
        if (Path(source.hub) / "dataset_dict.json").is_file():
            table = datasets.load_from_disk(source.hub)[split]
        else:
            revision = source.revision or None
            table = datasets.load_dataset(
                source.hub, source.config or None, split=split, revision=revision
            )
    except Exception as error:
        raise TextclfError(f"cannot load split {split!r} of {source.hub}: {error!r}") from error
    check_row_count(len(table), source.hub)
    names = table.column_names
    columns = [names[index] for index in _columns(names, (source.text, source.label), source.hub)]
    feature = table.features[columns[1]]
    classes = dict(enumerate(getattr(getattr(feature, "feature", feature), "names", ())))
    for number, text, label in _numbered(table.with_format("arrow").iter(10_000), columns):
        if classes:  # A hidden label is -1, and so becomes a missing one.
            label = list(map(classes.get, label)) if isinstance(label, list) else classes.get(label)
        yield number, text, label
