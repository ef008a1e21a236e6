"""Finds the records that a folder already holds for one system."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from textclf_tasks.lab.records.format_1 import OldRecords
from textclf_tasks.lab.records.paths import folder_name, record_path, scores_stem
from textclf_tasks.lab.records.record import saved
from textclf_tasks.lab.records.run import Run
from textclf_tasks.lab.sweeps.cell import Cell
from textclf_tasks.lab.systems.interface import System, checkpoints_of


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
