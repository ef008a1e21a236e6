"""Reads JSON: a row on each line, a list of rows, or an object that holds such lists."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, TextIO

from textclf_tasks.corpora.tables.nested_rows import nested_table
from textclf_tasks.corpora.tables.table import ExactNumber, Table, TableQuery, normalise_name
from textclf_tasks.errors import TextclfError, choose

MAX_DEPTH = 100  # of a file that is written out again

_AS_TYPED = json.JSONDecoder(parse_int=str, parse_float=str)  # so that 1.10 is not the label 1.1
_AS_WRITTEN = json.JSONDecoder(parse_float=ExactNumber.of)


def read_json(stream: TextIO, query: TableQuery) -> Table:
    if _is_json_lines(stream):
        lines = ((number, line) for number, line in enumerate(stream, 1) if line.strip())
        rows = ((number, _decoded(line, query, number)) for number, line in lines)
        return _table(rows, query, "line")
    document = _from_pandas(_document(stream, query), query)
    lists = _lists_in(document, query)
    if len(lists) > 1 and not query.part:
        raise TextclfError(
            f"{query.path} holds the lists {', '.join(lists)}; name one, "
            f"as in {query.path}#{next(iter(lists))}"
        )
    if lists or query.part:
        document = lists[choose("part", query.part or next(iter(lists)), lists, f"of {query.path}")]
    listed = document if isinstance(document, list) else [document]
    return _table(enumerate(listed, 1), query, "row")


def parts_of_json(stream: TextIO, query: TableQuery) -> list[str]:
    if _is_json_lines(stream):
        return []
    return list(_lists_in(_from_pandas(_document(stream, query), query), query))


def _document(stream: TextIO, query: TableQuery) -> Any:
    return _decoded(stream.read().rstrip() or "[]", query)


def _from_pandas(document: Any, query: TableQuery) -> Any:
    """Returns the rows of a table that is stored by column or by index, or else the document."""
    if not isinstance(document, dict) or not document:
        return document
    first = normalise_name(query.wanted[0])
    kinds = set(map(type, document.values()))
    if kinds == {list} and {"columns", "data"} <= document.keys():
        frame: dict[str, Any] = {key: document.get(key) for key in ("data", "columns", "index")}
    elif kinds in ({dict}, {list}) and first in map(normalise_name, document):
        frame = {"data": document}
    elif kinds == {dict} and first in map(normalise_name, next(iter(document.values()))):
        frame = {"data": list(document.values()), "index": list(document)}
    else:
        return document
    import pandas as pd

    try:
        table = pd.DataFrame(**frame, dtype=object)
    except (ValueError, TypeError) as error:
        raise TextclfError(f"the columns of {query.path} make no table: {error}") from error
    if query.whole and list(map(str, table.index)) != list(map(str, range(len(table)))):
        table = table.reset_index()  # It may be the user's only key to the rows.
    return table.where(table.notna(), None).to_dict("records")


def _is_json_lines(stream: TextIO) -> bool:
    """Whether the first line is a whole JSON value, and more lines follow."""
    first = list(islice(filter(str.strip, stream), 2))
    stream.seek(0)
    try:
        return len(first) == 2 and json.loads(first[0]) is not None
    except (ValueError, RecursionError):
        return False


def _lists_in(document: Any, query: TableQuery) -> dict[str, Any]:
    """Returns the document's lists of rows by key, unless it is itself one row."""
    tops = {normalise_name(name.partition(".")[0]) for name in query.wanted}
    if not isinstance(document, dict) or tops & set(map(normalise_name, document)):
        return {}
    return {
        key: value
        for key, value in document.items()
        if value and isinstance(value, list) and isinstance(value[0], dict | list)
    }


def _decoded(text: str, query: TableQuery, line: int = 0) -> Any:
    try:
        value = (_AS_WRITTEN if query.whole else _AS_TYPED).decode(text)
    except (ValueError, RecursionError) as error:
        raise TextclfError(
            f"{query.path}, line {line or getattr(error, 'lineno', 1)}: "
            f"{getattr(error, 'msg', error)}. Write a JSON list of records, or one on each line"
        ) from error
    if query.whole and text.count("[") + text.count("{") > MAX_DEPTH and _is_too_deep(value):
        place = f"{query.path}, line {line}" if line else query.path
        raise TextclfError(f"{place} is over the limit of {MAX_DEPTH} levels of nesting")
    return value


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = [
            e.values() if isinstance(e, dict) else e for e in level if type(e) in (dict, list)
        ]
        level = list(chain.from_iterable(nested))
    return bool(nested)


def _table(rows: Iterator[tuple[int, Any]], query: TableQuery, unit: str) -> Table:
    def checked() -> Iterator[tuple[int, Any]]:
        for number, row in rows:
            if not isinstance(row, dict | list):
                raise TextclfError(f"{query.path}, {unit} {number}: it is not an object or a list")
            yield number, row

    return nested_table(checked(), query, unit)
