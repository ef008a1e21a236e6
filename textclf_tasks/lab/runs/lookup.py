"""Looks up a run's task, data and prompts, since its record holds only ids and digests."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from textclf_tasks.corpora.corpus import Corpus, Example
from textclf_tasks.corpora.registry import load_corpus
from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.runs.run import THIS_RELEASE, Run, with_copies
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.spec.catalog import load_task
from textclf_tasks.spec.options import DEFAULTS, Options
from textclf_tasks.spec.seams import SAMPLERS
from textclf_tasks.spec.task import TaskSpec


class TaskData(NamedTuple):
    task: TaskSpec
    corpus: Corpus
    items: dict[str, Example]  # of the run's split, by id


class TaskLookup:
    """Finds and caches the task and the data of each run."""

    def __init__(self, include_path: str | Path | None = None) -> None:
        self._include_path = include_path
        self._found: dict[tuple[object, ...], TaskData | None] = {}
        self._gold: dict[tuple[object, ...], np.ndarray] = {}
        self._changed: set[str] = set()  # digests of data that a task no longer has
        self.missing: dict[str, str] = {}  # why, by task

    def of(self, run: Run) -> TaskData | None:
        """Returns the run's task and data, or None if that exact data is not at hand."""
        signature = run.signature
        key = run.config.task, run.description.task_file, signature.data, signature.split
        if key not in self._found:
            try:
                self._found[key] = self._look_up(run)
            except (TextclfError, OSError) as error:
                self._found[key] = None
                self.missing[run.config.task] = str(error).partition("\n")[0]
        return self._found[key]

    def has_older_data(self, run: Run) -> bool:
        return not self.of(run) and run.signature.data in self._changed

    def task_at_hand(self, run: Run) -> TaskSpec | None:
        return data.task if (data := self.of(run)) else None

    def items(self, run: Run) -> dict[str, Example]:
        return data.items if (data := self.of(run)) else {}

    def with_copies(self, run: Run) -> Run:
        """Marks the copies in an earlier release's run of a user's task, if its data is at hand."""
        may_lack_them = run.release < THIS_RELEASE and run.description.task_file and run.has_items
        data = self.of(run) if may_lack_them else None
        return with_copies(run, data.corpus) if data else run

    def count_wrong_gold(self, run: Run, reference: Run) -> int:
        """Counts the run's items that have other labels in `reference`'s data, or are not in it."""
        items, labels = self.items(reference), run.description.labels
        key = run.signature.data, run.signature.split, run.signature.items, labels
        if key not in self._gold:
            given = [items[i].labels if i in items else None for i in run.ids]
            index = {name: number for number, name in enumerate(labels.names)}
            self._gold[key] = np.array(
                [[name in each if each is not None else -1 for name in index] for each in given]
                if labels.multilabel
                else [index.get(each[0], -1) if each else -1 for each in given]
            )
        return int((self._gold[key] != run.gold).reshape(len(run.ids), -1).any(axis=1).sum())

    def task_of(self, run: Run) -> TaskSpec:
        """Loads the run's task as it is today, which may differ from when it ran."""
        place = None if self._include_path else run.description.task_file
        if place and not Path(place).is_file():
            raise TextclfError(f"the task file {place} is missing; give its --include_path FOLDER")
        return load_task(place or run.config.task, self._include_path)

    def _look_up(self, run: Run) -> TaskData:
        task = self.task_of(run)
        corpus = load_corpus(task)
        if corpus.digest != run.signature.data:
            self._changed.add(run.signature.data)
            if task.version != run.signature.version:
                raise TextclfError(
                    f"the run is of version {run.signature.version} of {task.name}, which is now "
                    f"at version {task.version}; run it again, or use the release that made it"
                )
            raise TextclfError("its data has changed since the run")
        return TaskData(task, corpus, {item.id: item for item in corpus.items(run.signature.split)})


def has_users_sampler(run: Run) -> bool:
    return not SAMPLERS.builtin_signed(run.signature.sampler or DEFAULTS["sampler"])


def plan_of(run: Run, data: TaskData, framing: Framing | None = None) -> PromptPlan:
    """Returns a run's prompt plan, running no plug-in. It fails if the template was edited."""
    config, task = run.config, data.task
    given = config.options_for(task) | {"calibration": None}  # Neither changes the wording.
    if has_users_sampler(run):
        given["sampler"] = None
    options = Options.parse(task, given)
    shots = Shots(task, data.corpus, options, config.shots or 0, config.seed)
    plan = PromptPlan(task, options, shots, config.seed, framing)
    if plan.wording_digest() != run.signature.prompt:
        raise TextclfError(f"the template {options.template} has been edited since this run")
    return plan
