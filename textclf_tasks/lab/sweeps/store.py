"""What a folder already holds for one system: its records, and a baseline's finished folds."""

import io
import json
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any
from zipfile import BadZipFile

import numpy as np

from textclf_tasks.atomic_write import write_atomically
from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.records.format_1 import OldRecords
from textclf_tasks.lab.records.identity import folder_name, record_path, scores_stem
from textclf_tasks.lab.records.record import read_run_or_none
from textclf_tasks.lab.records.run import Run
from textclf_tasks.lab.sweeps.cell import Cell
from textclf_tasks.lab.systems.baselines.baseline import Baseline
from textclf_tasks.lab.systems.interface import Predictions, System, checkpoints_of
from textclf_tasks.spec.digest import digest

Arrays = dict[str, np.ndarray]
_COLUMN_PREFIX = "column."


class RecordStore:
    """One system's records in a folder of runs."""

    def __init__(self, output: Path, system: System, instruction: str | None = None) -> None:
        self._output, self._system, self._instruction = output, system, instruction
        self._model = system.identity  # as it was asked for, since files are found before it loads
        self.folder = output / folder_name(self._model)

    def path(self, cell: Cell) -> Path:
        return record_path(self._output, self._model, cell.planned)

    def has_file(self, cell: Cell) -> bool:
        """Whether there is a file for the cell, which `find` may yet find damaged."""
        return any(place.is_file() for place in self._paths(cell))

    def find(self, cell: Cell) -> Run | None:
        """Returns the cell's saved run, if it is sound and current."""
        runs = filter(None, map(read_run_or_none, self._paths(cell)))
        return next((r for r in runs if cell.has_signature_of(r) and cell.is_current(r)), None)

    def with_scores(self, cell: Cell) -> Run | None:
        """Returns a saved run whose scores are this cell's too, if there is one."""
        for place in self._paths(cell):
            paths = sorted(self.folder.glob(f"{scores_stem(place)}-*.parquet"))
            for run in filter(None, map(read_run_or_none, paths)):
                is_alike = run.signature.data == cell.planned.signature.data
                if is_alike and run.scores is not None and cell.is_current(run):
                    return run
        return None

    def _paths(self, cell: Cell) -> Iterator[Path]:
        yield self.path(cell)
        if self._model.dtype:  # A run that named no dtype may have loaded this one.
            place = record_path(self._output, replace(self._model, dtype=""), cell.planned)
            if (run := read_run_or_none(place)) and run.model.dtype == self._model.dtype:
                yield place
        yield from self._old_records.paths(cell.planned)

    @cached_property
    def _old_records(self) -> OldRecords:
        return OldRecords(self.folder, self._model, checkpoints_of(self._system), self._instruction)


def predict_by_fold(cell: Cell, baseline: Baseline, path: Path) -> Predictions:
    """Returns a baseline's predictions, saving each fold beside `path` so that it can resume."""
    # With the code's digest, so that mending a plug-in that failed mixes no old fold with new.
    code = digest(list(cell.code.values()))
    ids: list[str] = []
    parts = []
    costs: list[dict[str, Any]] = []  # by item
    for number, job in enumerate(cell.folds(baseline)):
        kept = _folds_folder(path) / f"{code}-{number}.npz"
        if not (part := _read_fold(kept)):
            part = _as_arrays(cell.predict(job))
            _write_fold(part, kept)
        costs += [json.loads(str(part.pop("details", "{}")))] * len(job.items)
        ids += (item.id for item in job.items)
        parts.append(part)
    if len({frozenset((key, each.shape[1:]) for key, each in p.items()) for p in parts}) > 1:
        raise TextclfError(f"{baseline.plugin} must give the same columns for every fold")
    row_of = {item: row for row, item in enumerate(ids)}
    order = [row_of[example.id] for example in cell.examples]
    whole = {key: np.concatenate([part[key] for part in parts])[order] for key in parts[0]}
    scores, answers = whole.pop("scores", None), whole.pop("answers", None)
    columns = {key.removeprefix(_COLUMN_PREFIX): each for key, each in whole.items()}
    return Predictions(scores, answers, columns, details=_overall(costs))


def _overall(costs: list[dict[str, Any]]) -> dict[str, Any]:
    """Returns the largest fold's size, and the mean time if all the folds ran on one device."""
    size, devices = max(c.get("parameters", 0) for c in costs), {c.get("device") for c in costs}
    details = {"parameters": size} if size else {}
    if len(devices) == 1 and (device := devices.pop()):
        details |= {
            "seconds_per_item": fmean(c["seconds_per_item"] for c in costs),
            "device": device,
        }
    return details


def delete_folds(path: Path) -> None:
    shutil.rmtree(_folds_folder(path), ignore_errors=True)


def _folds_folder(path: Path) -> Path:
    return path.with_name(f".{path.stem}")


def _as_arrays(predictions: Predictions) -> Arrays:
    arrays = {f"{_COLUMN_PREFIX}{name}": values for name, values in predictions.columns.items()}
    arrays |= {"scores": predictions.scores, "answers": predictions.answers}
    arrays["details"] = np.array(json.dumps(predictions.details))
    return {key: values for key, values in arrays.items() if values is not None}


def _read_fold(path: Path) -> Arrays | None:
    try:
        with np.load(path, allow_pickle=False) as stored:
            return dict(stored)
    except (OSError, ValueError, EOFError, BadZipFile):
        return None


def _write_fold(part: Arrays, path: Path) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, **part)  # type: ignore[arg-type]
    # An equal command that finishes first removes the folder.
    with suppress(OSError):
        write_atomically(path, buffer.getvalue())
