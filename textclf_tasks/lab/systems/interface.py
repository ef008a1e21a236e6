"""What every system is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from textclf_tasks.backends.hosted.budget import Prices
from textclf_tasks.corpora.corpus import Corpus, Item
from textclf_tasks.lab.runs.identity import Model
from textclf_tasks.lab.runs.run import Run, RunDetails, as_stored
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.spec.checkpoints import Checkpoint
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.plugins import Plugin
from textclf_tasks.spec.signature import Description
from textclf_tasks.spec.task import TaskSpec


@dataclass(frozen=True)
class Job:
    """What a system is asked to do."""

    task: TaskSpec
    corpus: Corpus
    options: Options
    items: Sequence[Item]  # without labels, so that nothing can be chosen on them
    seed: int
    shots: Shots | None  # None stands for all the training data
    output: Path  # the folder of runs, where a system keeps what it should not make twice
    probes_only: bool = False  # The items' scores are saved, and only their prior is wanted.
    is_part: bool = False  # The items are some of many, for a system that is known to work.


@dataclass(frozen=True)
class Predictions:
    """A row for each item: `scores`, or classes as `answers`; and `columns` for the record."""

    scores: Any = None
    answers: Any = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    prior: Any = None
    details: RunDetails = field(default_factory=RunDetails)

    def as_recorded(self) -> list[Any]:
        """Returns the scores and the prior as stored, so that deciding again gives the same."""
        scores = None if self.scores is None else as_stored(self.scores)
        return [scores, None if self.prior is None else np.asarray(self.prior, np.float32)]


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
    """Anything that can classify. Its identity and descriptions are complete once it has loaded."""

    identity: Model
    loads_as: str = ""  # the dtype that it will have, if known and not as asked for
    checkpoints: Sequence[Checkpoint] = ()  # the files that its identity rests on
    plugins: Sequence[Plugin] = ()  # the registered functions that it runs
    shots_per_block: bool = True  # If not, it is too slow for more than one set of shots.

    def describe(self, job: Job) -> Description: ...

    def predict(self, job: Job) -> Predictions: ...

    def check_weights(self) -> None:
        """Raises if its files have changed since it was identified."""
        for checkpoint in self.checkpoints:
            checkpoint.check()

    def release(self) -> None:
        """Frees what it has loaded."""
        return


@runtime_checkable
class Prompted(Protocol):
    """A language model."""

    def check_fit(self, jobs: Sequence[Job], may_load: bool) -> None:
        """Raises unless the prompts of these jobs, which differ only in their seeds, all fit."""

    def overlong_items(self, job: Job) -> list[Item]:
        """Returns the items whose prompts it knows not to fit."""


@runtime_checkable
class Billed(Protocol):
    """A model behind a server."""

    prices: Prices | None

    def quote(self, job: Job) -> Quote:
        """Returns what the server would still be asked for the job."""

    def would_ask_again(self, run: Run) -> bool:
        """Whether a saved run has refusals or gaps that the server should be asked to fill."""
