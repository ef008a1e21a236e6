"""Text files with a row on each line: CSV and its kin, and fastText's."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TextIO

from textclf_tasks.corpora.tables.stray_quotes import SAMPLED_LINES, StrayQuotes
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
    rows = _rows(islice(stream, above, None), delimiter, above, names, pick, query)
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
    lines: Iterator[str],
    delimiter: str,
    above: int,
    names: list[str],
    pick: Pick,
    query: TableQuery,
) -> Iterator[Row]:
    width, line, is_whole = len(names), above + 1, query.whole
    named = max(index for index, name in enumerate(names) if name.strip()) + 1
    header = None if query.layout.no_header else pick(names)  # Joined files repeat it.
    top = list(islice(lines, SAMPLED_LINES))
    reader = _reader(chain(top, lines), delimiter, query)
    stray_quotes = StrayQuotes(top, delimiter, width)
    try:
        for row in reader:
            end, is_short = above + reader.line_num, False
            if len(row) != named:
                if "".join(row[named:width]).strip() and len(row) <= width:
                    raise csv.Error(
                        f"column {named + 1} has a value, and needs a name in the header"
                    )
                if "".join(row[named:]).strip():
                    raise csv.Error(f"it has more than the header's {named} columns")
                is_short = len(row) < named and bool("".join(row).strip())
                if is_short and not query.blanks_short_rows:
                    raise TextclfError(
                        f"{query.path}, line {line}: it has {len(row)} of the {named} columns. If "
                        "the file was cut off, save it again. An empty cell needs its "
                        f"{delimiter!r} too, and a text of several lines needs quotation marks"
                    )
                row = (row + [""] * width)[:width]
            values = pick(row)
            if is_short:
                values = ("",) * query.optional + values[query.optional :]
            if end > line and stray_quotes.have_joined(row):
                raise TextclfError(
                    f"{query.path}, line {line}: a quotation mark joins it and the lines down to "
                    f"{end}, which look like rows. {_HINT}; if they are one text, save the file as "
                    "JSON lines or .xlsx"
                )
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
