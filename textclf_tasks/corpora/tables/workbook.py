"""Excel's .xlsx, by openpyxl. A formula gives the value that was saved with it."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from textclf_tasks.corpora.tables.table import (
    HEADER_WITHIN,
    Pick,
    Row,
    Table,
    TableQuery,
    check_size,
    header_error,
    is_header,
    numbered,
    picker,
    warn_once,
)
from textclf_tasks.errors import TextclfError, choose, require_extra

Header = tuple[int, list[str]]  # the header's row, and its names
_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, SyntaxError  # The last is any XML parser's.
_UNCALCULATED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(<v ?/>|<v></v>)?</c>')


@contextmanager
def opened_workbook(path: Path) -> Iterator[Any]:
    require_extra("excel", "An .xlsx file", "openpyxl")
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()), path)
            archive.getinfo("[Content_Types].xml")
            if _has_uncalculated_formulas(archive):
                warn_once(
                    f"{path.name} has formulas with no saved value, which count as empty cells; "
                    "open it in a spreadsheet program, and save it."
                )
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except (*_DAMAGE, KeyError, ValueError) as error:
        raise error if isinstance(error, TextclfError) else _damaged(path, error) from None
    try:
        with closing(book):
            yield book
    except _DAMAGE as error:  # Sheets are read only as they are used.
        raise _damaged(path, error) from error


def _damaged(path: Path, error: Exception) -> TextclfError:
    return TextclfError(f"{path} is not a readable .xlsx file, and may be damaged: {error}")


def _has_uncalculated_formulas(archive: zipfile.ZipFile) -> bool:
    """Whether a formula has no saved value. openpyxl reads it as None, like an empty cell."""
    for name in archive.namelist():
        if name.startswith("xl/worksheets/"):
            with archive.open(name) as sheet:
                if any(map(_UNCALCULATED.search, iter(lambda: sheet.read(1 << 22), b""))):
                    return True
    return False


def read_workbook(book: Any, query: TableQuery) -> Table:
    found = sheets_with_the_columns(book, query)
    if len(found) > 1:
        raise TextclfError(
            f"the sheets {', '.join(found)} of {query.path} could each be meant; name one, "
            f'as in "{query.path}#{next(iter(found))}"'
        )
    ((title, (above, names)),) = found.items()
    return Table(names, _rows(book[title], above, names, picker(names, query), query), "row")


def sheets_with_the_columns(book: Any, query: TableQuery) -> dict[str, Header]:
    titles = [sheet.title for sheet in book.worksheets]
    if query.part:
        titles = [choose("sheet", query.part, titles, f"in {query.path}")]
    found: dict[str, Header] = {}
    seen = []
    for title in titles:
        book[title].reset_dimensions()  # Some programs state them wrongly.
        top = [list(map(_text, row)) for row in islice(_values(book[title]), HEADER_WITHIN)]
        seen += top
        if query.layout.no_header and any(map(any, top)):
            found[title] = 0, numbered(max(map(len, top)))
            continue
        headers = ((n + 1, row) for n, row in enumerate(top) if is_header(row, top[:n], query))
        if header := next(headers, None):
            found[title] = header
    if not found:
        raise header_error(seen, query)
    return found


def _rows(sheet: Any, above: int, names: list[str], pick: Pick, query: TableQuery) -> Iterator[Row]:
    header = None if query.layout.no_header else pick(names)
    for number, cells in enumerate(islice(_values(sheet), above, None), above + 1):
        row = [*cells, *[None] * (len(names) - len(cells))]
        if query.whole or (pick(row) != header and "".join(map(_text, row)).strip()):
            yield number, pick(row), row


def _values(sheet: Any) -> Iterator[list[Any]]:
    """Yields the rows, with Excel's escapes undone: it saves a carriage return as _x000D_."""
    from openpyxl.utils.escape import unescape

    for row in sheet.values:
        yield [unescape(cell) if isinstance(cell, str) else cell for cell in row]


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell)
