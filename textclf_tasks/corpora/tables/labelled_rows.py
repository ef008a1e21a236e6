"""The texts and labels in a user's file. No row is dropped in silence."""

from collections.abc import Container, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from textclf_tasks.corpora.corpus import MultiColumnText
from textclf_tasks.corpora.tables.files import open_table, parts_of, table_query
from textclf_tasks.corpora.tables.labels import (
    as_flags,
    cell_text,
    labels_in,
    labels_turned_on,
    without_zero_decimals,
)
from textclf_tasks.corpora.tables.table import (
    MAX_TEXT_CHARS,
    Table,
    TableQuery,
    check_row_count,
    normalise_name,
    warn_once,
)
from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.table_source import TableSource, file_and_part

_SKIP = "leave such rows out with --skip_incomplete (`skip_incomplete: true`)"
_HIDDEN = -1  # the label of a row whose class `datasets` withholds


class HalfCharacter(TextclfError):
    """A text that was cut inside an emoji, or another pair of surrogates."""


def text_of(cells: Sequence[Any]) -> str:
    """Returns the text of a row's text cells, or "" if all are empty. Raises if one is no text."""
    parts = [_checked_text(cell) for cell in cells]
    return MultiColumnText(parts) if len(parts) > 1 and any(parts) else parts[0]


def _checked_text(cell: Any) -> str:
    if not isinstance(cell, str):
        if isinstance(cell, list | dict | bytes):
            raise TextclfError("the text must be a plain value")
        cell = cell_text(cell)
    if len(cell) > MAX_TEXT_CHARS:
        raise TextclfError(f"the text is over the limit of {MAX_TEXT_CHARS:,} characters")
    if not cell.isascii():
        try:
            cell.encode()
        except UnicodeError:
            raise HalfCharacter("the text spells half a character") from None
    return cell.replace("\r\n", "\n").strip()


class LabelledRows:
    """Yields each row's text and labels. `declared` holds the labels that the task knows."""

    def __init__(self, source: TableSource, place: str, declared: Container[str] | None = None):
        self._source, self._place, self._declared = source, place, declared
        self._unit, self._number = "row", 0

    @property
    def where(self) -> str:
        """The file and number of the row that was read last."""
        return f"{self._source.hub} {self._place}, {self._unit} {self._number}".lstrip()

    def __iter__(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        source, count = self._source, 0
        incomplete: list[int] = []
        columns, part = len(source.text), normalise_name(file_and_part(self._place)[1])
        with _opened(source, self._place) as table:
            self._unit = table.unit
            labels_of = lru_cache(maxsize=100_000, typed=True)(partial(self._labels, table.classes))
            for self._number, values, _ in table.rows:
                if source.split_column and normalise_name(values[columns]) != part:
                    continue
                count += 1
                check_row_count(count, self._place)
                try:
                    text = _checked_text(values[0]) if columns == 1 else text_of(values[:columns])
                    label = as_flags(values[-1]) or values[-1]
                    if source.label[1:] or isinstance(label, dict):
                        labels = self._flagged([*values[-len(source.label) : -1], label])
                    else:
                        labels = labels_of(
                            label if isinstance(label, str) else self._hashable(label)
                        )
                except HalfCharacter as error:
                    if not source.skip_incomplete:
                        raise TextclfError(f"{self.where}: {error}. Mend it, or {_SKIP}") from None
                    text, labels = "", None
                except TextclfError as error:
                    raise TextclfError(f"{self.where}: {error}") from None
                if text and labels is not None:
                    yield text, labels
                elif source.skip_incomplete:
                    incomplete.append(self._number)
                elif text or labels:
                    raise self._incomplete(text, is_hidden=bool(table.classes))
        if incomplete:
            name, first = Path(self._place).name, incomplete[0]
            warn_once(
                f"Incomplete rows left out of {name}: {len(incomplete):,}. "
                f"The first is {self._unit} {first}."
            )
        if count == len(incomplete):
            raise TextclfError(f"{self._place} has no rows of data")

    def _flagged(self, cells: Sequence[Any]) -> tuple[str, ...] | None:
        """Returns the labels of a row with a column, or a nested field, of 0 and 1 for each."""
        source = self._source
        pairs = zip(source.label, cells, strict=True) if cells[1:] else cells[0].items()
        labels = labels_turned_on(pairs)
        if labels[1:] and not source.label_separator:
            raise TextclfError("it has several labels; make the task with --multilabel")
        return labels if labels or source.label_separator else None

    def _hashable(self, label: Any) -> Any:
        if isinstance(label, list) and not self._source.label_separator:
            raise TextclfError("the label is a list; make the task with --multilabel")
        parts = label if isinstance(label, list) else [label]
        if any(isinstance(each, list | dict | bytes) for each in parts):
            raise TextclfError("each label must be a plain value")
        return tuple(label) if isinstance(label, list) else label

    def _labels(self, classes: Sequence[str], cell: Any) -> tuple[str, ...] | None:
        """Returns the labels in a cell, or None if its label is missing."""
        if classes:
            numbers = cell if isinstance(cell, tuple) else (cell,)
            if _HIDDEN in numbers:
                return None
            # A task may list the numbers as its labels.
            if self._declared is None or any(name in self._declared for name in classes):
                names = dict(enumerate(classes))
                cell = tuple(names.get(number, number) for number in numbers)
        labels = labels_in(self._source.label_separator, cell)
        flags = set(map(without_zero_decimals, labels))
        if len(labels) > len(flags) and flags <= {"0", "1", "True", "False"}:
            raise TextclfError("list the labels that apply, or give each its own column of 0 and 1")
        return labels if labels or self._source.label_separator else None

    def _incomplete(self, text: str, is_hidden: bool) -> TextclfError:
        if text and is_hidden:
            return TextclfError(
                f"{self.where}: its label is hidden. Use a split that has labels, or {_SKIP}"
            )
        if text and self._source.label[1:]:
            return TextclfError(f"{self.where}: no label is on. Add --multilabel, or {_SKIP}")
        column = self._source.label[0] if text else self._source.text[0]
        return TextclfError(f"{self.where}: {column!r} is empty. Fill it in, or {_SKIP}")


def splits_in(source: TableSource) -> list[str]:
    """Returns the training file's parts: its sheets, its lists or its split column's values."""
    if not source.split_column:
        return parts_of(_query(source, source.train[0]))
    with _opened(source, source.train[0]) as table:
        names = {cell_text(values[len(source.text)]): None for _, values, _ in table.rows}
    return list({normalise_name(name): name for name in names}.values())


def column_names(source: TableSource) -> list[str]:
    with _opened(source, source.train[0]) as table:
        return table.names


def _query(source: TableSource, place: str) -> TableQuery:
    wanted = [*source.text, *filter(None, [source.split_column]), *source.label]
    if source.hub:
        return TableQuery(Path(source.hub), place, wanted, source, len(source.text))
    query = table_query(
        place, wanted, source, optional=len(source.text), blanks_short_rows=source.skip_incomplete
    )
    return query._replace(part="") if source.split_column else query


def _opened(source: TableSource, place: str) -> AbstractContextManager[Table]:
    query = _query(source, place)
    if not source.hub:
        return open_table(query)
    from textclf_tasks.corpora.tables.arrow import hub_table

    return nullcontext(hub_table(source, query))
