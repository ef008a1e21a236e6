"""Runs a baseline fold by fold. Finished folds survive an interruption."""

import io
import shutil
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from textclf_tasks.atomic_write import write_atomically
from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.sweeps.cell import Cell
from textclf_tasks.lab.systems.baselines.baseline import Baseline
from textclf_tasks.lab.systems.interface import Predictions
from textclf_tasks.spec.digest import digest

Arrays = dict[str, np.ndarray]
_EXTRA = "column."


def predict_by_fold(cell: Cell, baseline: Baseline, path: Path) -> Predictions:
    """Returns a baseline's predictions. `path` is that of the record, beside which folds wait."""
    # With the code's digest, so that mending a plug-in that failed mixes no old fold with new.
    code = digest(list(cell.code.values()))
    ids: list[str] = []
    parts = []
    for number, job in enumerate(cell.folds(baseline)):
        kept = _folder(path) / f"{code}-{number}.npz"
        if not (part := _read(kept)):
            part = _as_arrays(cell.predict(job))
            _keep(part, kept)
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
    shutil.rmtree(_folder(path), ignore_errors=True)


def _folder(path: Path) -> Path:
    return path.with_name(f".{path.stem}")


def _as_arrays(predictions: Predictions) -> Arrays:
    arrays = {f"{_EXTRA}{name}": values for name, values in predictions.columns.items()}
    arrays |= {"scores": predictions.scores, "answers": predictions.answers}
    return {key: values for key, values in arrays.items() if values is not None}


def _read(path: Path) -> Arrays | None:
    try:
        with np.load(path, allow_pickle=False) as stored:
            return dict(stored)
    except (OSError, ValueError, EOFError, BadZipFile):
        return None


def _keep(part: Arrays, path: Path) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, **part)  # type: ignore[arg-type]
    # An equal command that finishes first removes the folder.
    with suppress(OSError):
        write_atomically(path, buffer.getvalue())
