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
from textclf_tasks.lab.runs.identity import Model
from textclf_tasks.lab.runs.run import COLUMNS, Run, RunDetails, as_stored, validated
from textclf_tasks.lab.runs.upgrade import upgraded
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.signature import Description, Signature

RECORD_FORMAT = 3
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
            columns[name] = _as_column(
                as_stored(values) if name == "scores" else values.astype(dtype)
            )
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
        "details": run.details.to_json(),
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
        ids = pa.record_batch([table["id"].combine_chunks()], schema=_IDS)
        fields["ids"] = list(_ids(ids.serialize().to_pybytes()))
        return validated(Run(**fields_of(header), **fields, path=Path(path), columns=columns))
    except DAMAGE as error:
        raise TextclfError(f"{path} is not a readable run record: {why_damaged(error)}") from error


def read_header(path: Path) -> dict[str, Any]:
    """Returns the fields of a run that its record's header holds, without reading its items."""
    with pq.ParquetFile(path) as file:
        return fields_of(_header(file))


def fields_of(header: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields of a `Run` that a header of any format holds."""
    header = upgraded(header)
    plain = "share_cut", "created", "packages", "release", "is_outdated", "caveat"
    return {key: header[key] for key in plain if key in header} | {
        "description": Description.from_json(header["description"]),
        "model": Model(**header["model"]),
        "details": RunDetails.from_json(header["details"]),
    }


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
    is_altered = checksum != digest(header) and (checksum or header["format"] > 1)
    if is_altered or str(Signature.of(header["description"]["signature"])) != header["signature"]:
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
