"""Gives each system its share of workers, and writes the records that they send back."""

import math
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from textclf_tasks.atomic_write import write_atomically
from textclf_tasks.corpora.corpus import Corpus
from textclf_tasks.errors import TextclfError
from textclf_tasks.grouping import grouped
from textclf_tasks.runs.answers import AnswerStore
from textclf_tasks.sweeps.cell import Cell
from textclf_tasks.sweeps.cluster.connection import connected, needs_of, room_for
from textclf_tasks.sweeps.cluster.parcels import Code, Done, Order, Setup, splits_of
from textclf_tasks.sweeps.grid import Grid
from textclf_tasks.sweeps.runner import CellResult, results_of

RETRIES = 3  # of a cell whose worker dies
_DIED = f"its worker died {RETRIES + 1} times; it may need more memory, or more gpus or cpus"


def results_on_ray(grid: Grid, address: str) -> Generator[CellResult, None, None]:
    """Kept cells stay here, and so do hosted models, which share one budget."""
    if any(system.is_in_memory for system in grid.resources):
        raise TextclfError("a loaded model cannot go to a cluster; save it, and sweep the folder")
    away = grid.only(c for c in grid.cells if not (c.system.is_hosted or _is_kept(c, grid)))
    if away.cells:
        with connected(address) as ray, closing(_Cluster(ray, away)) as cluster:
            yield from cluster.results()
    yield from results_of(grid.only(grid.cells.keys() - away.cells.keys()))


def _is_kept(cell: Cell, grid: Grid) -> bool:
    try:
        return grid.cells[cell].find(cell) is not None
    except TextclfError:
        return True  # The runner meets it again, and reports it.


@dataclass(eq=False)
class _Team:
    """The workers of one system."""

    groups: list[list[Cell]]  # not yet given out, the next last
    hire: Any


class _Cluster:
    def __init__(self, ray: Any, grid: Grid) -> None:
        self._ray, self._grid = ray, grid
        self._data: dict[Corpus, Any] = {}
        self._awaited: dict[Any, tuple[_Team, Any, Sequence[Cell]]] = {}

    def results(self) -> Iterator[CellResult]:
        ray = self._ray
        self._start()
        while self._awaited:
            (reference,), _ = ray.wait(list(self._awaited))
            team, worker, cells = self._awaited.pop(reference)
            try:
                outcome = ray.get(reference)
            except ray.exceptions.RayError as error:
                is_dead = isinstance(error, ray.exceptions.RayActorError)
                reason = _DIED if is_dead else str(error).strip().splitlines()[-1]
                if not cells:
                    raise TextclfError(f"a worker could not start: {error}") from None
                outcome = [Done("failed", reason)] * len(cells)
                ray.kill(worker)
                if team.groups:
                    self._hire(team)
            else:
                self._employ(team, worker)
            yield from map(self._written, cells, outcome or ())

    def close(self) -> None:
        for _, worker, _ in self._awaited.values():
            self._ray.kill(worker)

    def _start(self) -> None:
        from textclf_tasks.sweeps.cluster.worker import Worker

        ray, groups, code = self._ray, self._grid.groups(), Code.loaded()
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        by_system = grouped(groups, lambda cells: cells[0].system)
        needs = {each: needs_of(each, self._grid.resources[each], nodes) for each in by_system}
        actor = ray.remote(max_restarts=-1, max_task_retries=RETRIES)(Worker)
        for alike in grouped(by_system, lambda system: bool(needs[system]["GPU"])).values():
            total = sum(len(by_system[system]) for system in alike)
            for system in alike:
                own, wanted = by_system[system], needs[system]
                system.release()
                setup = Setup(code, ray.cloudpickle.dumps(system), os.getcwd())
                placed = actor.options(num_gpus=wanted["GPU"], num_cpus=wanted["CPU"])
                team = _Team(own[::-1], partial(placed.remote, setup))
                for _ in range(
                    min(len(own), math.ceil(room_for(wanted, nodes) * len(own) / total))
                ):
                    self._hire(team)

    def _hire(self, team: _Team) -> None:
        worker = team.hire()
        self._awaited[worker.ready.remote()] = team, worker, ()

    def _employ(self, team: _Team, worker: Any) -> None:
        """Gives it the next cells. With none left, the team's idle workers make room for others."""
        if not team.groups:
            worker.__ray_terminate__.options(max_task_retries=0).remote()
            return
        cells = team.groups.pop()
        corpus, order = cells[0].corpus, Order.of(cells, self._grid.cells[cells[0]])
        if corpus not in self._data:
            self._data[corpus] = self._ray.put(splits_of(corpus))
        reference = worker.run.remote(order, corpus.digest, [self._data[corpus]])
        self._awaited[reference] = team, worker, cells
        for key, (other, idle, busy_with) in [] if team.groups else list(self._awaited.items()):
            if other is team and not busy_with:
                del self._awaited[key]
                self._ray.kill(idle)

    def _written(self, cell: Cell, done: Done) -> CellResult:
        shelf = self._grid.cells[cell]
        if done.record:
            with closing(AnswerStore(shelf.folder)) as store:
                store.update(done.answers)
            write_atomically(shelf.path(cell), done.record)
        return CellResult(cell, shelf.path(cell), done.status, done.error, done.warnings)
