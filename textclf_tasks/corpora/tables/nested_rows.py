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
    folded,
    positions,
)

_LEVELS_OFFERED = 3


def fields_of(record: Any, levels: int = 1, above: str = "") -> Iterator[tuple[str, Any]]:
    """Each value by its dotted path. The members of a list count from 1."""
    for key, value in record.items() if isinstance(record, dict) else enumerate(record, 1):
        yield f"{above}{key}", value
        if levels > 1 and isinstance(value, dict | list):
            yield from fields_of(value, levels - 1, f"{above}{key}.")


def levels_for(query: TableQuery) -> int:
    return 1 + max(name.count(".") for name in query.wanted)


def record_table(
    records: Iterator[tuple[int, Any]], query: TableQuery, unit: str, **known: Any
) -> Table:
    fold, levels = lru_cache(maxsize=2048)(folded), levels_for(query)
    keys = list(map(folded, query.wanted))
    required = set(keys[query.optional :])
    head = list(islice(records, HEADER_WITHIN))
    offered = (fields_of(record, max(levels, _LEVELS_OFFERED)) for _, record in head)
    if head:
        positions(
            list({fold(key): key for key, _ in chain(*offered)}.values()), query.wanted, query.path
        )

    def rows() -> Iterator[Row]:
        for number, record in chain(head, records):
            is_flat = levels == 1 and isinstance(record, dict)
            pairs = record.items() if is_flat else list(fields_of(record, levels))
            values = {fold(key): value for key, value in pairs}
            if len(values) < len(pairs) or not values.keys() >= required:
                needed = [n for n in query.wanted if fold(n) in values or fold(n) in required]
                positions([key for key, _ in pairs], needed, f"{query.path}, {unit} {number}")
            yield number, tuple(map(values.get, keys)), record

    names = [key for _, record in head[:1] for key, _ in fields_of(record)]
    return Table(names, rows(), unit, **known)
