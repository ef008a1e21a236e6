"""Adds our columns to the user's rows, and writes them in the format of the output's name."""

import csv
import io
import json
import math
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

from textclf_tasks.corpora.tables.table import ExactNumber, normalise_name
from textclf_tasks.errors import TextclfError, choose, require_extra
from textclf_tasks.lab.own_data.predict.unlabelled import Cells, InputFile, InputRow
from textclf_tasks.lab.runs.formatting import escape_formula
from textclf_tasks.prompting.replies import Reason
from textclf_tasks.spec.table_source import NO_DELIMITER, TableSource
from textclf_tasks.spec.task import TaskSpec

AUTOMATIC, REVIEW = "automatic", "review"
NO_ANSWER = "the model gave no valid answer"
_REASONS: dict[int, str] = {
    Reason.CUT_OFF: "the answer was cut off at the limit on tokens",
    Reason.REFUSED: "the server refused it",
    Reason.TOO_LONG: "the prompt is too long for the model",
}
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_SHEET_ROWS, _CELL_CHARS = 1_048_575, 32_767
_ROWS_AT_ONCE = 10_000


class Columns:
    def __init__(
        self, task: TaskSpec, has_scores: bool, threshold: float | None, has_lists: bool
    ) -> None:
        self._names, self._has_scores, self._threshold = task.labels.names, has_scores, threshold
        separators = task.dataset.label_separator if isinstance(task.dataset, TableSource) else ""
        self._separator = "" if has_lists else separators[:1]
        self.kinds: dict[str, type] = {"prediction": list if separators and has_lists else str}
        self.kinds |= {"confidence": float} if has_scores else {}
        self.kinds |= {"reason": str} if threshold is None else {"decision": str, "reason": str}
        self.reasons, self.automatic = Counter[str](), 0

    def named_apart_from(self, theirs: Sequence[str]) -> dict[str, type]:
        """Returns our columns' names and types. If the file has one, all of ours get a number."""
        taken = set(map(normalise_name, theirs))
        endings = (f"_{number}" if number > 1 else "" for number in count(1))
        ending = next(e for e in endings if taken.isdisjoint(name + e for name in self.kinds))
        return {name + ending: kind for name, kind in self.kinds.items()}

    def rows(
        self, lines: Iterable[InputRow], predictions: Iterable[tuple[Any, float, int]]
    ) -> Iterator[tuple[Cells, list[Any]]]:
        for line, (pred, confidence, why) in zip(lines, predictions, strict=True):
            row: list[Any] = [self._named(pred)]
            reason = line.reason or (_REASONS.get(why, NO_ANSWER) if row[0] is None else "")
            if self._has_scores:
                row.append(round(confidence, 6) if math.isfinite(confidence) else None)
            if self._threshold is not None:
                is_sure = confidence > self._threshold
                self.automatic += is_sure
                row.append(AUTOMATIC if is_sure else REVIEW)
            if reason:
                self.reasons[reason] += 1
            yield line.cells, [*row, reason or None]

    def _named(self, pred: int | list[int]) -> str | list[str] | None:
        if isinstance(pred, int):
            return self._names[pred] if pred >= 0 else None
        if min(pred) < 0:
            return None
        names = [name for name, applies in zip(self._names, pred, strict=True) if applies]
        return self._separator.join(names) if self._separator else names


class LabelledTable(NamedTuple):
    source: InputFile
    added: Mapping[str, type]  # our columns
    rows: Iterator[tuple[Cells, list[Any]]]  # the user's cells, and ours


class Writer(NamedTuple):
    write: Callable[[Path, LabelledTable], None]
    has_lists: bool = False
    check: Callable[[Cells, int], None] = lambda cells, count: None


def writer_for(output: Path) -> Writer:
    ending = choose("ending", output.suffix, _WRITERS, "for --output")
    if ending == ".xlsx":
        require_extra("excel", "An .xlsx file", "openpyxl")
    return _WRITERS[ending]


def _flat(value: Any) -> Any:
    return _as_json(value) if isinstance(value, list | dict) else value


def _as_json(value: Any) -> str:
    """Returns valid JSON, with the user's numbers as they were written, and null for NaN."""
    with suppress(ValueError):
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_unless_exact)
    if isinstance(value, dict):
        pairs = (f"{_as_json(str(key))}: {_as_json(each)}" for key, each in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_as_json, value))}]"
    return str(value) if isinstance(value, ExactNumber) else "null"


def _unless_exact(value: Any) -> str:
    if isinstance(value, ExactNumber):
        raise ValueError("json cannot write a number from its text")
    return str(value)


def _as_text(value: Any) -> Any:
    return (
        value
        if isinstance(value, str) and _NUMBER.fullmatch(value)
        else escape_formula(_flat(value))
    )


