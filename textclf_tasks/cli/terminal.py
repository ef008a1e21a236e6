"""Aligned tables and notes for the terminal."""

import re
import sys
import textwrap
from collections.abc import Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """Spells out the text's control characters, so that it cannot drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints aligned columns. A row that is a string spans the table."""
    lines = [
        row if isinstance(row, str) else [" ".join(printable(cell).split()) for cell in row]
        for row in (header, *rows)
    ]
    columns = zip(*(line for line in lines if not isinstance(line, str)), strict=True)
    widths = [max(map(len, cells)) for cells in columns]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print(line if isinstance(line, str) else "  ".join(map(str.ljust, line, widths)).rstrip())


def print_wrapped(text: str) -> None:
    print(textwrap.fill(printable(text), 100, break_on_hyphens=False, break_long_words=False))


def echo(text: str) -> None:
    print(printable(text))


def warn(*messages: str) -> None:
    """Prints each message on its own line of standard error."""
    for message in messages:
        print(printable(message), file=sys.stderr)
