"""fastText's lines, in which any word that starts with __label__ is a label."""

import re
from collections.abc import Iterator
from typing import TextIO

from textclf_tasks.corpora.tables.table import Pick, Row, Table, TableQuery, picker

_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
_NAMES = ["text", "label"]


def is_fasttext(stream: TextIO, query: TableQuery) -> bool:
    first = next(filter(str.strip, stream), "")
    stream.seek(0)
    is_a_table = query.layout.no_header or query.layout.delimiter
    return not is_a_table and bool(_LABEL.search(first))


def read_fasttext(stream: TextIO, query: TableQuery) -> Table:
    return Table(_NAMES, _rows(stream, picker(_NAMES, query)))


def _rows(stream: TextIO, pick: Pick) -> Iterator[Row]:
    for number, line in enumerate(stream, 1):
        if line.strip():
            labels = _LABEL.findall(line)
            row = [_LABEL.sub("", line).strip(), labels if labels[1:] else "".join(labels)]
            yield number, pick(row), row
