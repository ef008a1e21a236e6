"""Checks a record against the data and the task, and a sample of it against the model."""

import random
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from textclf_tasks.errors import TextclfError
from textclf_tasks.runs.identity import BASELINE
from textclf_tasks.runs.recipe import plan_of
from textclf_tasks.runs.run import Run
from textclf_tasks.runs.sources import Source, Sources
from textclf_tasks.runs.trust import is_misdated
from textclf_tasks.scoring.decisions import Decision
from textclf_tasks.sweeps.cell import Cell
from textclf_tasks.sweeps.entrants.models import MODEL_KEYS
from textclf_tasks.sweeps.folds import forget_folds, predict_by_fold
from textclf_tasks.sweeps.grid import build_grid
from textclf_tasks.sweeps.reviving import changes, settings_for
from textclf_tasks.sweeps.study import read_study
from textclf_tasks.systems.interface import Predictions, System

# In nats. Other hardware moves a float32 score by about 0.0001, and half precision by tenths.
TOLERANCE, LOOSE_TOLERANCE = 0.01, 0.5


class Unchecked(TextclfError):
    """Nothing was found to be wrong, but something could not be looked at."""


class Rescored(NamedTuple):
    items: int
    differing: int


def faults_in(run: Run, sources: Sources) -> list[str]:
    if not run.has_items:
        raise Unchecked("it has no samples")
    if not (source := sources.of(run)):
        raise Unchecked(f"its data is not at hand: {sources.missing[run.own_task]}")
    faults = ["its date is in the future"] if is_misdated(run) else []
    if wrong := sources.wrong_gold(run, run):
        faults.append(f"{wrong:,} of its gold labels are not the data's")
    if list(run.ids) != list(source.items)[: len(run.ids)]:
        faults.append(f"its items were picked: they are not the first {len(run.ids):,}")
    task, description = source.task, run.description
    if (description.labels, description.metric) != (task.labels, task.metric):
        faults.append("its classes or its metric are not the task's")
    if not faults and run.signature.answers.prompted:
        try:
            plan_of(run, source)
        except TextclfError as error:
            raise Unchecked(f"its labels are right, but not its prompt: {error}") from None
    return faults


class Rescorer:
    """The user typed `given` of a model, and `settings` of baselines. A model stays loaded."""

    def __init__(
        self, count: int, given: dict[str, Any], settings: dict[str, str], scratch: str
    ) -> None:
        self._count, self._given, self._settings, self._scratch = count, given, settings, scratch
        self._system: System | None = None
        self._loaded_for: object = None

    def __call__(self, run: Run, source: Source) -> Rescored:
        cell = self._cell(run, source)
        # Not seeded, so that nobody can know which items to leave honest.
        rows = sorted(
            random.SystemRandom().sample(range(len(run.ids)), min(self._count, len(run.ids)))
        )
        again = self._predict(cell, rows)
        signed = cell.describe().signature
        for key in (
            "prompt",
            "chat",
            "system",
            "generation",
            "calibration",
            "reads",
            "shot_encoder",
        ):
            if signed.as_dict().get(key) != run.signature.as_dict().get(key):
                raise Unchecked(f"running it here signs another {key}")
        if run.scores is None or again.scores is None:
            differ = np.asarray(again.answers) != run.pred[rows]
        else:
            is_exact = run.model.dtype == "float32" or run.model.backend == BASELINE
            limit = TOLERANCE if is_exact else LOOSE_TOLERANCE
            differ = ~np.isclose(again.scores, run.scores[rows], rtol=0, atol=limit)
            if run.prior is not None and again.prior is not None:
                differ |= ~np.isclose(again.prior, run.prior[rows], rtol=0, atol=limit)
            if Decision.of(run.description).contradicted(run.pred, run.scores, run.prior, None):
                return Rescored(len(rows), len(rows))  # A plug-in's calibration is at hand now.
        return Rescored(len(rows), int(differ.reshape(len(rows), -1).any(axis=1).sum()))

    def _cell(self, run: Run, source: Source) -> Cell:
        given = self._given | {"model": run.model.backend}
        try:
            settings = settings_for(run, source.task, Path(self._scratch), given)
            for block in settings.get("baselines", ()):
                block |= {k: v for k, v in self._settings.items() if k in run.model.arguments}
            (cell,) = build_grid(read_study(**settings)).cells
        except TextclfError as error:
            raise Unchecked(str(error)) from None
        system = [settings.get(key) for key in (*MODEL_KEYS, "baselines")]
        if system != self._loaded_for or not self._system:
            if self._system:
                self._system.release()
            self._system, self._loaded_for = cell.system, system
        then, now = run.model, self._system.identity
        if (now.name, now.revision, now.arguments) != (then.name, then.revision, then.arguments):
            what = ", ".join(changes(run, cell, is_loaded=False))
            flag = "--set KEY=PATH" if then.backend == BASELINE else "--model_args"
            raise Unchecked(
                f"{now.name} here has other weights or arguments than the record's: {what}. "
                f"A record names no file of this machine; give such a one with {flag}"
            )
        return replace(cell, system=self._system)

    def _predict(self, cell: Cell, rows: list[int]) -> Predictions:
        if not cell.system.needs.folds:
            job = cell.job()
            return cell.predict(replace(job, items=[job.items[row] for row in rows]))
        # A learner may look at all of a fold's texts, so it gets them all.
        place = Path(self._scratch, "folds")
        whole = predict_by_fold(cell, place)
        forget_folds(place)
        scores, answers = (None if e is None else e[rows] for e in (whole.scores, whole.answers))
        return Predictions(scores, answers)
