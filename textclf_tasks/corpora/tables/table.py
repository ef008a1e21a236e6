"""The query that every reader takes, the table that it returns, and the checks that they share."""

import logging
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from textclf_tasks.errors import TextclfError, unknown
from textclf_tasks.grouping import grouped
from textclf_tasks.spec.table_source import FileLayout

MAX_FILE_BYTES = 2_000_000_000
MAX_ROWS = 2_000_000
MAX_TEXT_CHARS = 1_000_000
HEADER_WITHIN = 50  # rows

_TITLE_LINES = 2  # above a header of one column

Pick = Callable[[Any], tuple[Any, ...]]
Row = tuple[int, tuple[Any, ...], Any]  # its number, the wanted values, and a list or dict of all


class TableQuery(NamedTuple):
    path: Path
    part: str  # a sheet, or a key of a JSON file
    wanted: Sequence[str]
    layout: FileLayout
    optional: int = 1  # how many of the first wanted columns a row may lack
    whole: bool = False  # Every column is read, and every row, even an empty one.
    blanks_short_rows: bool = False  # A row with too few columns has no text, and is no error.


@dataclass(frozen=True)
class ExactNumber:
    """A JSON number that a float would round or spell otherwise."""

    text: str

    @classmethod
    def of(cls, text: str) -> "float | ExactNumber":
        return number if repr(number := float(text)) == text else cls(text)

    def __str__(self) -> str:
        return self.text


class Table(NamedTuple):
    names: list[str]
    rows: Iterator[Row]
    unit: str = "line"
    delimiter: str = ""
    classes: Sequence[str] = ()  # that the numbers in the last wanted column stand for
    schema: Any = None  # Arrow's


def normalise_name(name: object) -> str:
    """Returns a column name or label without the case and spacing that vary by accident."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def numbered(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def check_size(size: int, path: Path) -> None:
    if size > MAX_FILE_BYTES:
        raise TextclfError(f"{path} holds over the limit of {MAX_FILE_BYTES:,} bytes")


def check_row_count(count: int, place: object) -> None:
    if count > MAX_ROWS:
        raise TextclfError(f"{place} is over the limit of {MAX_ROWS:,} rows; use a sample")


def positions(names: Sequence[str], wanted: Sequence[str], place: object) -> list[int]:
    """Returns the index of each wanted column, or raises if one is missing or repeated."""
    found = []
    by_name = grouped(range(len(names)), lambda index: normalise_name(names[index]))
    for name in wanted:
        indices = by_name.get(normalise_name(name))
        if not indices:
            raise unknown("column", name, filter(None, names), f"in {place}")
        if len(indices) > 1:
            raise TextclfError(f"{place} has {len(indices)} columns named {name!r}; rename one")
        found += indices
    return found


def picker(names: Sequence[str], query: TableQuery) -> Pick:
    first, *others = positions(names, query.wanted, query.path)
    return itemgetter(first, *others) if others else lambda row: (row[first],)


def is_header(names: Sequence[str], above: Sequence[Sequence[str]], query: TableQuery) -> bool:
    """Whether a row names the wanted columns. It raises if that may be a cell's text by chance."""
    if not set(map(normalise_name, query.wanted)) <= set(map(normalise_name, names)):
        return False
    width = sum(bool(name.strip()) for name in names)
    as_wide = [row for row in above if sum(bool(cell.strip()) for cell in row) >= width]
    may_have_title = width == 1 and ".txt" not in query.path.suffixes  # mostly a plain list
    if len(query.wanted) == 1 and len(as_wide) > (_TITLE_LINES if may_have_title else 0):
        raise TextclfError(
            f"{header_error(as_wide[:1], query)}. A later row holds {query.wanted[0]!r}, but the "
            "lines above it look like rows; if it is the header, delete them"
        )
    if as_wide and query.whole and len(query.wanted) == 1:
        title = " ".join(as_wide[0])[:60]
        warn_once(f"{query.path.name}: what lies above the header is left out, from {title!r}.")
    return True


def header_error(rows: Iterable[Sequence[str]], query: TableQuery, hint: str = "") -> TextclfError:
    wanted = set(map(normalise_name, query.wanted))
    likeliest = max(
        rows, key=lambda row: (len(wanted & set(map(normalise_name, row))), len(row)), default=[]
    )
    names = [name.strip()[:40] for name in likeliest]
    missing = " and ".join(query.wanted)
    cause = f"none of the first {HEADER_WITHIN} lines of {query.path} names {missing}"
    if any(names) and "\0" not in "".join(names):
        missing = next(
            name
            for name in query.wanted
            if normalise_name(name) not in map(normalise_name, likeliest)
        )
        cause = str(unknown("column", missing, filter(None, names), f"in {query.path}"))
    fix = f"If it has no header, add --no_header and name its columns by number, from 1{hint}"
    if query.whole and len(names) == 1:
        fix += ". A plain list takes --no_header --delimiter none --plain_quotes --text 1"
    return TextclfError(f"{cause}. {fix}")


@cache
def warn_once(message: str) -> None:
    """Logs a warning only the first time, since one command may read a file several times."""
    logging.getLogger("lm_eval.textclf").warning(message)
