"""The user's file: each row's text, and all of its cells."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from textclf_tasks.corpora.tables.files import file_digest, open_table
from textclf_tasks.corpora.tables.labelled_rows import text_of
from textclf_tasks.corpora.tables.table import TableQuery, numbered
from textclf_tasks.errors import TextclfError

MAX_COLUMNS = 16_384  # as in a spreadsheet
EMPTY = "the text is empty"

Cells = list[Any] | dict[str, Any]


class InputRow(NamedTuple):
    text: str
    reason: str  # why there is none
    cells: Cells


class InputFile:
    """The rows to label. All are checked at once, so that a fault shows before any work."""

    def __init__(self, query: TableQuery, check: Callable[[Cells, int], None]) -> None:
        self.query, self.stamp, self.count = query, file_digest(query.path), 0
        keys: dict[str, None] = {}
        with open_table(query) as table:
            width = len(table.names)
            for count, (number, _, cells) in enumerate(table.rows, 1):
                if isinstance(cells, dict):
                    keys.update(dict.fromkeys(cells))
                width = max(width, len(cells), len(keys))
                try:
                    if width > MAX_COLUMNS:
                        raise TextclfError(f"it is over the limit of {MAX_COLUMNS:,} columns")
                    if keys and isinstance(cells, list):
                        raise TextclfError("it is a list, and the rows above it are objects")
                    if isinstance(cells, dict) or any(each not in (None, "") for each in cells):
                        self.count = count  # Empty rows at the end are a spreadsheet's padding.
                        check(cells, count)
                except TextclfError as error:
                    raise TextclfError(f"{query.path}, {table.unit} {number}: {error}") from None
        if not self.count:
            raise TextclfError(f"{query.path} has no rows of data")
        self.names = list(keys) or [*table.names, *numbered(width)[len(table.names) :]]
        self.delimiter, self.schema = table.delimiter, table.schema

    def __iter__(self) -> Iterator[InputRow]:
        with open_table(self.query) as table:
            for _, values, cells in islice(table.rows, self.count):
                try:
                    if cells == table.names and not self.query.layout.no_header:
                        raise TextclfError("it repeats the header")
                    text = text_of(values)
                    yield InputRow(text, "" if text else EMPTY, cells)
                except TextclfError as error:
                    yield InputRow("", str(error), cells)
        if file_digest(self.query.path) != self.stamp:
            raise TextclfError(
                f"{self.query.path} changed while it was read; run the command again"
            )

    def in_order(self, cells: Cells) -> list[Any]:
        if isinstance(cells, dict):
            return list(map(cells.get, self.names))
        return cells + [None] * (len(self.names) - len(cells))
