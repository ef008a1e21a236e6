"""The one runner: it resumes, decides, joins the gold labels and writes, for every system."""

import os
import tempfile
import warnings
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from textclf_tasks.errors import LimitReached, ShotsDoNotFit, TextclfError, described, require_extra
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.records.identity import Model
from textclf_tasks.lab.records.record import read_run_or_none, write_run
from textclf_tasks.lab.records.run import Run, now, validated
from textclf_tasks.lab.sweeps.cell import Cell
from textclf_tasks.lab.sweeps.grid import Grid, build_grid
from textclf_tasks.lab.sweeps.store import RecordStore, delete_folds, predict_by_fold
from textclf_tasks.lab.sweeps.study import read_study
from textclf_tasks.lab.systems.baselines.baseline import Baseline
from textclf_tasks.lab.systems.interface import LabelledTexts, Predictions, release
from textclf_tasks.prompting.blocks import BLOCK_COLUMN, Blocks
from textclf_tasks.scoring.decisions import Decision
from textclf_tasks.spec.seams import CALIBRATIONS
from textclf_tasks.spec.signature import MODEL_FIELDS, Signature

SKIPPED = "skipped"
_STATUS_BY_ERROR: dict[type, str] = {ShotsDoNotFit: SKIPPED, LimitReached: "stopped"}


@dataclass(frozen=True)
class CellResult:
    cell: Cell
    path: Path
    # "kept", "ran", "derived" (from saved scores), "skipped" (its shots do not fit),
    # "stopped" (by a limit) or "failed"
    status: str
    error: str = ""
    warnings: tuple[str, ...] = ()


def sweep(
    study: str | Path | None = None, *, shard: str = "1/1", ray: str | None = None, **settings: Any
) -> list[CellResult]:
    """Runs a study: a YAML file, keyword arguments named as its keys, or both."""
    grid = build_grid(read_study(study, **settings)).shard(shard)
    for caution in grid.warnings_before_running():
        warnings.warn(caution, stacklevel=2)
    with closing(run_grid(grid, ray)) as running:
        results = list(running)
    for warning in dict.fromkeys(each for result in results for each in result.warnings):
        warnings.warn(warning, stacklevel=2)
    for error in dict.fromkeys(result.error for result in results if result.status == SKIPPED):
        warnings.warn(f"Skipped: {error}", stacklevel=2)
    return results


def run_grid(grid: Grid, ray: str | None = None) -> Generator[CellResult, None, None]:
    """Checks at once that the grid can run, and then runs cells as their results are read."""
    is_in_memory = any(config.is_in_memory for config in grid.configs.values())
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not is_in_memory:
        raise TextclfError("a sweep is one process; for several, use --ray, or --shard i/n in each")
    for folder in sorted({grid.cells[cell].folder for cell in grid.to_do()}):
        _check_writable(folder)
    if not ray:
        return run_cells(grid)
    require_extra("ray", "--ray", "ray")
    from textclf_tasks.lab.sweeps.cluster.driver import run_on_ray

    return run_on_ray(grid, ray)


def run_cells(grid: Grid) -> Generator[CellResult, None, None]:
    for store, cells in grouped(grid.cells, grid.cells.__getitem__).items():
        yield from (run_cell(cell, store) for cell in cells)
        release(cells[0].system)


def run_cell(cell: Cell, store: RecordStore) -> CellResult:
    """Runs a cell unless it has a record. An error is returned in the result, and not raised."""
    try:
        return _find_or_run(cell, store)
    except Exception as error:  # noqa: BLE001  Whatever a system raises, the rest go on.
        status = _STATUS_BY_ERROR.get(type(error), "failed")
        return CellResult(cell, store.path(cell), status, described(error))


def predict_and_save(cell: Cell, replacing: bool) -> Run:
    """Predicts and saves a cell that is free to run. Only `replacing` overwrites other results."""
    store = RecordStore(cell.output, cell.system)
    run = replace(_build_run(cell, cell.predict(cell.job())), path=store.path(cell))
    if (before := store.find(cell)) and not replacing:
        pairs = (before.pred, run.pred), (before.scores, run.scores)
        if not all(np.array_equal(*pair) for pair in pairs):  # type: ignore[arg-type]
            raise TextclfError(
                f"{before.path} holds other predictions for this run; replace them with --force, "
                "or give another --name or --seed"
            )
    write_run(run, store.path(cell))
    return run


