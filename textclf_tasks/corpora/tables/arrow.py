"""Parquet files and Hugging Face datasets, which may name their classes."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from textclf_tasks.corpora.tables.nested_rows import nested_table
from textclf_tasks.corpora.tables.table import (
    Table,
    TableQuery,
    check_row_count,
    normalise_name,
    positions,
)
from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.table_source import TableSource

_ROWS_AT_ONCE = 10_000


@contextmanager
def parquet_table(query: TableQuery) -> Iterator[Table]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(query.path) as file:
            if not query.whole:
                check_row_count(file.metadata.num_rows, query.path)
            batches = file.iter_batches(_ROWS_AT_ONCE, columns=_columns(file.schema_arrow, query))
            yield _table(batches, file.schema_arrow, query)
    except pa.ArrowException as error:
        raise TextclfError(f"{query.path} is not a readable Parquet file: {error}") from error


def hub_table(source: TableSource, query: TableQuery) -> Table:
    import datasets

    try:
        if (Path(source.hub) / "dataset_dict.json").is_file():
            rows = datasets.load_from_disk(source.hub)[query.part]
        else:
            config, revision = source.config or None, source.revision or None
            rows = datasets.load_dataset(source.hub, config, split=query.part, revision=revision)
    except Exception as error:
        raise TextclfError(
            f"cannot load split {query.part!r} of {source.hub}: {error!r}"
        ) from error
    check_row_count(len(rows), source.hub)
    schema = rows.features.arrow_schema
    rows = rows.select_columns(_columns(schema, query))
    return _table(rows.with_format("arrow").iter(_ROWS_AT_ONCE), schema, query)


def _columns(schema: Any, query: TableQuery) -> list[str]:
    """Returns the columns to read: each wanted one, or the one in which it is nested."""
    known = set(map(normalise_name, schema.names))
    tops = [
        name if normalise_name(name) in known else name.partition(".")[0] for name in query.wanted
    ]
    found = (schema.names[index] for index in positions(schema.names, tops, query.path))
    return schema.names if query.whole else list(dict.fromkeys(found))


def _table(batches: Iterable[Any], schema: Any, query: TableQuery) -> Table:
    rows = enumerate((row for batch in batches for row in batch.to_pylist()), 1)
    table = nested_table(rows, query, "row")
    return table._replace(names=schema.names, classes=_classes(schema, query), schema=schema)


def _classes(schema: Any, query: TableQuery) -> list[str]:
    """Returns the class names that `datasets` stored with the last wanted column."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        feature = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        by_name = {normalise_name(name): each for name, each in feature.items()}
        feature = by_name[normalise_name(query.wanted[-1])]
        member = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        return list(map(str, member["names"]))
    return []
