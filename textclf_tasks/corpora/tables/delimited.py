"""Text files with a row on each line: CSV and its kin, and fastText's."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, TextIO

from textclf_tasks.corpora.tables.table import (
    HEADER_WITHIN,
    MAX_TEXT_CHARS,
    Pick,
    Row,
    Table,
    TableQuery,
    header_error,
    is_header,
    numbered,
    picker,
    warn_once,
)
from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.table_source import DELIMITERS, NO_DELIMITER

_USUAL_DELIMITERS = ",;\t|"
_HINT = "If quotation marks are plain text here, add --plain_quotes (`plain_quotes: true`)"
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
_FASTTEXT_COLUMNS = ["text", "label"]


def read_text_file(stream: TextIO, query: TableQuery) -> Table:
    if _is_fasttext(stream, query):
        return Table(_FASTTEXT_COLUMNS, _fasttext_rows(stream, picker(_FASTTEXT_COLUMNS, query)))
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARS))
    lines = list(islice(stream, HEADER_WITHIN))
    stream.seek(0)
    find_columns = _number_columns if query.layout.no_header else _find_header
    above, delimiter, names = find_columns(lines, query)
    pick = picker(names, query)
    rows = _rows(_reader(islice(stream, above, None), delimiter, query), above, names, pick, query)
    return Table(names, rows, delimiter=delimiter)


def _reader(lines: Iterable[str], delimiter: str, query: TableQuery, strict: bool = True) -> Any:
    quoting: Any = csv.QUOTE_NONE if query.layout.plain_quotes else csv.QUOTE_MINIMAL
    return csv.reader(
        lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=strict
    )


def _sample(lines: list[str], delimiter: str, query: TableQuery) -> list[list[str]]:
    with suppress(csv.Error):
        return [row for row in _reader(lines, delimiter, query, False) if "".join(row).strip()]
    return []


def _find_header(lines: list[str], query: TableQuery) -> tuple[int, str, list[str]]:
    """Returns the header's last line number, delimiter and names. A title may stand above it."""
    seen = []
    for start, line in enumerate(lines):
        # A quoted first name may run on, and hide the delimiter from its own line.
        present = [each for each in _USUAL_DELIMITERS if each in line or line.count('"') % 2]
        for delimiter in query.layout.separator or present or NO_DELIMITER:
            reader = _reader(lines[start:], delimiter, query, False)
            with suppress(csv.Error):
                names, above = next(reader), _sample(lines[:start], delimiter, query)
                if is_header(names, above, query):
                    return start + reader.line_num, delimiter, names
                seen += _sample([line], delimiter, query)
    raise header_error(seen, query, "; or else check --delimiter and --encoding")


def _number_columns(lines: list[str], query: TableQuery) -> tuple[int, str, list[str]]:
    """Numbers the columns, split by the delimiter that gives every row as many of them."""
    stated, fitting = query.layout.separator, {}
    for delimiter in stated or _USUAL_DELIMITERS:
        widths = list(map(len, _sample(lines, delimiter, query)))
        # The sample may end inside its last row.
        whole = widths[:-1] if len(lines) == HEADER_WITHIN and len(widths) > 1 else widths
        if widths and (stated or (len(set(whole)) == 1 and widths[0] > 1)):
            fitting[delimiter] = widths[0]
    if not stated and not set("".join(lines)) & set(_USUAL_DELIMITERS):
        return 0, NO_DELIMITER, numbered(1)
    if "\t" in fitting and ".tsv" in query.path.suffixes:
        fitting = {"\t": fitting["\t"]}
    # A comma in each line of prose would pass for a second column.
    is_doubtful = not stated and list(query.wanted) == ["1"] and ".txt" in query.path.suffixes
    if len(fitting) != 1 or is_doubtful:
        raise TextclfError(
            f"cannot tell what separates the columns of {query.path}; add --delimiter with a "
            f"character or one of: {', '.join(DELIMITERS)}. {_HINT}"
        )
    ((delimiter, width),) = fitting.items()
    return 0, delimiter, numbered(width)


def _rows(
    reader: Any, above: int, names: list[str], pick: Pick, query: TableQuery
) -> Iterator[Row]:
    width, line, is_whole = len(names), above + 1, query.whole
    named = max(index for index, name in enumerate(names) if name.strip()) + 1
    header = None if query.layout.no_header else pick(names)  # Joined files repeat it.
    delimiter, suspects = reader.dialect.delimiter, []
    try:
        for row in reader:
            if len(row) != named:
                if "".join(row[named:width]).strip() and len(row) <= width:
                    raise csv.Error(
                        f"column {named + 1} has a value, and needs a name in the header"
                    )
                if "".join(row[named:]).strip():
                    raise csv.Error(f"it has more than the header's {named} columns")
                row = (row + [""] * width)[:width]
            values, end = pick(row), above + reader.line_num
            if end > line and (joined := _cells_of_rows(row, delimiter, named)):
                if delimiter == "\t" and values[0] in joined:
                    raise csv.Error("an opening quotation mark swallows the rows below it")
                suspects.append(f"{line} to {end}")
            if is_whole or (values != header and "".join(row).strip()):
                yield line, values, row
            line = end + 1
    except csv.Error as error:
        reason = str(error).replace("\t", "\\t").replace(NO_DELIMITER, "a line's end")
        advice = (
            f"Quote any text that holds {delimiter!r} or a quotation mark, and double its marks"
        )
        if "field limit" in reason:
            advice = f"A text may have {MAX_TEXT_CHARS:,} characters; is a quotation mark open?"
        raise TextclfError(f"{query.path}, line {line}: {reason}. {advice}. {_HINT}") from error
    if suspects:
        more = f", and so are {len(suspects) - 1:,} more" if len(suspects) > 1 else ""
        warn_once(
            f"{query.path.name}: lines {suspects[0]} look like rows, but a quotation mark makes "
            f"them one text{more}. If it is a stray one, remove it."
        )


def _cells_of_rows(row: list[str], delimiter: str, width: int) -> list[str]:
    """Returns the cells that look like rows, whose last line has the columns before their own."""
    return [
        cell
        for column, cell in enumerate(row)
        if _holds_rows(cell, delimiter, width)
        and cell.rpartition("\n")[2].count(delimiter) >= column
    ]


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    """Whether a quoted cell looks like rows. Unlike prose, they have no space after a comma."""
    needed = cell.count("\n") * (width - 1)
    found = cell.count(delimiter)
    if delimiter == "\t":
        return 0 < needed == found
    return 0 < needed <= found and len(re.findall(rf"{re.escape(delimiter)}\S", cell)) >= needed


def _is_fasttext(stream: TextIO, query: TableQuery) -> bool:
    first = next(filter(str.strip, stream), "")
    stream.seek(0)
    is_a_table = query.layout.no_header or query.layout.delimiter
    return not is_a_table and bool(_FASTTEXT_LABEL.search(first))


def _fasttext_rows(stream: TextIO, pick: Pick) -> Iterator[Row]:
    for number, line in enumerate(stream, 1):
        if line.strip():
            labels = _FASTTEXT_LABEL.findall(line)
            row = [_FASTTEXT_LABEL.sub("", line).strip(), labels if labels[1:] else "".join(labels)]
            yield number, pick(row), row
