"""Joins a Ray cluster, gives each system its workers, and writes the records that they return."""

import logging
import math
import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from textclf_tasks.atomic_write import write_atomically
from textclf_tasks.backends.hosted.answer_store import AnswerStore
from textclf_tasks.corpora.corpus import Corpus
from textclf_tasks.errors import TextclfError
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.sweeps.grid import Grid
from textclf_tasks.lab.sweeps.ray_worker import (
    PluginSources,
    Worker,
    WorkerSetup,
    WorkRequest,
    WorkResult,
)
from textclf_tasks.lab.sweeps.runner import Cell, CellResult, run_cells
from textclf_tasks.lab.sweeps.system_config import SystemConfig
from textclf_tasks.lab.systems.interface import Billed, System

LOCAL = "local"
RETRIES = 3  # of a cell whose worker dies
_DIED = f"its worker died {RETRIES + 1} times; it may need more memory, or more gpus or cpus"


def run_on_ray(grid: Grid, address: str) -> Generator[CellResult, None, None]:
    """Runs a grid on Ray. Saved cells stay here, as do hosted models, which share one budget."""
    if any(config.is_in_memory for config in grid.configs.values()):
        raise TextclfError("a loaded model cannot go to a cluster; save it, and sweep the folder")
    local = (cell for cell in grid.cells if not isinstance(cell.system, Billed))
    remote = grid.only(cell for cell in local if not cell.saved_run())
    if remote.cells:
        with _connected(address) as ray, closing(_Cluster(ray, remote)) as cluster:
            yield from cluster.results()
    yield from run_cells(grid.only(set(grid.cells) - set(remote.cells)).cells)


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    """Connects to Ray. Leaving ends our workers and a local cluster, but no caller's connection."""
    if address == LOCAL:
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # It listens on loopback.
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    if ray.is_initialized():
        yield ray
        return
    settings = {"include_dashboard": False} if address == LOCAL else {}
    try:
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **settings)
        except (ConnectionError, ValueError) as error:
            raise TextclfError(
                f"cannot join a Ray cluster at {address!r} ({error}). Start one with "
                "`ray start --head`, or use --ray local"
            ) from error
        yield ray
    finally:
        ray.shutdown()


def _resources(
    system: System, config: SystemConfig, nodes: list[dict[str, float]]
) -> dict[str, float]:
    """Returns a worker's resources, by Ray's names. One that can use a GPU gets one, if it can."""
    has_gpus = any(node.get("GPU") for node in nodes)
    gpus = config.resources.get(
        "gpus", int(has_gpus and config.uses_gpu and config.device != "cpu")
    )
    needs = {"GPU": gpus, "CPU": config.resources.get("cpus", 1)}
    if not any(needs.values()) or any(each > 1 and each % 1 for each in needs.values()):
        raise TextclfError("gpus and cpus are whole numbers or fractions under 1, and not both 0")
    if not _max_workers(needs, nodes):
        name = config.details.stage.label if config.details.stage else system.identity.name
        raise TextclfError(
            f"no node has the {needs['GPU']:g} gpus and {needs['CPU']:g} cpus that "
            f"{name} needs; lower them, or add a node"
        )
    return needs


def _max_workers(needs: Mapping[str, float], nodes: list[dict[str, float]]) -> int:
    wanted = {name: amount for name, amount in needs.items() if amount}
    return sum(
        min(math.floor(node.get(name, 0) / amount + 1e-9) for name, amount in wanted.items())
        for node in nodes
    )


@dataclass(eq=False)
class _WorkerPool:
    """The workers of one system."""

    groups: list[list[Cell]]  # not yet given out, the next last
    start_worker: Any


class _Cluster:
    def __init__(self, ray: Any, grid: Grid) -> None:
        self._ray, self._grid = ray, grid
        self._data: dict[Corpus, Any] = {}
        self._awaited: dict[Any, tuple[_WorkerPool, Any, Sequence[Cell]]] = {}

    def results(self) -> Iterator[CellResult]:
        ray = self._ray
        self._start()
        while self._awaited:
            (reference,), _ = ray.wait(list(self._awaited))
            pool, worker, cells = self._awaited.pop(reference)
            try:
                outcome = ray.get(reference)
            except ray.exceptions.RayError as error:
                is_dead = isinstance(error, ray.exceptions.RayActorError)
                reason = _DIED if is_dead else str(error).strip().splitlines()[-1]
                if not cells:
                    raise TextclfError(f"a worker could not start: {error}") from None
                outcome = [WorkResult("failed", reason)] * len(cells)
                ray.kill(worker)
                if pool.groups:
                    self._add_worker(pool)
            else:
                self._assign(pool, worker)
            yield from map(self._save, cells, outcome or ())

    def close(self) -> None:
        for _, worker, _ in self._awaited.values():
            self._ray.kill(worker)

    def _start(self) -> None:
        ray, groups, code = self._ray, self._grid.groups(), PluginSources.loaded()
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        by_system = grouped(groups, lambda cells: cells[0].system)
        needs = {each: _resources(each, self._grid.configs[each], nodes) for each in by_system}
        actor = ray.remote(max_restarts=-1, max_task_retries=RETRIES)(Worker)
        for alike in grouped(by_system, lambda system: bool(needs[system]["GPU"])).values():
            total = sum(len(by_system[system]) for system in alike)
            for system in alike:
                work, wanted = by_system[system], needs[system]
                system.release()
                hides_gpus = not wanted["GPU"] and not self._grid.configs[system].device
                setup = WorkerSetup(code, ray.cloudpickle.dumps(system), os.getcwd(), hides_gpus)
                placed = actor.options(num_gpus=wanted["GPU"], num_cpus=wanted["CPU"])
                pool = _WorkerPool(work[::-1], partial(placed.remote, setup))
                share = math.ceil(_max_workers(wanted, nodes) * len(work) / total)
                for _ in range(min(len(work), share)):
                    self._add_worker(pool)

    def _add_worker(self, pool: _WorkerPool) -> None:
        worker = pool.start_worker()
        self._awaited[worker.ready.remote()] = pool, worker, ()

    def _assign(self, pool: _WorkerPool, worker: Any) -> None:
        """Gives a worker the next cells. With none left, its pool's idle workers are ended."""
        if not pool.groups:
            worker.__ray_terminate__.options(max_task_retries=0).remote()
            return
        cells = pool.groups.pop()
        corpus, request = cells[0].corpus, WorkRequest.of(cells)
        if corpus not in self._data:
            self._data[corpus] = self._ray.put({name: corpus.items(name) for name in corpus.names})
        reference = worker.run.remote(request, corpus.digest, [self._data[corpus]])
        self._awaited[reference] = pool, worker, cells
        for key, (other, idle, busy_with) in [] if pool.groups else list(self._awaited.items()):
            if other is pool and not busy_with:
                del self._awaited[key]
                self._ray.kill(idle)

    def _save(self, cell: Cell, result: WorkResult) -> CellResult:
        if result.record:
            with closing(AnswerStore(cell.store.folder)) as answers:
                answers.update(result.answers)
            write_atomically(cell.path, result.record)
        return CellResult(cell, cell.path, result.status, result.error, result.warnings)
