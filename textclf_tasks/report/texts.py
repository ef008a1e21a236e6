"""Looks up the items of a run, whose record holds only their ids."""

from pathlib import Path

from textclf_tasks.corpora.corpus import Example
from textclf_tasks.corpora.registry import load_corpus
from textclf_tasks.errors import TextclfError
from textclf_tasks.runs.run import Run
from textclf_tasks.spec.catalog import load_task


class Texts:
    def __init__(self, include_path: str | Path | None, notes: list[str]) -> None:
        self._include_path, self._notes = include_path, notes
        self._found: dict[tuple[str, str], dict[str, Example]] = {}

    def of(self, run: Run) -> dict[str, Example]:
        """The items by id; empty, with a note, if the run's very data is not at hand."""
        key = (run.signature.data, run.signature.split)
        if key not in self._found:
            try:
                self._found[key] = self._look_up(run)
            except TextclfError as error:
                self._found[key] = {}
                reason = str(error).partition("\n")[0]
                self._notes.append(f"The texts of {run.signature.task} are not shown: {reason}")
        return self._found[key]

    def _look_up(self, run: Run) -> dict[str, Example]:
        place = None if self._include_path else run.description.task_file
        corpus = load_corpus(load_task(place or run.signature.task, self._include_path))
        if corpus.digest != run.signature.data:
            raise TextclfError("its data has changed since the run")
        return {item.id: item for item in corpus.items(run.signature.split)}
