"""One run to be made: a system, a task and a value of every axis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from textclf_tasks.corpora.corpus import Corpus, Example, Item
from textclf_tasks.prompting.plan import describe_run
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.runs.paths import before_loading
from textclf_tasks.runs.run import Run
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.plugins import Piece
from textclf_tasks.spec.signature import Description
from textclf_tasks.spec.task import TaskSpec
from textclf_tasks.systems.folds import full_folds, shot_folds
from textclf_tasks.systems.interface import Job, Labelled, Predictions, System

_UNSHOWN = (
    "task",
    "version",
    "data",
    "items",
    "n",
    "prompt",
    "chat",
    "system",
    "generation",
    "parser",
    "reads",
)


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

    @property
    def examples(self) -> Sequence[Example]:
        return self.corpus.items(self.options.split)[: self.limit]

    def job(self) -> Job:
        shots = None
        if self.shots is not None:
            shots = Shots(self.task, self.corpus, self.options, self.shots, self.seed)
        items = _unlabelled(self.corpus, self.options.split, self.limit)
        return Job(self.task, self.options, items, self.seed, shots)

    def folds(self, examples: Sequence[Example] = ()) -> Iterator[Job]:
        """The jobs of a system that learns. None of them leads to a scored item's label."""
        job, labels, examples = self.job(), self.task.labels, examples or self.examples
        if job.shots:
            folds = shot_folds(job.shots, examples, self.options.limits(self.task))
        else:
            split, needs_dev = self.options.split, self.system.needs.dev
            folds = full_folds(self.task, self.corpus, examples, split, needs_dev)
        for fold in folds:
            yield replace(
                job,
                items=[example.unlabelled for example in fold.test],
                shots=None,
                train=Labelled.of(fold.train, labels),
                dev=Labelled.of(fold.dev, labels),
            )

    def predict(self, job: Job) -> Predictions:
        predictions = self.system.predict(job)
        self.check_weights()
        return predictions

    def check_weights(self) -> None:
        for checkpoint in self.system.checkpoints:
            checkpoint.check()

    def describe(self) -> Description:
        job = self.job()
        return describe_run(
            self.task, self.corpus, self.options, job.items, self.system.signed(job)
        )

    @cached_property
    def planned(self) -> Description:
        """As it was before the system loaded."""
        return self.describe()

    @property
    def pieces(self) -> list[Piece]:
        """The registered functions that its run depends on."""
        signed = self.planned.signature.as_dict()
        used = (piece for option, piece in self.options.pieces().items() if option in signed)
        return [*self.system.pieces, *used]

    @property
    def code(self) -> dict[str, str]:
        """The digest of each plug-in among them."""
        return {f"{piece.kind} {piece.signed}": piece.code for piece in self.pieces if piece.code}

    def is_signed_by(self, description: Description) -> bool:
        return before_loading(description.signature) == before_loading(self.planned.signature)

    def stands_by(self, run: Run) -> bool:
        return self.system.stands_by(run, self.job())

    def __str__(self) -> str:
        model, signed = self.system.identity, self.planned.signature.as_dict()
        shown = (f"{key}={value}" for key, value in signed.items() if key not in _UNSHOWN)
        return " ".join([self.name or model.display_name or model.name, self.task.name, *shown])


@lru_cache(maxsize=16)
def _unlabelled(corpus: Corpus, split: str, limit: int | None) -> tuple[Item, ...]:
    return tuple(example.unlabelled for example in corpus.items(split)[:limit])
