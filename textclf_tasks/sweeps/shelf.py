"""Finds the records that a folder already holds for one system."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from textclf_tasks.runs import format_1
from textclf_tasks.runs.identity import Model
from textclf_tasks.runs.paths import folder_name, record_path, scores_stem
from textclf_tasks.runs.record import saved, stored_model
from textclf_tasks.runs.run import Run
from textclf_tasks.sweeps.cell import Cell
from textclf_tasks.systems.interface import System


class Shelf:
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
            (run for run in runs if cell.is_signed_by(run.description) and cell.stands_by(run)),
            None,
        )

    def with_scores(self, cell: Cell) -> Run | None:
        """A run whose scores are this cell's too."""
        for place in self._places(cell):
            paths = sorted(self.folder.glob(f"{scores_stem(place)}-*.parquet"))
            for run in filter(None, map(saved, paths)):
                is_alike = run.signature.data == cell.planned.signature.data
                if is_alike and run.scores is not None and cell.stands_by(run):
                    return run
        return None

    def _places(self, cell: Cell) -> Iterator[Path]:
        yield self.path(cell)
        for stored in self._in_format_1:
            name = format_1.name_for(stored, self._model.dtype, cell.planned, self._instruction)
            yield self.folder / name

    @cached_property
    def _in_format_1(self) -> list[Model]:
        """How records of format 1 here name this system, where they surely mean it."""
        paths = filter(lambda path: format_1.FILE_NAME.fullmatch(path.name), self.folder.glob("*"))
        stored = {model.key: model for model in map(stored_model, paths) if model}
        return [model for model in stored.values() if self._is_the_system(model)]

    def _is_the_system(self, stored: Model) -> bool:
        then, now = replace(format_1.upgraded(stored), dtype=self._model.dtype), self._model
        if then.key == now.key:
            return True
        if then.doubt or (then.name, then.backend) != (now.name, now.backend):
            return False
        key = repr(now.key)
        for checkpoint in self._system.checkpoints:
            key = key.replace(checkpoint.revision, checkpoint.revision_in_format_1())
        return key == repr(then.key)
