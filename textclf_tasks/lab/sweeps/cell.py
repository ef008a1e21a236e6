"""One run to be made: a system, a task and a value of every axis."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from textclf_tasks.corpora.corpus import Corpus, Example, Item
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.records.identity import signature_before_loading
from textclf_tasks.lab.records.run import Run
from textclf_tasks.lab.systems.baselines.baseline import Baseline
from textclf_tasks.lab.systems.baselines.training_data import (
    full_folds,
    has_unspaced_script,
    shot_folds,
)
from textclf_tasks.lab.systems.code_digest import code_digest
from textclf_tasks.lab.systems.interface import (
    Job,
    LabelledTexts,
    Predictions,
    Prompted,
    System,
    checkpoints_of,
)
from textclf_tasks.prompting.blocks import BLOCK_COLUMN, block_numbers
from textclf_tasks.prompting.plan import describe_run
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.signature import DERIVED_FIELDS, Description
from textclf_tasks.spec.task import TaskSpec


@dataclass(frozen=True, eq=False)
class Cell:
    system: System
    name: str  # what the user calls the system, if anything
    task: TaskSpec
    corpus: Corpus  # as it was when the sweep began, whatever becomes of its files
    options: Options
    shots: int | None  # None stands for all the training data
    seed: int
    limit: int | None
    output: Path  # the folder of runs
    details: Mapping[str, Any] = field(default_factory=dict)  # what the study says of the system
    seeds: tuple[int, ...] = ()  # all of the study's, whose scores are averaged with this one

    def __post_init__(self) -> None:
        if self.options.items_per_block is None:
            shots = (self.shots or 0) if self._draws_per_block else 0
            object.__setattr__(self, "options", self.options.with_shots(self.task, shots))

    @property
    def _draws_per_block(self) -> bool:
        return not isinstance(self.system, Baseline) or self.system.plugin.per_block

    @property
    def examples(self) -> Sequence[Example]:
        return self.corpus.items(self.options.split)[: self.limit]

    @property
    def block_column(self) -> dict[str, np.ndarray]:
        """The record's column of blocks, if the run has any."""
        blocks = block_numbers(self.corpus, self.options.split, self.options.items_per_block)
        if not blocks:
            return {}
        return {BLOCK_COLUMN: np.array([blocks[each.id] for each in self.examples], np.int32)}

    def job(self) -> Job:
        shots = None
        if self.shots is not None:
            per_block = self._draws_per_block
            shots = Shots(self.task, self.corpus, self.options, self.shots, self.seed, per_block)
        items = _unlabelled(self.corpus, self.options.split, self.limit)
        return Job(self.task, self.options, items, self.seed, shots, output=self.output)

    def folds(self, baseline: Baseline, examples: Sequence[Example] = ()) -> Iterator[Job]:
        """Yields a baseline's jobs. None of them leads to a scored item's label."""
        job, labels, examples = self.job(), self.task.labels, examples or self.examples
        if job.shots:
            folds = shot_folds(job.shots, examples, self.options.limits(self.task))
        else:
            split, needs_dev = self.options.split, baseline.plugin.needs_dev
            folds = full_folds(self.task, self.corpus, examples, split, needs_dev)
        settings = {"class_weights": True} if baseline.evens_classes(job) else {}
        blocks, turns = job.shots.blocks if job.shots else {}, len(baseline.wordings(job)) or 1
        for fold in folds:
            train, dev = (LabelledTexts.of(each, labels) for each in (fold.train, fold.dev))
            fitted = replace(job, shots=None, settings=settings, train=train, dev=dev)
            for turn, test in grouped(fold.test, lambda e: blocks.get(e.id, 0) % turns).items():
                yield replace(fitted, items=[example.unlabelled for example in test], turn=turn)

    def check_fit(self, is_dry_run: bool = False) -> None:
        """Raises unless the prompts fit under every seed, so that no mean is over the shorter ones.

        With one seed, the run itself finds out before it scores anything.
        """
        if not isinstance(self.system, Prompted):
            return
        jobs = [replace(self, seed=seed).job() for seed in self.seeds or [self.seed]]
        distinct = {job.shots.signed_seed: job for job in jobs if job.shots}
        if is_dry_run or len(distinct) > 1:
            self.system.check_fit(list(distinct.values()), may_load=not is_dry_run)

    def predict(self, job: Job) -> Predictions:
        predictions = self.system.predict(job)
        self.check_weights()
        return predictions

    def check_weights(self) -> None:
        for checkpoint in checkpoints_of(self.system):
            checkpoint.check()

    def describe(self) -> Description:
        job = self.job()
        signed = self.system.signed(job)
        counts_words = isinstance(self.system, Baseline) and self.system.plugin.counts_words
        if counts_words and has_unspaced_script(self.corpus):
            signed["features"] = "characters"
        description = describe_run(self.task, self.corpus, self.options, job.items, signed)
        wordings = self.system.wordings(job) if isinstance(self.system, Baseline) else ()
        if len(wordings) < 2:
            return description
        named = ((f"wording {number}", each.words) for number, each in enumerate(wordings, 1))
        return replace(description, templates=tuple(named))

    @cached_property
    def planned(self) -> Description:
        """The run's description as it was before the system loaded."""
        return self.describe()

    @property
    def code(self) -> dict[str, str]:
        """The digest of each of the user's functions that its run depends on."""
        signed = self.planned.signature.as_dict()
        used = [plugin for option, plugin in self.options.plugins().items() if option in signed]
        own = [self.system.plugin] if isinstance(self.system, Baseline) else []
        digests = {f"{each.kind} {each.signed}": code_digest(each) for each in (*own, *used)}
        return {name: code for name, code in digests.items() if code}

    def edited_since(self, run: Run) -> list[str]:
        """Returns the user's functions whose code is no longer that of a run."""
        stored = run.details.get("code", {})
        return [name for name, code in self.code.items() if stored.get(name, code) != code]

    def has_signature_of(self, run: Run) -> bool:
        return signature_before_loading(run.signature) == signature_before_loading(
            self.planned.signature
        )

    def is_current(self, run: Run) -> bool:
        return not isinstance(self.system, Prompted) or self.system.is_current(run, self.job())

    def __str__(self) -> str:
        model, signed = self.system.identity, self.planned.signature.as_dict()
        shown = (f"{key}={value}" for key, value in signed.items() if key not in DERIVED_FIELDS)
        return " ".join([self.name or model.display_name or model.name, self.task.name, *shown])


@lru_cache(maxsize=16)
def _unlabelled(corpus: Corpus, split: str, limit: int | None) -> tuple[Item, ...]:
    return tuple(example.unlabelled for example in corpus.items(split)[:limit])
