"""A run's system, answering for any texts as it did for the run's items."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from textclf_tasks.corpora.corpus import Example
from textclf_tasks.lab.runs.identity import BASELINE
from textclf_tasks.lab.runs.run import Run, confidence
from textclf_tasks.lab.sweeps.runner import Cell
from textclf_tasks.lab.systems.baselines.registry import BASELINES
from textclf_tasks.lab.systems.interface import Billed, Predictions, Prompted, Quote
from textclf_tasks.prompting.replies import INVALID, Reason
from textclf_tasks.prompting.wording import shorten
from textclf_tasks.scoring.decisions import Decision
from textclf_tasks.spec.digest import digest

NEW_FOLD = 0  # of MR and Subj: the dev fold, so that a dev run speaks for new texts


class Labeller:
    def __init__(self, run: Run, cell: Cell) -> None:
        self._cell, self._job = cell, replace(cell.job(), is_part=True)
        self._is_prompted = run.signature.mode_info.prompted
        self._is_probability = run.states_probabilities
        self._decision = Decision.of(cell.planned).frozen_at(run.scores, run.prior)
        self._fold = NEW_FOLD if cell.corpus.cross_validated else None
        self._shortened = 0  # texts, by the task's limits
        items = cell.corpus.items(cell.options.split)
        # A text of the run keeps its fold, so that it is never among its own training data.
        self._known = {text: item for item in items[::-1] for text in (item.text, item.original)}
        if self._job.shots:
            self._job.shots.restore(items, run.columns)

    @property
    def trains_again(self) -> bool:
        """Whether the system trains anew for each batch of texts."""
        model, shots = self._cell.system.identity, self._cell.shots
        return model.backend == BASELINE and shots != 0 and not BASELINES.get(model.name).fits

    @property
    def warnings(self) -> list[str]:
        said = f"Long texts of which only the start was read, as in the run: {self._shortened:,}."
        return [said] if self._shortened else []

    def quote(self, texts: Sequence[str]) -> Quote:
        """Returns what a server would still be asked for these texts."""
        if not isinstance(system := self._cell.system, Billed):
            return Quote()
        examples = list(map(self._example, texts))
        overlong = self._overlong(examples)
        items = [example.unlabelled for example in examples if example.id not in overlong]
        return system.quote(replace(self._job, items=items))

    def __call__(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Returns each text's prediction, confidence (NaN without scores) and `Reason` for none."""
        examples = {text: self._example(text) for text in texts}
        distinct = list({example.id: example for example in examples.values()}.values())
        if self._job.shots:
            limits = self._cell.options.limits(self._cell.task)
            self._shortened += sum(shorten(text, limits) != text for text in texts)
        overlong = self._overlong(distinct)
        ids, parts = list(overlong), [self._unanswered(len(overlong))]
        if fitting := [example.unlabelled for example in distinct if example.id not in overlong]:
            ids += [item.id for item in fitting]
            parts.append(
                self._decided(self._cell.system.predict(replace(self._job, items=fitting)))
            )
        row_of = {item: row for row, item in enumerate(ids)}
        rows = [row_of[examples[text].id] for text in texts]
        return [np.concatenate(each)[rows] for each in zip(*parts, strict=True)]

    def _overlong(self, examples: list[Example]) -> set[str]:
        if not isinstance(system := self._cell.system, Prompted):
            return set()
        job = replace(self._job, items=[example.unlabelled for example in examples])
        return {item.id for item in system.overlong_items(job)}

    def _unanswered(self, count: int) -> tuple[np.ndarray, ...]:
        labels = self._cell.task.labels
        pred = np.full((count, len(labels)) if labels.multilabel else count, INVALID)
        return pred, np.full(count, np.nan), np.full(count, Reason.TOO_LONG)

    def _example(self, text: str) -> Example:
        known = self._known.get(text)
        return known or Example(f"new-{digest(text, 24)}", text, (), text, self._fold)

    def _decided(self, predictions: Predictions) -> tuple[np.ndarray, ...]:
        (scores, prior), pred = predictions.as_recorded(), predictions.answers
        if scores is None:
            confidences = np.full(len(pred), np.nan)
        else:
            pred = self._decision.predict(scores, prior)
            adjusted = self._decision.adjusted(scores, prior)
            confidences = confidence(adjusted, pred, self._is_probability)
        reasons = predictions.columns.get("invalid") if self._is_prompted else None
        return pred, confidences, np.zeros(len(pred)) if reasons is None else reasons
