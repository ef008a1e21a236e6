"""The run record: one Parquet file, with a versioned header and a row per item."""

import io
import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timezone
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from textclf_tasks.atomic_write import write_atomically
from textclf_tasks.errors import TextclfError
from textclf_tasks.runs.identity import Model
from textclf_tasks.scoring.decisions import Decision
from textclf_tasks.scoring.metrics import Estimate, measure
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.signature import Description, Signature

RECORD_FORMAT = 1
_HEADER_KEY = b"PANDAS_ATTRS"  # pandas hands what is stored here back as `DataFrame.attrs`
_PACKAGES = ("textclf-tasks", "lm_eval", "transformers", "torch", "numpy", "scikit-learn")
_COLUMNS = {"gold": np.int16, "pred": np.int16, "scores": np.float32, "prior": np.float32}
# What reading a damaged or foreign file can raise.
DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


@cache
def package_versions() -> dict[str, str]:
    found = (next(iter(metadata.distributions(name=name)), None) for name in _PACKAGES)
    return {name: each.version for name, each in zip(_PACKAGES, found, strict=True) if each}


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="microseconds")


@dataclass(frozen=True, eq=False)
class Run:
    description: Description
    model: Model
    ids: Sequence[str]
    gold: np.ndarray
    pred: np.ndarray
    scores: np.ndarray | None = None
    prior: np.ndarray | None = None
    share_cut: float | None = None  # of the prompts; None where it is not known
    created: str = field(default_factory=now)
    packages: Mapping[str, str] = field(default_factory=package_versions)
    # All that an lm-eval result without samples has: the value and error of each metric.
    reported: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    path: Path | None = None

    @property
    def signature(self) -> Signature:
        return self.description.signature

    @property
    def has_items(self) -> bool:
        return len(self.ids) > 0

    def estimate(self, metric: str) -> Estimate:
        return measure(metric, self.gold, self.pred, self.description.labels)

    def value_and_error(self, metric: str) -> tuple[float, float]:
        if not self.has_items:
            return self.reported[metric]
        estimate = self.estimate(metric)
        return estimate.value, estimate.stderr

    @cached_property
    def headline(self) -> tuple[float, float]:
        return self.value_and_error(self.description.metric)

    def decided_as(self, description: Description) -> "Run":
        """The run that another decision makes of the same scores."""
        assert self.scores is not None
        pred = Decision.of(description).predict(self.scores)
        return replace(self, description=description, pred=pred, prior=None, created=now())


def run_from_outcomes(
    description: Description, model: Model, outcomes: Sequence[Mapping[str, Any]], **details: Any
) -> Run:
    """A run from what our task logs for each item, in the items' order."""
    columns: dict[str, Any] = {
        name: np.array([outcome[name] for outcome in outcomes], dtype=dtype)
        for name, dtype in _COLUMNS.items()
        if outcomes[0].get(name) is not None
    }
    if "pred" not in columns:
        columns["pred"] = Decision.of(description).predict(columns["scores"])
    ids = [sys.intern(outcome["id"]) for outcome in outcomes]
    return _validated(Run(description, model, ids, **columns, **details))


def write_run(run: Run, path: Path) -> None:
    columns = {"id": pa.array(run.ids)}
    for name, dtype in _COLUMNS.items():
        if (values := getattr(run, name)) is not None:
            columns[name] = pa.array(values.astype(dtype).ravel())
            if values.ndim == 2:
                offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
                columns[name] = pa.ListArray.from_arrays(offsets, columns[name])
    header = {
        "format": RECORD_FORMAT,
        "signature": str(run.signature),
        "description": run.description.to_json(),
        "model": asdict(run.model),
        "share_cut": run.share_cut,
        "created": run.created,
        "packages": dict(run.packages),
    }
    table = pa.table(columns, metadata={_HEADER_KEY: json.dumps({"textclf": header})})
    buffer = io.BytesIO()
    pq.write_table(
        table, buffer, compression="zstd", use_dictionary=False, write_page_checksum=True
    )
    write_atomically(path, buffer.getvalue())


def read_run(path: str | Path) -> Run:
    """The record in a file. A damaged, foreign or newer one raises `TextclfError`."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            header = json.loads((file.schema_arrow.metadata or {}).get(_HEADER_KEY, "{}"))
            if "textclf" not in header:
                raise ValueError("it has no textclf header")
            header = header["textclf"]
            if header["format"] > RECORD_FORMAT:
                raise ValueError("a newer textclf-tasks wrote it; upgrade to read it")
            table = file.read(use_threads=False)
        columns: dict[str, Any] = {
            name: _as_array(table[name]) for name in _COLUMNS if name in table.column_names
        }
        run = Run(
            Description.from_json(header["description"]),
            Model(**header["model"]),
            list(map(sys.intern, table["id"].to_pylist())),
            **columns,
            **{key: header[key] for key in ("share_cut", "created", "packages")},
            path=Path(path),
        )
        return _validated(run)
    except (*DAMAGE, pa.ArrowException) as error:
        raise TextclfError(f"{path} is not a readable run record: {error}") from error


def saved(path: Path) -> Run | None:
    """The record at `path`, unless it is missing or damaged."""
    try:
        return read_run(path) if path.is_file() else None
    except TextclfError:
        return None


def _as_array(column: pa.ChunkedArray) -> np.ndarray:
    values = column.combine_chunks()
    if pa.types.is_list(values.type):
        return values.flatten().to_numpy().reshape(len(values), -1)
    return values.to_numpy()


def _validated(run: Run) -> Run:
    signature, labels = run.signature, run.description.labels
    if digest(list(run.ids)) != signature.items:
        raise ValueError(f"its {len(run.ids):,} items are not the {signature.n:,} that it signs")
    matrix = (signature.n, len(labels))
    shape, top = (matrix, 1) if labels.multilabel else (matrix[:1], len(labels) - 1)
    for name, values, lowest in (("gold", run.gold, 0), ("pred", run.pred, -1)):
        if values.shape != shape or values.min() < lowest or values.max() > top:
            raise ValueError(f"its {name} column does not fit its classes")
    if run.scores is not None and (run.scores.shape != matrix or np.isnan(run.scores).any()):
        raise ValueError("its scores do not fit its classes")
    if run.description.metric not in labels.metrics:
        raise ValueError(f"its metric {run.description.metric!r} does not fit its classes")
    return run
