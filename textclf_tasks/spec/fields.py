"""Typed access to the YAML files that people write.

Every scalar is read as text, so that labels such as `no`, `1.0` and `010` stay as typed.
"""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from textclf_tasks.errors import TextclfError, choose, refuse_table

MAX_YAML_BYTES = 1_000_000
MAX_YAML_DEPTH = 20
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class _TextLoader(yaml.BaseLoader):
    """Refuses what is too large, and a repeated key, of which PyYAML keeps the last in silence."""

    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self._depth = self._deepest = self._size = 0
        self._extents: dict[Any, tuple[int, int]] = {}  # each finished node's size and height

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            node = super().compose_node(parent, index)
            # A node that is not finished holds itself, and so has no end.
            self._grow(*self._extents.get(node, (0, MAX_YAML_DEPTH + 1)))
            return node
        size, deepest, self._deepest = self._size, self._deepest, 0
        self._grow(1 + len(getattr(self.peek_event(), "value", "")), 1)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        self._extents[node] = self._size - size, self._deepest - self._depth
        self._deepest = max(self._deepest, deepest)
        return node

    def _grow(self, size: int, height: int) -> None:
        self._size += size
        self._deepest = max(self._deepest, self._depth + height)
        if self._deepest > MAX_YAML_DEPTH:
            raise yaml.YAMLError(f"it is nested more than {MAX_YAML_DEPTH} levels deep")
        if self._size > MAX_YAML_BYTES:
            raise yaml.YAMLError(f"its aliases put it over the limit of {MAX_YAML_BYTES:,} bytes")

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str):
                if key.value in seen:
                    line = key.start_mark.line + 1
                    raise yaml.YAMLError(f"line {line} repeats the key {key.value!r}")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """Reads a file that holds one YAML mapping, with every scalar as text."""
    try:
        if path.stat().st_size > MAX_YAML_BYTES:
            raise TextclfError(f"{path} is over the limit of {MAX_YAML_BYTES:,} bytes")
        with path.open("rb") as stream:
            documents = [item for item in yaml.load_all(stream, _TextLoader) if item]
    except OSError as error:
        raise TextclfError(f"cannot read {path}: {error.strerror}") from error
    except yaml.reader.ReaderError as error:
        raise TextclfError(
            f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8"
        ) from error
    except yaml.YAMLError as error:
        raise TextclfError(f"{path} is not valid YAML: {error}") from error
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise TextclfError(f"{path} must hold one block of `key: value` lines")
    return documents[0]


def as_integer(name: str, value: object, minimum: int = 0) -> int:
    try:
        number = int(str(value))
    except ValueError:
        number = minimum - 1
    if number < minimum:
        raise TextclfError(f"{name} must be a whole number, {minimum} or more, not {value!r}")
    return number


def as_flag(name: str, value: object) -> bool:
    return _TRUTH[choose("value", value, _TRUTH, f"for {name}")]


class Fields:
    """One block of a YAML file, whose keys must come from a known set."""

    def __init__(self, block: object, keys: Iterable[str], where: str) -> None:
        if not isinstance(block, Mapping):
            raise TextclfError(f"{where} must be a block of `key: value` lines")
        known = list(keys)
        self.where = where
        self.values: dict[str, Any] = {}
        for key, value in block.items():
            name = choose("key", str(key).replace("-", "_"), known, f"in {where}")
            if name in self.values:
                raise TextclfError(f"{where} gives {name!r} twice")
            for each in value if isinstance(value, list) else [value]:
                refuse_table(each, f"{name!r} in {where}")
            self.values[name] = value

    def __contains__(self, key: str) -> bool:
        return self.values.get(key) not in (None, "")

    def get(self, key: str, default: Any = None) -> Any:
        """Returns the value of `key`, which is required unless there is a default."""
        if key in self:
            return self.values[key]
        if default is None:
            raise TextclfError(f"{self.where} needs a value for {key!r}")
        return default

    def text(self, key: str, default: str | None = None) -> str:
        value = self.get(key, default)
        if not isinstance(value, str):
            raise TextclfError(f"{key!r} in {self.where} must be text; put it in quotes")
        return value

    def texts(self, key: str, default: list[str] | None = None) -> list[str]:
        """Returns a list of text values. One value alone is a list of one."""
        value = self.get(key, default)
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in values):
            raise TextclfError(f"{key!r} in {self.where} must be a list of plain values")
        return values

    def block(self, key: str, default: dict[str, Any] | None = None) -> dict[str, Any]:
        value = self.get(key, default)
        if not isinstance(value, Mapping):
            raise TextclfError(f"{key!r} in {self.where} must be a block of `key: value` lines")
        return dict(value)

    def integer(self, key: str, default: int | None = None, minimum: int = 0) -> int:
        return as_integer(f"{key!r} in {self.where}", self.get(key, default), minimum)

    def flag(self, key: str, default: bool = False) -> bool:
        return as_flag(f"{key!r} in {self.where}", self.get(key, default))


def listed(value: Any) -> tuple[str, ...]:
    """Returns the distinct values of a list, or of a text that separates them by commas."""
    parts = value if isinstance(value, list | tuple | range) else str(value).split(",")
    if any(isinstance(part, list | dict) for part in parts):
        raise TextclfError("a list of values must not hold further lists or blocks")
    values = tuple(dict.fromkeys(filter(None, (str(part).strip() for part in parts))))
    if not values:
        raise TextclfError(f"expected at least one value, not {value!r}")
    return values


def counted(name: str, value: Any, first: int) -> tuple[int, ...]:
    """Returns the numbers in a list or, given one number, that many counted from `first`."""
    if isinstance(value, list | tuple | range) or "," in str(value):
        return tuple(as_integer(name, each) for each in listed(value))
    count = as_integer(name, value, minimum=1)
    if count > 1000:
        raise TextclfError(
            f"{name}: {count} is a count, and over the limit of 1,000; "
            f"for that one value, write '{count},'"
        )
    return tuple(range(first, first + count))


def as_amount(name: str, given: object) -> float:
    """Parses an amount of money, with or without a currency sign."""
    try:
        amount = float(str(given).strip().lstrip("$€£"))
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise TextclfError(f"{name} must be a number, 0 or more, such as 2.50; not {given!r}")
    return amount
