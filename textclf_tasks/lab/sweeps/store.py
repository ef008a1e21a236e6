"""What a folder already holds for one system: its records, and a baseline's finished folds."""

import io
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from textclf_tasks.atomic_write import write_atomically
from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.records.format_1 import OldRecords
from textclf_tasks.lab.records.identity import folder_name, record_path, scores_stem
from textclf_tasks.lab.records.record import saved
from textclf_tasks.lab.records.run import Run
from textclf_tasks.lab.sweeps.cell import Cell
from textclf_tasks.lab.systems.baselines.baseline import Baseline
from textclf_tasks.lab.systems.interface import Predictions, System, checkpoints_of
from textclf_tasks.spec.digest import digest


class RecordStore:
    """One system's records in a folder of runs."""

    def __init__(self, output: Path, system: System, instruction: str | None = None) -> None:
        self._output, self._system, self._instruction = output, system, instruction
        self._model = system.identity  # as it was asked for, since files are found before it loads
        self.folder = output / folder_name(self._model)

    def path(self, cell: Cell) -> Path:
        return record_path(self._output, self._model, cell.planned)

    def holds(self, cell: Cell) -> bool:
        """Whether there is a file for the cell, which `find` may yet find damaged."""
        return any(place.is_file() for place in self._places(cell))

    def find(self, cell: Cell) -> Run | None:
        runs = filter(None, map(saved, self._places(cell)))
        return next(
            (run for run in runs if cell.is_signed_by(run.description) and cell.is_current(run)),
            None,
        )

    def with_scores(self, cell: Cell) -> Run | None:
        """A run whose scores are this cell's too."""
        for place in self._places(cell):
            paths = sorted(self.folder.glob(f"{scores_stem(place)}-*.parquet"))
            for run in filter(None, map(saved, paths)):
                is_alike = run.signature.data == cell.planned.signature.data
                if is_alike and run.scores is not None and cell.is_current(run):
                    return run
        return None

    def _places(self, cell: Cell) -> Iterator[Path]:
        yield self.path(cell)
        yield from self._old_records.paths(cell.planned)

    @cached_property
    def _old_records(self) -> OldRecords:
        return OldRecords(self.folder, self._model, checkpoints_of(self._system), self._instruction)


Arrays = dict[str, np.ndarray]
_EXTRA = "column."


def predict_by_fold(cell: Cell, baseline: Baseline, path: Path) -> Predictions:
    """Returns a baseline's predictions. `path` is that of the record, beside which folds wait."""
    # With the code's digest, so that mending a plug-in that failed mixes no old fold with new.
    code = digest(list(cell.code.values()))
    ids: list[str] = []
    parts = []
    for number, job in enumerate(cell.folds(baseline)):
        kept = _folds_folder(path) / f"{code}-{number}.npz"
        if not (part := _read_fold(kept)):
            part = _as_arrays(cell.predict(job))
            _keep_fold(part, kept)
        ids += (item.id for item in job.items)
        parts.append(part)
    if len({frozenset((key, each.shape[1:]) for key, each in p.items()) for p in parts}) > 1:
        raise TextclfError(f"{baseline.plugin} must give the same columns for every fold")
    row_of = {item: row for row, item in enumerate(ids)}
    order = [row_of[example.id] for example in cell.examples]
    whole = {key: np.concatenate([part[key] for part in parts])[order] for key in parts[0]}
    scores, answers = whole.pop("scores", None), whole.pop("answers", None)
    return Predictions(scores, answers, {key.removeprefix(_EXTRA): whole[key] for key in whole})


def forget_folds(path: Path) -> None:
    shutil.rmtree(_folds_folder(path), ignore_errors=True)


def _folds_folder(path: Path) -> Path:
    return path.with_name(f".{path.stem}")


def _as_arrays(predictions: Predictions) -> Arrays:
    arrays = {f"{_EXTRA}{name}": values for name, values in predictions.columns.items()}
    arrays |= {"scores": predictions.scores, "answers": predictions.answers}
    return {key: values for key, values in arrays.items() if values is not None}


def _read_fold(path: Path) -> Arrays | None:
    try:
        with np.load(path, allow_pickle=False) as stored:
            return dict(stored)
    except (OSError, ValueError, EOFError, BadZipFile):
        return None


def _keep_fold(part: Arrays, path: Path) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, **part)  # type: ignore[arg-type]
    # An equal command that finishes first removes the folder.
    with suppress(OSError):
        write_atomically(path, buffer.getvalue())
