"""Checks a record against the data and the task, and a sample of it against the model."""

import random
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from textclf_tasks.corpora.splits import COPY_COLUMN
from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.runs.identity import BASELINE
from textclf_tasks.lab.runs.loading import is_misdated
from textclf_tasks.lab.runs.lookup import TaskData, TaskLookup, plan_of
from textclf_tasks.lab.runs.run import THIS_RELEASE, Run, with_copies
from textclf_tasks.lab.sweeps.replay import Overrides, Replay, changed_fields, changes
from textclf_tasks.lab.sweeps.runner import Cell
from textclf_tasks.lab.systems.interface import Predictions, System
from textclf_tasks.prompting.blocks import BLOCK_COLUMN, block_numbers
from textclf_tasks.spec.signature import DERIVED_FIELDS

# In nats. Other hardware moves a float32 score by about 0.0001, and half precision by tenths.
TOLERANCE, LOOSE_TOLERANCE = 0.01, 0.5
_SHOWS_IN_THE_SCORES = ("version", "head", "parser")  # if it makes any difference


class Unchecked(TextclfError):
    """Nothing was found to be wrong, but something could not be looked at."""


class Rescored(NamedTuple):
    items: int
    differing: int


def check_record(run: Run, lookup: TaskLookup) -> list[str]:
    """Returns, in words, where a record disagrees with its data or task. It may raise Unchecked."""
    if not run.has_items:
        raise Unchecked("it has no samples")
    if not (data := lookup.of(run)):
        raise Unchecked(f"its data is not at hand: {lookup.missing[run.config.task]}")
    faults = ["its date is in the future"] if is_misdated(run) else []
    if wrong := lookup.count_wrong_gold(run, run):
        faults.append(f"{wrong:,} of its gold labels are not the data's")
    if list(run.ids) != list(data.items)[: len(run.ids)]:
        faults.append(f"its items were picked: they are not the first {len(run.ids):,}")
    numbers = block_numbers(data.corpus, run.signature.split, run.signature.items_per_block)
    if numbers and run.columns[BLOCK_COLUMN].tolist() != list(map(numbers.get, run.ids)):
        faults.append("its blocks are not those of its items")
    copies = (each.columns.get(COPY_COLUMN) for each in (run, with_copies(run, data.corpus)))
    if run.release == THIS_RELEASE and not np.array_equal(*copies):  # type: ignore[arg-type]
        faults.append("it does not mark the items that are copies as the data has them")
    task, description = data.task, run.description
    if (description.labels, description.metric) != (task.labels, task.metric):
        faults.append("its classes or its metric are not the task's")
    if not faults and run.signature.mode_info.prompted:
        try:
            plan = plan_of(run, data)
        except TextclfError as error:
            raise Unchecked(f"its labels are right, but not its prompt: {error}") from None
        turns = [each.template for each in plan.options.turns(task) if plan.options.takes_turns]
        if turns != [name for name, _ in description.templates]:
            faults.append("its templates are not the task's")
    return faults


class Rescorer:
    """Runs a sample of a record's items again. A model stays loaded for its next record."""

    def __init__(self, count: int, overrides: Overrides, scratch: Path) -> None:
        self._count, self._overrides, self._scratch = count, overrides, scratch
        self._system: System | None = None
        self._loaded_for: object = None

    def __call__(self, run: Run, data: TaskData) -> Rescored:
        cell = self._cell(run, data)
        # Not seeded, so that nobody can know which items to leave honest.
        size = len(run.ids)
        rows = sorted(random.SystemRandom().sample(range(size), min(self._count, size)))
        again = _predict_rows(cell, rows)
        for key in changed_fields(run, cell):
            if key not in _SHOWS_IN_THE_SCORES:
                raise Unchecked(f"this has changed since the run: {DERIVED_FIELDS.get(key, key)}")
        if run.scores is None or again.scores is None:
            differ = np.asarray(again.answers) != run.pred[rows]
        else:
            is_exact = run.model.dtype == "float32" or run.model.backend == BASELINE
            limit = TOLERANCE if is_exact else LOOSE_TOLERANCE
            differ = ~np.isclose(again.scores, run.scores[rows], rtol=0, atol=limit)
            if run.prior is not None and again.prior is not None:
                differ |= ~np.isclose(again.prior, run.prior[rows], rtol=0, atol=limit)
            if run.decision.count_mismatches(run.pred, run.scores, run.prior, None):
                return Rescored(len(rows), len(rows))  # A plug-in's calibration is at hand now.
        return Rescored(len(rows), int(differ.reshape(len(rows), -1).any(axis=1).sum()))

    def _cell(self, run: Run, data: TaskData) -> Cell:
        replay = Replay(run)
        # verify has no --model, and a backend's name alone reaches no server.
        model = {**self._overrides.model, "model": run.model.backend}
        cell = replay.cell(data.task, replace(self._overrides, model=model), self._scratch)
        if (run.model.name, replay.system) != self._loaded_for or not self._system:
            if self._system:
                self._system.release()
            self._system, self._loaded_for = cell.system, (run.model.name, replay.system)
        then, now = run.model, self._system.identity
        if (now.name, now.revision, now.arguments) != (then.name, then.revision, then.arguments):
            what = ", ".join(changes(run, cell, is_loaded=False))
            flag = "--set KEY=PATH" if then.backend == BASELINE else "--model_args"
            raise Unchecked(
                f"{now.name} here has other weights or arguments than the record's: {what}. "
                f"A record names no file of this machine; give such a one with {flag}"
            )
        return replace(cell, system=self._system)


def _predict_rows(cell: Cell, rows: list[int]) -> Predictions:
    job = cell.job()
    if cell.planned.signature.mode_info.prompted:
        return cell.system.predict(replace(job, items=[job.items[r] for r in rows], is_part=True))
    whole = cell.system.predict(job)  # A baseline may look at all of a fold's texts.
    scores, answers = (None if e is None else e[rows] for e in (whole.scores, whole.answers))
    return Predictions(scores, answers)