def _check_writable(folder: Path) -> None:
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        # A system's own folder is made with its first record.
        with tempfile.TemporaryFile(dir=folder if folder.exists() else folder.parent):
            pass
    except OSError as error:
        raise TextclfError(
            f"cannot write records in {folder}: {error.strerror}; choose another --output"
        ) from error


def _find_or_run(cell: Cell, store: RecordStore) -> CellResult:
    path = store.path(cell)
    if run := store.find(cell):
        status, run = "kept", _update_record(run, cell, path)
    else:
        scored = None if isinstance(cell.system, Baseline) else store.with_scores(cell)
        status, predictions = _predict(cell, path, scored)
        run = _build_run(cell, predictions, scored)
        if (before := read_run_or_none(path)) and "prices" in before.details:
            run = replace(run, details={"prices": before.details["prices"], **run.details})
        write_run(run, path)
        delete_folds(path)
    edits = (
        f"The {plugin} was edited after some of these records were made, and they were "
        "kept. If it now does something else, raise its version and run this again."
        for plugin in cell.edited_since(run)
    )
    return CellResult(cell, run.path or path, status, warnings=tuple(edits))


def _predict(cell: Cell, path: Path, scored: Run | None) -> tuple[str, Predictions]:
    if isinstance(cell.system, Baseline):
        return "ran", predict_by_fold(cell, cell.system, path)
    if scored is None:
        cell.check_fit()
        return "ran", cell.predict(cell.job())
    details = {key: value for key, value in scored.details.items() if key not in ("renamed", "was")}
    saved = Predictions(scored.scores, None, scored.columns, details=details)
    if not CALIBRATIONS.get(cell.options.calibration).is_probed:
        return "derived", saved
    return "ran", replace(saved, prior=cell.predict(replace(cell.job(), probes_only=True)).prior)


def _build_run(cell: Cell, predictions: Predictions, scored: Run | None = None) -> Run:
    """Decides, and joins the gold labels. `scored` is the run that the scores came from, if any."""
    description, details = cell.describe(), {**predictions.details, **cell.details}
    if scored:
        known = {key: scored.signature.as_dict().get(key) for key in MODEL_FIELDS}
        signature = Signature.of(description.signature.as_dict() | known)
        description = replace(description, signature=signature)
    earlier = details.pop("code", {})
    if code := {plugin: earlier.get(plugin, each) for plugin, each in cell.code.items()}:
        details["code"] = code
    if isinstance(cell.system, Baseline) and cell.system.hub_names:
        details["hub_names"] = dict(cell.system.hub_names)
    blocks = Blocks.of(description, cell.block_column.get(BLOCK_COLUMN))
    run = Run(
        description,
        _named(cell, scored),
        [example.id for example in cell.examples],
        LabelledTexts.of(cell.examples, cell.task.labels).gold,
        **_decided(Decision.of(description, blocks), predictions),
        columns={**predictions.columns, **cell.block_column},
        details=details,
    )
    return validated(run)


def _decided(decision: Decision, predictions: Predictions) -> dict[str, Any]:
    if predictions.scores is None:
        return {"pred": predictions.answers}
    scores, prior = predictions.as_recorded()
    return {"scores": scores, "prior": prior, **decision.columns(scores, prior)}


def _named(cell: Cell, earlier: Run | None) -> Model:
    model = cell.system.identity
    if earlier:
        model = replace(model, dtype=earlier.model.dtype, display_name=earlier.model.display_name)
    return replace(model, display_name=cell.name or model.display_name)


def _update_record(run: Run, cell: Cell, path: Path) -> Run:
    """Saves a run again if its name, prices, stage or the digest of the same weights is new."""
    model, old_path = _named(cell, run), run.path
    details = {**run.details, **cell.details}
    if model == run.model and details == run.details:
        return run
    if model.display_name != run.model.display_name:
        details |= {"renamed": now(), "was": run.model.display_name}
    run = replace(run, model=model, details=details, path=path)
    write_run(run, path)
    if old_path and old_path != path:
        old_path.unlink(missing_ok=True)
    return run
