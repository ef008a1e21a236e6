"""`sweep`, and the choice of where a grid runs."""

import warnings
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

from textclf_tasks.errors import require_extra
from textclf_tasks.lab.sweeps.grid import Grid, build_grid
from textclf_tasks.lab.sweeps.runner import CellResult, check_can_run, results_of
from textclf_tasks.lab.sweeps.study import read_study


def sweep(
    study: str | Path | None = None, *, shard: str = "1/1", ray: str | None = None, **settings: Any
) -> list[CellResult]:
    """Runs a study: a YAML file, keyword arguments named as its keys, or both."""
    grid = build_grid(read_study(study, **settings)).shard(shard)
    for caution in grid.cautions():
        warnings.warn(caution, stacklevel=2)
    with closing(run_grid(grid, ray)) as running:
        results = list(running)
    for warning in dict.fromkeys(each for result in results for each in result.warnings):
        warnings.warn(warning, stacklevel=2)
    return results


def run_grid(grid: Grid, ray: str | None = None) -> Generator[CellResult, None, None]:
    """It checks at once, and runs the cells as their results are read."""
    check_can_run(grid)
    if not ray:
        return results_of(grid)
    require_extra("ray", "--ray", "ray")
    from textclf_tasks.lab.sweeps.cluster.driver import results_on_ray

    return results_on_ray(grid, ray)
