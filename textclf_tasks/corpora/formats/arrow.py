"""Parquet files and Hugging Face datasets, which may name their classes."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from textclf_tasks.corpora.formats.records import record_table
from textclf_tasks.corpora.formats.table import Ask, Table, folded, positions
from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.table_source import TableSource

MAX_ROWS = 2_000_000
_ROWS_AT_ONCE = 10_000


def check_row_count(count: int, place: object) -> None:
    if count > MAX_ROWS:
        raise TextclfError(f"{place} is over the limit of {MAX_ROWS:,} rows; use a sample")


@contextmanager
def parquet_table(ask: Ask) -> Iterator[Table]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(ask.path) as file:
            if not ask.whole:
                check_row_count(file.metadata.num_rows, ask.path)
            columns = _columns(file.schema_arrow, ask)
            yield _table(file.iter_batches(_ROWS_AT_ONCE, columns=columns), file.schema_arrow, ask)
    except pa.ArrowException as error:
        raise TextclfError(f"{ask.path} is not a readable Parquet file: {error}") from error


def hub_table(source: TableSource, ask: Ask) -> Table:
    import datasets

    try:
        if (Path(source.hub) / "dataset_dict.json").is_file():
            rows = datasets.load_from_disk(source.hub)[ask.part]
        else:
            revision = source.revision or None
            rows = datasets.load_dataset(
                source.hub, source.config or None, split=ask.part, revision=revision
            )
    except Exception as error:
        raise TextclfError(f"cannot load split {ask.part!r} of {source.hub}: {error!r}") from error
    check_row_count(len(rows), source.hub)
    schema = rows.features.arrow_schema
    rows = rows.select_columns(_columns(schema, ask))
    return _table(rows.with_format("arrow").iter(_ROWS_AT_ONCE), schema, ask)


def _columns(schema: Any, ask: Ask) -> list[str]:
    """Those to read: each wanted one, or the one that holds it."""
    known = set(map(folded, schema.names))
    tops = [name if folded(name) in known else name.partition(".")[0] for name in ask.wanted]
    found = (schema.names[index] for index in positions(schema.names, tops, ask.path))
    return schema.names if ask.whole else list(dict.fromkeys(found))


def _table(batches: Iterable[Any], schema: Any, ask: Ask) -> Table:
    records = enumerate((row for batch in batches for row in batch.to_pylist()), 1)
    table = record_table(records, ask, "row", classes=_classes(schema, ask), schema=schema)
    return table._replace(names=schema.names)


def _classes(schema: Any, ask: Ask) -> list[str]:
    """The names that `datasets` stored with the last wanted column."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        feature = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        by_name = {folded(name): each for name, each in feature.items()}
        feature = by_name[folded(ask.wanted[-1])]
        member = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        return list(map(str, member["names"]))
    return []