def _write_delimited(delimiter: str, path: Path, table: LabelledTable) -> None:
    """Writes CSV or TSV. Cells from such a file stay as they were; no others become formulas."""
    source, query = table.source, table.source.query
    is_a_table = {".csv", ".tsv"} & set(Path(query.path.name.lower()).suffixes)
    was_delimited = is_a_table and query.layout.separator != NO_DELIMITER
    if delimiter == "," and source.delimiter not in ("", "\t", NO_DELIMITER):
        delimiter = source.delimiter
    # Excel needs the mark to read UTF-8, and other programs may trip on it.
    with source.query.path.open("rb") as original:
        is_for_excel = original.read(3).startswith((b"\xef\xbb\xbf", b"PK\x03"))
    is_for_excel |= source.query.layout.encoding.lower() not in ("utf-8", "utf8")
    encoding = "utf-8-sig" if is_for_excel else "utf-8"
    with path.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        header = source.names if was_delimited else map(_as_text, source.names)
        writer.writerow([*header, *table.added])
        for cells, ours in table.rows:
            theirs = source.in_order(cells)
            kept = theirs if was_delimited else map(_as_text, theirs)
            writer.writerow([*kept, *map(_as_text, ours)])


def _write_json(is_a_list: bool, path: Path, table: LabelledTable) -> None:
    names = _distinct(table.source.names)
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        for number, (cells, ours) in enumerate(table.rows):
            user_cells = cells if isinstance(cells, dict) else dict(zip(names, cells, strict=False))
            line = _as_json(user_cells | dict(zip(table.added, ours, strict=True)))
            file.write(f"{',' if number else '['}\n{line}" if is_a_list else f"{line}\n")
        file.write("\n]\n" if is_a_list else "")


def _distinct(names: list[str]) -> list[str]:
    """Makes names distinct, by adding its column's number to a repeated one."""
    first = {name: number for number, name in reversed(list(enumerate(names, 1)))}
    return [name if first[name] == n else f"{name}#{n}" for n, name in enumerate(names, 1)]


def _write_parquet(path: Path, table: LabelledTable) -> None:
    """Writes Parquet. The columns of any other kind of input file become text."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    source = table.source
    kinds = {str: pa.string(), float: pa.float64(), list: pa.list_(pa.string())}
    schema = source.schema or pa.schema((name, pa.string()) for name in _distinct(source.names))
    for name, kind in table.added.items():
        schema = schema.append(pa.field(name, kinds[kind]))

    def their_cells(cells: Cells) -> list[Any]:
        values = source.in_order(cells)
        if source.schema:
            return values
        return [v if v is None else str(_flat(v)).encode(errors="backslashreplace") for v in values]

    rows = ([*their_cells(cells), *ours] for cells, ours in table.rows)
    with pq.ParquetWriter(path, schema) as writer:
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            writer.write_table(pa.table(list(zip(*batch, strict=True)), schema=schema))


def _write_workbook(path: Path, table: LabelledTable) -> None:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        if isinstance(value, ExactNumber):
            is_kept = Decimal(value.text) == Decimal(f"{float(value.text):.15g}")
            value = float(value.text) if is_kept else value.text
        has_a_zone = isinstance(value, datetime) and value.tzinfo
        is_too_long = isinstance(value, int) and abs(value) >= 10**15  # Excel would round it.
        if not (isinstance(value, str | bytes | list | dict) or has_a_zone or is_too_long):
            return value
        text = openpyxl.cell.WriteOnlyCell(sheet, str(_flat(value)))
        text.data_type = "s"  # and never a formula
        return text

    packed = io.BytesIO()  # A zip file that fails on disk prints a traceback as it is freed.
    try:
        sheet.append(list(map(cell, [*table.source.names, *table.added])))
        for cells, ours in table.rows:
            sheet.append(list(map(cell, [*table.source.in_order(cells), *ours])))
        sheet.close()
    except Exception as error:
        with suppress(Exception):
            sheet._writer.close()  # And so does openpyxl's open temporary file.
        if type(error).__name__ != "SerialisationError":  # lxml's, in place of an OSError
            raise
        raise OSError(
            f"cannot write the sheet in {tempfile.gettempdir()} ({error}); is the disk full?"
        ) from None
    book.save(packed)
    path.write_bytes(packed.getvalue())


def _check_fits_a_sheet(cells: Cells, count: int) -> None:
    texts = [str(_flat(each)) for each in (cells.values() if isinstance(cells, dict) else cells)]
    if count > _SHEET_ROWS:
        fault = f"more than {_SHEET_ROWS:,} rows"
    elif max(map(len, texts), default=0) > _CELL_CHARS:
        fault = f"a cell of more than {_CELL_CHARS:,} characters"
    elif found := _NOT_IN_XML.search("".join(texts)):
        fault = f"the character {found[0]!r}"
    else:
        return
    raise TextclfError(f"an .xlsx file cannot hold {fault}; name an --output that ends in .csv")


_WRITERS = {
    ".csv": Writer(partial(_write_delimited, ",")),
    ".tsv": Writer(partial(_write_delimited, "\t")),
    ".jsonl": Writer(partial(_write_json, False), has_lists=True),
    ".json": Writer(partial(_write_json, True), has_lists=True),
    ".parquet": Writer(_write_parquet, has_lists=True),
    ".xlsx": Writer(_write_workbook, check=_check_fits_a_sheet),
}
