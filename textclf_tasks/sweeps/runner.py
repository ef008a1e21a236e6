"""Runs the cells of a grid that its folder does not hold yet."""

import gc
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from textclf_tasks.errors import TextclfError
from textclf_tasks.grouping import grouped
from textclf_tasks.runs.record import Run, run_from_outcomes, saved, write_run
from textclf_tasks.spec.options import PROBED_CALIBRATIONS
from textclf_tasks.spec.signature import Description
from textclf_tasks.sweeps.grid import Cell, Grid, build_grid
from textclf_tasks.sweeps.study import ModelSettings, Study, read_study


@dataclass(frozen=True)
class CellResult:
    cell: Cell
    status: str  # "kept", "ran", "derived" (from saved scores) or "failed"
    error: str = ""

    @property
    def path(self) -> Path:
        return self.cell.path


def sweep(
    study: str | Path | None = None, *, shard: str = "1/1", **settings: Any
) -> list[CellResult]:
    """Runs a study: a YAML file, keyword arguments named as its keys, or both."""
    parsed = read_study(study, **settings)
    return list(run_grid(checked_grid(parsed).shard(shard), parsed))


def checked_grid(study: Study) -> Grid:
    grid = build_grid(study)
    from textclf_tasks.harness.models import check_backend

    for cells in grouped(grid.cells, lambda cell: cell.settings.backend).values():
        check_backend(cells[0].settings.backend, {cell.options.mode for cell in cells})
    return grid


def run_grid(grid: Grid, study: Study) -> Iterator[CellResult]:
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise TextclfError("a sweep is one process; to use several, give each its own --shard i/n")
    study.output.mkdir(parents=True, exist_ok=True)
    for cells in grouped(grid.cells, lambda cell: id(cell.settings)).values():
        backend = _Backend(cells[0].settings)
        for cell in cells:
            try:
                yield CellResult(cell, _fill(cell, backend, study.limit))
            except Exception as error:  # noqa: BLE001  Whatever a backend raises, the rest go on.
                kind = "" if isinstance(error, TextclfError) else f"{type(error).__name__}: "
                yield CellResult(cell, "failed", f"{kind}{error}")
        del backend
        gc.collect()  # frees the weights before the next model's load


class _Backend:
    """A model that loads when a cell first needs it, and at most once."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._failure: str | None = None

    @cached_property
    def lm(self) -> Any:
        from textclf_tasks.harness.models import load_model

        if self._failure:
            raise TextclfError(self._failure)
        settings = self._settings
        try:
            return load_model(
                settings.backend, settings.arguments, settings.batch_size, settings.device
            )
        except Exception as error:
            self._failure = f"the model did not load: {type(error).__name__}: {error}"
            raise TextclfError(self._failure) from error


def _fill(cell: Cell, backend: _Backend, limit: int | None) -> str:
    if saved(cell.path):
        return "kept"
    siblings = map(saved, sorted(cell.path.parent.glob(f"{cell.stem}-*.parquet")))
    scored = next((run for run in siblings if run and run.scores is not None), None)
    if scored and cell.options.calibration not in PROBED_CALIBRATIONS:
        plan = cell.plan(str)
        description = plan.describe(plan.items[:limit])
        signature = replace(description.signature, chat=scored.signature.chat)
        write_run(scored.decided_as(replace(description, signature=signature)), cell.path)
        return "derived"
    write_run(_evaluate(cell, backend.lm, limit, scored), cell.path)
    return "ran"


def _evaluate(cell: Cell, lm: Any, limit: int | None, scored: Run | None) -> Run:
    from textclf_tasks.harness.evaluation import run_plan
    from textclf_tasks.harness.models import loaded_dtype

    is_local = hasattr(lm, "AUTO_MODEL_CLASS")
    if cell.settings.chat and is_local and not lm.tokenizer.chat_template:
        raise TextclfError(f"{cell.model.name} has no chat template; drop apply_chat_template")
    plan = cell.plan(lm.apply_chat_template)
    evaluation = run_plan(lm, plan, limit, scored.scores if scored else None)
    return run_from_outcomes(
        Description.from_json(evaluation.description),
        replace(cell.model, dtype=loaded_dtype(lm) or cell.model.dtype),
        evaluation.outcomes,
        share_cut=scored.share_cut if scored else evaluation.share_cut,
    )
