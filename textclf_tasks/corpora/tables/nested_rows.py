"""Rows that name their own fields, which may be nested."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from textclf_tasks.corpora.tables.table import (
    HEADER_WITHIN,
    Row,
    Table,
    TableQuery,
    normalise_name,
    positions,
)

_LEVELS_OFFERED = 3


def _flatten(row: Any, levels: int = 1, above: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each value with its dotted path. The members of a list count from 1."""
    for key, value in row.items() if isinstance(row, dict) else enumerate(row, 1):
        yield f"{above}{key}", value
        if levels > 1 and isinstance(value, dict | list):
            yield from _flatten(value, levels - 1, f"{above}{key}.")


def nested_table(rows: Iterator[tuple[int, Any]], query: TableQuery, unit: str) -> Table:
    fold = lru_cache(maxsize=2048)(normalise_name)
    levels = 1 + max(name.count(".") for name in query.wanted)
    keys = list(map(normalise_name, query.wanted))
    required = set(keys[query.optional :])
    head = list(islice(rows, HEADER_WITHIN))
    offered = (_flatten(row, max(levels, _LEVELS_OFFERED)) for _, row in head)
    if head:
        distinct = {fold(key): key for key, _ in chain(*offered)}
        positions(list(distinct.values()), query.wanted, query.path)

    def picked() -> Iterator[Row]:
        for number, row in chain(head, rows):
            is_flat = levels == 1 and isinstance(row, dict)
            pairs = row.items() if is_flat else list(_flatten(row, levels))
            values = {fold(key): value for key, value in pairs}
            if len(values) < len(pairs) or not values.keys() >= required:
                needed = [n for n in query.wanted if fold(n) in values or fold(n) in required]
                positions([key for key, _ in pairs], needed, f"{query.path}, {unit} {number}")
            yield number, tuple(map(values.get, keys)), row

    names = [key for _, row in head[:1] for key, _ in _flatten(row)]
    return Table(names, picked(), unit)
