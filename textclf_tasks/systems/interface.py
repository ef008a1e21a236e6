"""What every system is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import numpy as np

from textclf_tasks.corpora.corpus import Example, Item
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.runs.identity import Model
from textclf_tasks.runs.run import Run
from textclf_tasks.runs.stage import Stage
from textclf_tasks.spec.checkpoints import Checkpoint
from textclf_tasks.spec.fit import ShotsFit
from textclf_tasks.spec.labels import LabelSpace
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.plugins import Piece
from textclf_tasks.spec.prices import Prices
from textclf_tasks.spec.task import TaskSpec

Classify = Callable[[Sequence[str]], Any]  # what a learner that `fits` returns


@dataclass(frozen=True)
class Labelled:
    texts: Sequence[str] = ()
    # Class indices, or rows of 0 and 1 in a multi-label task.
    gold: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=np.int64))

    @classmethod
    def of(cls, examples: Sequence[Example], labels: LabelSpace) -> "Labelled":
        index = {name: number for number, name in enumerate(labels.names)}
        gold = [
            [name in each.labels for name in index] if labels.multilabel else index[each.labels[0]]
            for each in examples
        ]
        return cls([example.original for example in examples], np.array(gold, dtype=np.int64))

    def __len__(self) -> int:
        return len(self.texts)


@dataclass(frozen=True)
class Job:
    task: TaskSpec
    options: Options
    items: Sequence[Item]  # without labels, so that nothing can be chosen on them
    seed: int
    shots: Shots | None = None  # None stands for all the training data
    probes_only: bool = False  # The items' scores are saved, and only their prior is wanted.
    # A system that learns gets a job for each fold, with these in place of `shots`.
    train: Labelled = field(default_factory=Labelled)
    dev: Labelled = field(default_factory=Labelled)  # for stopping early; often empty
    settings: Mapping[str, Any] = field(default_factory=dict)
    device: str = ""

    @property
    def test(self) -> list[str]:
        return [item.original for item in self.items]

    @property
    def labels(self) -> LabelSpace:
        return self.task.labels

    @property
    def metric(self) -> str:
        return self.task.metric


@dataclass(frozen=True)
class Predictions:
    """A row for each item: `scores` or `answers`, and any `columns` that a record should keep."""

    scores: Any = None
    answers: Any = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    prior: Any = None
    share_cut: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict)  # for the record's header
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Needs:
    folds: bool = False  # It learns, so it gets training examples and not prompts.
    dev: bool = False
    fits: bool = False  # Once trained, it can classify any texts.


class Quote(NamedTuple):
    """What a server would still be asked."""

    requests: int = 0
    tokens_in: int = 0  # an estimate
    most_out: int | None = 0  # None where an answer has no limit

    def plus(self, other: "Quote") -> "Quote":
        outs = self.most_out, other.most_out
        most = None if None in outs else sum(filter(None, outs))
        return Quote(self.requests + other.requests, self.tokens_in + other.tokens_in, most)


class System(Protocol):
    """`identity` and `signed` are complete once it has loaded, which `predict` makes it do."""

    identity: Model
    needs: Needs
    checkpoints: Sequence[Checkpoint]
    pieces: Sequence[Piece]  # the registered functions that it is made of
    hub_names: Mapping[str, str] = MappingProxyType({})  # by setting; the identity has their ends
    is_hosted: bool = False
    prices: Prices | None = None
    stage: Stage | None = None
    is_in_memory: bool = False  # The caller holds it, so it can go to no other process.

    def __hash__(self) -> int:
        return id(self)

    def signed(self, job: Job) -> dict[str, Any]: ...

    def predict(self, job: Job) -> Predictions: ...

    def release(self) -> None:
        """Frees what it has loaded."""
        return

    def keep_answers_in(self, output: Path) -> None:
        """In place of the study's folder."""
        return

    def stands_by(self, run: Run, job: Job) -> bool:
        """Whether a saved run that the job signs is what it would make today."""
        return True

    def foresee(self, job: Job) -> ShotsFit | None:
        """How many shots will fit, if it can tell without running that some will not."""
        return None

    def quote(self, job: Job) -> Quote:
        return Quote()
