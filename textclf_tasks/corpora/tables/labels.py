"""The labels in a cell, and which spellings are one label."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import yaml

from textclf_tasks.corpora.tables.table import normalise_name
from textclf_tasks.errors import TextclfError

_WHOLE_NUMBER = re.compile(r"^(-?\d+)[.,](?!000$)0+$")
_EXPONENT = re.compile(r"-?\d(\.\d+)?[eE]\+0\d")
_ON, _OFF = ("1", "true", "yes", "x"), ("0", "false", "no", "")
_MISSING = ("None", "null", "nan")
_THOUSANDS = re.compile(r"(-?\d+)[.,]000")  # or three decimals
_LIST_ITEM = re.compile(
    r"""'([^']*)'|"([^"]*)"|([\d.]+(?= [\d.]+[ \]])|[^\s,'"\[\](){}][^,\])}]*)"""
)


def cell_text(value: Any) -> str:
    """Returns a value as text with single spaces, or "" for a missing value."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return " ".join(str(value).split())


def without_zero_decimals(label: str) -> str:
    """Turns a spreadsheet's 1.0, or NumPy's 1.0e+00, into the label 1."""
    if "+" in label and _EXPONENT.fullmatch(label) and float(label).is_integer():
        return str(int(float(label)))
    return _WHOLE_NUMBER.sub(r"\1", label)


def label_key(label: str) -> str:
    return normalise_name(without_zero_decimals(cell_text(label)))


def as_flags(cell: Any) -> dict[Any, Any] | None:
    """Returns the nested field that a cell spells, as pandas writes one to CSV, or None."""
    if isinstance(cell, str) and cell.startswith("{") and ":" in cell:
        with suppress(yaml.YAMLError, RecursionError, AttributeError):
            flags = yaml.load(cell, yaml.BaseLoader)  # It reads Python's spelling, and JSON's.
            if all(isinstance(value, str) and value for value in flags.values()):
                return {label: "" if flag in _MISSING else flag for label, flag in flags.items()}
    return None


def labels_turned_on(flags: Iterable[tuple[Any, Any]]) -> tuple[str, ...]:
    """Returns the labels whose value is 1, of pairs of a label and its value."""
    labels = []
    for label, value in flags:
        flag = without_zero_decimals(cell_text(value)).casefold()
        if flag not in (*_ON, *_OFF):
            raise TextclfError(f"the label {label!r} is {flag[:40]!r}, and must be 0 or 1")
        if flag in _ON:
            labels.append(cell_text(label))
    return tuple(labels)


def labels_in(separators: str, cell: Any) -> tuple[str, ...]:
    """Returns the labels of one cell, as typed. With no separators there is one at most."""
    parts = cell
    if not isinstance(cell, tuple):
        text = cell_text(cell)
        # pandas writes a column of lists as ['a', 'b'] or [1 2].
        if separators and text[:1] + text[-1:] in ("[]", "()", "{}"):
            parts = map("".join, _LIST_ITEM.findall(text))
        else:
            parts = re.split("|".join(map(re.escape, separators)) or "(?!)", text)
    return tuple(filter(None, map(cell_text, parts)))


class Classes:
    """Finds the class of a label. Of equal spellings the exact one wins, and then the last."""

    def __init__(self, spellings: Iterable[tuple[str, str]]) -> None:
        self._exact = dict(spellings)
        self._loose = {label_key(label): name for label, name in self._exact.items()}
        self._seen: dict[tuple[str, bool], str] = {}

    def __contains__(self, label: object) -> bool:
        return label_key(str(label)) in self._loose

    def of(self, label: str) -> str | None:
        name = self._exact.get(label) or self._exact.get(without_zero_decimals(label))
        name = name or self._loose.get(label_key(label))
        thousands = None if name else _THOUSANDS.fullmatch(label)
        if name := self._loose.get(thousands[1]) if thousands else name:
            self._seen[name, bool(thousands)] = label
            if other := self._seen.get((name, not thousands)):
                raise TextclfError(
                    f"the labels {other!r} and {label!r} would be one class; list both under "
                    "`labels`, or spell them alike"
                )
        return name
