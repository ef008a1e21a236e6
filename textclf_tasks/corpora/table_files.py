"""Reads the text and label columns of a user's file, and knows where each row stood."""

import csv
import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from textclf_tasks.errors import TextclfError, unknown
from textclf_tasks.spec.table_source import TableSource

MAX_FILE_BYTES = 2_000_000_000
MAX_ROWS = 2_000_000
MAX_TEXT_CHARS = 1_000_000
HEADER_WITHIN = 50  # lines
_SEPARATORS = ",;\t|"

Row = tuple[int, Any, Any]  # the line or row number, the text and the label


def folded(name: object) -> str:
    """A column name or label, without the case and spacing that vary by accident."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def read_rows(place: str, source: TableSource) -> Iterator[Row]:
    if source.hub:
        yield from _hub_rows(place, source)
        return
    path = Path(place)
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".gz", ".zip"):
        raise TextclfError(f"cannot read {suffix} files; save {path} as CSV, TSV, JSONL or Parquet")
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise TextclfError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes")
        if suffix == ".parquet":
            yield from _parquet_rows(path, source)
            return
        encoding = "utf-8-sig" if source.encoding.lower() in ("utf-8", "utf8") else source.encoding
        reader = {".jsonl": _jsonl_rows, ".ndjson": _jsonl_rows, ".json": _jsonl_rows}
        # Universal newlines also make the line breaks inside quoted text alike.
        with path.open(encoding=encoding) as stream:
            yield from reader.get(suffix, _delimited_rows)(stream, path, source)
    except OSError as error:
        raise TextclfError(f"cannot read {path}: {error.strerror or error}") from error
    except UnicodeError as error:
        raise TextclfError(
            f"{path} is not {source.encoding} text ({error}). Save it as UTF-8, or name its "
            "encoding, such as cp1252 or utf-16, with --encoding or `encoding:` in the task file"
        ) from error


def _columns(names: Sequence[str], source: TableSource, place: object) -> list[int]:
    """Where the text and the label are."""
    positions = []
    for wanted in (source.text, source.label):
        found = [index for index, name in enumerate(names) if folded(name) == folded(wanted)]
        if not found:
            raise unknown("column", wanted, filter(None, names), f"in {place}")
        if len(found) > 1:
            raise TextclfError(f"{place} has {len(found)} columns named {wanted!r}; rename one")
        positions += found
    return positions


def _find_header(lines: list[str], path: Path, source: TableSource) -> tuple[int, str, list[str]]:
    """The header's line number, separator and names. A title may stand above it."""
    wanted = {folded(source.text), folded(source.label)}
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
        _columns(likeliest, source, path)
    raise TextclfError(
        f"none of the first {HEADER_WITHIN} lines of {path} is a header that names {source.text!r} "
        f"and {source.label!r}, separated by commas, semicolons, tabs or |; check --encoding too"
    )


def _delimited_rows(stream: TextIO, path: Path, source: TableSource) -> Iterator[Row]:
    above, separator, names = _find_header(list(islice(stream, HEADER_WITHIN)), path, source)
    text_at, label_at = _columns(names, source, path)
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
            text, label = row[text_at], row[label_at]
            if separator == "\t" and 0 < text.count("\t") == text.count("\n") * (width - 1):
                raise csv.Error("an opening quotation mark swallows the rows below it")
            # Files joined end to end repeat their header.
            if "".join(row).strip() and (text, label) != (names[text_at], names[label_at]):
                yield line, text, label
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


def _jsonl_rows(stream: TextIO, path: Path, source: TableSource) -> Iterator[Row]:
    decode = json.JSONDecoder(parse_int=str, parse_float=str).decode  # numbers stay as typed
    fold = lru_cache(maxsize=1024)(folded)
    wanted = folded(source.text), folded(source.label)
    for number, line in enumerate(stream, 1):
        if not line.strip():
            continue
        try:
            record = decode(line)
            if not isinstance(record, dict):
                raise ValueError("it is not an object")
            values = {fold(key): value for key, value in record.items()}
            if number == 1 or len(values) < len(record) or wanted[1] not in values:
                _columns(list(record), source, f"{path}, line {number}")
            str(values.get(wanted[0])).encode()  # JSON can spell half a character.
        except TextclfError:
            raise
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            advice = "Write one JSON object on each line, with no list around them"
            raise TextclfError(f"{path}, line {number}: {reason}. {advice}") from error
        yield number, values.get(wanted[0]), values[wanted[1]]


def _numbered(batches: Iterable[Any], text: str, label: str) -> Iterator[Row]:
    pairs = (
        pair
        for batch in batches
        for pair in zip(batch[text].to_pylist(), batch[label].to_pylist(), strict=True)
    )
    return ((number, *pair) for number, pair in enumerate(pairs, 1))


def check_row_count(count: int, place: object) -> None:
    if count > MAX_ROWS:
        raise TextclfError(f"{place} is over the limit of {MAX_ROWS:,} rows; use a sample")


def _parquet_rows(path: Path, source: TableSource) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            check_row_count(file.metadata.num_rows, path)
            names = file.schema_arrow.names
            columns = [names[index] for index in _columns(names, source, path)]
            yield from _numbered(file.iter_batches(columns=columns), *columns)
    except pa.ArrowException as error:
        raise TextclfError(f"{path} is not a readable Parquet file: {error}") from error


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
    columns = [names[index] for index in _columns(names, source, source.hub)]
    feature = table.features[columns[1]]
    classes = dict(enumerate(getattr(getattr(feature, "feature", feature), "names", ())))
    for number, text, label in _numbered(table.with_format("arrow").iter(10_000), *columns):
        if classes:  # A hidden label is -1, and so becomes a missing one.
            label = list(map(classes.get, label)) if isinstance(label, list) else classes.get(label)
        yield number, text, label
