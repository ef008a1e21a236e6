"""What every system is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from textclf_tasks.backends.hosted.budget import Prices
from textclf_tasks.corpora.corpus import Example, Item
from textclf_tasks.lab.records.identity import Model
from textclf_tasks.lab.records.run import Run
from textclf_tasks.lab.systems.meter import Meter
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.spec.checkpoints import Checkpoint
from textclf_tasks.spec.labels import LabelSpace
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.task import TaskSpec

Classify = Callable[[Sequence[str]], Any]  # what a baseline that `fits` returns


@dataclass(frozen=True)
class LabelledTexts:
    texts: Sequence[str] = ()
    # Class indices, or rows of 0 and 1 in a multi-label task.
    gold: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=np.int64))

    @classmethod
    def of(cls, examples: Sequence[Example], labels: LabelSpace) -> "LabelledTexts":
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
    """What a system is asked to do."""

    task: TaskSpec
    options: Options
    items: Sequence[Item]  # without labels, so that nothing can be chosen on them
    seed: int
    shots: Shots | None = None  # None stands for all the training data
    probes_only: bool = False  # The items' scores are saved, and only their prior is wanted.
    is_part: bool = False  # The items are some of those of a system that is known to work.
    # A system that learns gets a job for each fold, with these in place of `shots`.
    train: LabelledTexts = field(default_factory=LabelledTexts)
    dev: LabelledTexts = field(default_factory=LabelledTexts)  # for stopping early; often empty
    settings: Mapping[str, Any] = field(default_factory=dict)
    turn: int = 0  # which of an encoder's wordings these items get
    device: str = ""
    output: Path = Path()  # the folder of runs, where a language model also stores its answers
    meter: Meter = field(default_factory=Meter, compare=False)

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
    """A row for each item: `scores`, or classes as `answers`; and `columns` for the record."""

    scores: Any = None
    answers: Any = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    prior: Any = None
    details: Mapping[str, Any] = field(default_factory=dict)  # for the record's header

    def as_recorded(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Returns the scores and the prior in float32, so that deciding again gives the same."""
        prior = None if self.prior is None else np.asarray(self.prior, dtype=np.float32)
        return np.asarray(self.scores, dtype=np.float32), prior


class Quote(NamedTuple):
    """The size of the requests that a server would still get."""

    requests: int = 0
    tokens_in: int = 0  # an estimate
    max_tokens_out: int | None = 0  # None where an answer has no limit

    def plus(self, other: "Quote") -> "Quote":
        most = None
        if self.max_tokens_out is not None and other.max_tokens_out is not None:
            most = self.max_tokens_out + other.max_tokens_out
        return Quote(self.requests + other.requests, self.tokens_in + other.tokens_in, most)


class System(Protocol):
    """Anything that can classify. `identity` and `signed` are complete once it has predicted."""

    identity: Model

    def signed(self, job: Job) -> dict[str, Any]:
        """Returns the signature's fields, but for those of the task and the items."""

    def predict(self, job: Job) -> Predictions: ...


@runtime_checkable
class HasCheckpoints(Protocol):
    """A system whose identity rests on files, which could change while it runs."""

    checkpoints: Sequence[Checkpoint]


@runtime_checkable
class Prompted(Protocol):
    """A language model."""

    def is_current(self, run: Run, job: Job) -> bool:
        """Whether a saved run with the job's signature is what it would make today."""

    def check_fit(self, jobs: Sequence[Job], may_load: bool) -> None:
        """Raises unless the prompts of these jobs, which differ only in their seeds, all fit."""

    def overlong_items(self, job: Job) -> list[Item]:
        """Returns the items whose prompts it knows not to fit."""

    def release(self) -> None:
        """Frees what it has loaded."""


@runtime_checkable
class Billed(Protocol):
    """A model behind a server."""

    prices: Prices | None

    def quote(self, job: Job) -> Quote:
        """Returns what the server would still be asked for the job."""


def checkpoints_of(system: System) -> Sequence[Checkpoint]:
    return system.checkpoints if isinstance(system, HasCheckpoints) else ()


def release(system: System | None) -> None:
    if isinstance(system, Prompted):
        system.release()
