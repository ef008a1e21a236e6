"""The run record: one Parquet file, with a versioned header and a row per item."""

import io
import json
import sys
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from textclf_tasks.atomic_write import write_atomically
from textclf_tasks.errors import TextclfError, refuse_table
from textclf_tasks.lab.records import format_1
from textclf_tasks.lab.records.identity import Model, backend_name
from textclf_tasks.lab.records.run import COLUMNS, Run, validated
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.signature import Description

RECORD_FORMAT = 2
_IDS = pa.schema({"id": pa.string()})
_HEADER_KEY = b"PANDAS_ATTRS"  # pandas hands what is stored here back as `DataFrame.attrs`
# What reading a damaged or foreign file can raise.
DAMAGE = (
    *(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError),
    pa.ArrowException,
)


def write_run(run: Run, path: Path) -> None:
    """Writes the run's record atomically."""
    columns = {"id": pa.array(run.ids)}
    for name, dtype in COLUMNS.items():
        if (values := getattr(run, name)) is not None:
            columns[name] = _as_column(values.astype(dtype))
    columns |= {name: _as_column(values) for name, values in run.columns.items()}
    header = {
        "format": RECORD_FORMAT,
        "signature": str(run.signature),
        "description": run.description.to_json(),
        "model": asdict(run.model),
        "share_cut": run.share_cut,
        "created": run.created,
        "packages": dict(run.packages),
        "columns": list(columns),
        "details": dict(run.details),
    }
    header["checksum"] = digest(json.loads(json.dumps(header)))
    table = pa.table(columns, metadata={_HEADER_KEY: json.dumps({"textclf": header})})
    buffer = io.BytesIO()
    pq.write_table(
        table, buffer, compression="zstd", use_dictionary=False, write_page_checksum=True
    )
    write_atomically(path, buffer.getvalue())


def read_run(path: str | Path) -> Run:
    """Reads the record in a file. A damaged, foreign or newer one raises `TextclfError`."""
    refuse_table(path, "read_run")
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            header = _header(file)
            table = file.read(use_threads=False)
        if table.column_names != header.get("columns", table.column_names):
            raise ValueError("its columns are not those that its header lists")
        columns = {name: _as_array(table[name]) for name in table.column_names if name != "id"}
        fields: dict[str, Any] = {name: columns.pop(name) for name in COLUMNS if name in columns}
        fields |= {key: header[key] for key in ("share_cut", "created", "packages")}
        ids = pa.record_batch([table["id"].combine_chunks()], schema=_IDS)
        run = Run(
            Description.from_json(header["description"]),
            Model(**header["model"] | {"backend": backend_name(header["model"]["backend"])}),
            list(_ids(ids.serialize().to_pybytes())),
            **fields,
            path=Path(path),
            columns=columns,
            details=dict(header.get("details", {})),
        )
        if str(run.signature) != header["signature"]:
            raise ValueError("its header is damaged")
        return validated(format_1.upgraded_record(run) if header["format"] == 1 else run)
    except DAMAGE as error:
        raise TextclfError(f"{path} is not a readable run record: {why_damaged(error)}") from error


@lru_cache(maxsize=16)
def _ids(serialized: bytes) -> list[str]:
    """Makes the strings once, since most records have the same items as others."""
    return list(map(sys.intern, pa.ipc.read_record_batch(serialized, _IDS)["id"].to_pylist()))


def why_damaged(error: Exception) -> str:
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error)


def read_run_or_none(path: Path) -> Run | None:
    """Returns the record at `path`, or None if it is missing or damaged."""
    try:
        return read_run(path) if path.is_file() else None
    except TextclfError:
        return None


def _header(file: pq.ParquetFile) -> dict[str, Any]:
    # Parquet keeps two copies, and other programs read the one that Arrow does not.
    copies = {(each.metadata or {}).get(_HEADER_KEY) for each in (file.schema_arrow, file.metadata)}
    if len(copies) > 1:
        raise ValueError("its header is damaged")
    header = json.loads(copies.pop() or "{}").get("textclf")
    if header is None:
        raise ValueError("it has no textclf header")
    if header["format"] > RECORD_FORMAT:
        raise ValueError("a newer textclf-tasks wrote it; upgrade to read it")
    checksum = header.pop("checksum", None)
    if (checksum or header["format"] != 1) and checksum != digest(header):
        raise ValueError("its header is damaged")
    return header


def _as_column(values: np.ndarray) -> pa.Array:
    flat = pa.array(values.ravel())
    if values.ndim == 1:
        return flat
    offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return pa.ListArray.from_arrays(offsets, flat)


def _as_array(column: pa.ChunkedArray) -> np.ndarray:
    values = column.combine_chunks()
    if pa.types.is_list(values.type):
        return values.flatten().to_numpy(zero_copy_only=False).reshape(len(values), -1)
    return values.to_numpy(zero_copy_only=False)
