"""Runs a study's cells, here or on a Ray cluster."""

import os
import tempfile
import warnings
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

from textclf_tasks.errors import TextclfError, require_extra
from textclf_tasks.lab.sweeps.grid import Grid, build_grid
from textclf_tasks.lab.sweeps.runner import SKIPPED, CellResult, run_cells
from textclf_tasks.lab.sweeps.study import read_study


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
    for folder in sorted({cell.store.folder for cell in grid.to_do()}):
        _check_writable(folder)
    if not ray:
        return run_cells(grid.cells)
    require_extra("ray", "--ray", "ray")
    from textclf_tasks.lab.sweeps.ray_driver import run_on_ray

    return run_on_ray(grid, ray)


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
