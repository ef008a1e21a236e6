"""Tells a quoted text of several lines from rows that a stray quotation mark has joined."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

SAMPLED_LINES = 2000
_NUMBERS = re.compile(r"\d+")
_FEWEST_BARE_LINES = 3  # for a text with no other column to count as rows
_HABIT = 3  # texts of several lines, which stray marks would hardly give


class _Sample(NamedTuple):
    rows: list[list[str]]
    has_bare_marks: bool  # which no program that quotes would have written
    has_quoted_texts: bool
    has_quoted_lines: bool  # in a text of several lines that are unlike rows
    is_spaced: bool  # after its delimiters, as prose is


class StrayQuotes:
    """Judges a row of several lines by the `lines` at the top of its file."""

    def __init__(self, lines: Sequence[str], delimiter: str, width: int) -> None:
        self._lines, self._delimiter, self._width = lines, delimiter, width

    def have_joined(self, row: Sequence[str]) -> bool:
        """Whether most of the row's lines are rows of the file in their own right."""
        sample = self._sample
        if sample.has_quoted_lines and not sample.has_bare_marks:
            return False
        is_trusted = sample.has_quoted_texts and not sample.has_bare_marks
        row = [*row, *[""] * (self._width - len(row))]
        lines = self._delimiter.join(row).split("\n")
        rows, count = self._as_rows(lines), sum(bool(line.strip()) for line in lines)
        if not rows:
            return False
        if self._width == 1:
            is_a_list = len(lines) == count >= _FEWEST_BARE_LINES
            return sample.has_bare_marks or (is_a_list and not is_trusted)
        as_prose = sum(any(cell.startswith(" ") for cell in each[1:]) for each in rows)
        if 2 * as_prose >= len(rows) and not (sample.has_bare_marks or sample.is_spaced):
            return False
        if columns := [n for n in self._categories if "\n" not in row[n]]:
            usual = (sum(self._is_usual(n, each[n], row[n]) for n in columns) for each in rows)
            alike = sum(2 * each > len(columns) for each in usual)
            return alike == count if is_trusted else 2 * alike > count
        return not is_trusted

    def _as_rows(self, lines: Sequence[str]) -> list[list[str]]:
        """Returns the lines that have a row's columns, if most of several do."""
        split = [line.split(self._delimiter) for line in lines if line.strip()]
        rows = [cells for cells in split if len(cells) == self._width]
        return rows if 2 * len(rows) > max(len(split), 2) else []

    def _is_usual(self, column: int, cell: str, beside: str) -> bool:
        """Whether a column has such a value. The one `beside` it helps in a sorted file."""
        by_shape, values = self._categories[column]
        key = _key(cell, by_shape)
        return key in values or key == _key(beside, by_shape)

    @cached_property
    def _categories(self) -> dict[int, tuple[bool, set[str]]]:
        """The columns with few values, such as labels, or few but for their numbers, as ids."""
        rows, found = self._sample.rows, dict[int, tuple[bool, set[str]]]()
        for column in range(self._width):
            for by_shape in (True, False):
                values = {_key(row[column], by_shape) for row in rows}
                if 0 < 2 * len(values) <= len(rows):
                    found[column] = by_shape, values
        return found

    @cached_property
    def _sample(self) -> _Sample:
        between = re.escape(self._delimiter)
        cell = rf'(?: *"[^"]*(?:""[^"]*)*"|[^"\n{between}]*)'
        well_quoted = re.compile(rf"{cell}(?:{between}{cell})*\n?")
        reader = csv.reader(self._lines, delimiter=self._delimiter, skipinitialspace=True)
        rows, records, start = [], [], 0
        with suppress(csv.Error):
            for row in reader:
                rows += [row] if len(row) >= self._width else []
                records.append("".join(self._lines[start : reader.line_num]).rstrip("\n"))
                start = reader.line_num
        if len(self._lines) == SAMPLED_LINES:  # The last row may be cut.
            rows, records = rows[:-1], records[:-1]
        marked = [record for record in records if '"' in record]
        several = [record.split("\n") for record in marked if "\n" in record]
        return _Sample(
            rows,
            not all(map(well_quoted.fullmatch, marked)),
            len(several) < len(marked) or len(several) >= _HABIT,
            sum(not self._as_rows(lines) for lines in several) >= _HABIT,
            any(f"{self._delimiter} " in record for record in records if '"' not in record),
        )


def _key(cell: str, by_shape: bool) -> str:
    return _NUMBERS.sub("0", cell.strip()) if by_shape else cell.strip()
