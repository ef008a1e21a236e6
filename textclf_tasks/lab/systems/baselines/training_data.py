"""What a baseline's function is given: the training, dev and test texts of one fold."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from textclf_tasks.corpora.corpus import FOLDS, UNSPACED, Corpus, Example
from textclf_tasks.corpora.splits import hold_out
from textclf_tasks.lab.runs.run import gold_of
from textclf_tasks.lab.systems.meter import Meter
from textclf_tasks.prompting.wording import shorten
from textclf_tasks.spec.labels import LabelSpace
from textclf_tasks.spec.task import Limits, TaskSpec

Classify = Callable[[Sequence[str]], Any]  # what a baseline that `fits` returns


@dataclass(frozen=True)
class LabelledTexts:
    texts: Sequence[str] = ()
    # Class indices, or rows of 0 and 1 in a multi-label task.
    gold: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=np.int64))

    @classmethod
    def of(cls, examples: Sequence[Example], labels: LabelSpace) -> "LabelledTexts":
        return cls([example.original for example in examples], gold_of(examples, labels))

    def __len__(self) -> int:
        return len(self.texts)


@dataclass(frozen=True)
class TrainingJob:
    """Asks a baseline to learn from `train`, and to classify `test`. It holds no label of those."""

    task: TaskSpec
    train: LabelledTexts
    dev: LabelledTexts  # for stopping early; often empty
    test: list[str]
    seed: int
    settings: Mapping[str, Any]
    device: str = ""
    turn: int = 0  # which of an encoder's wordings these texts get
    meter: Meter = field(default_factory=Meter, compare=False)

    @property
    def labels(self) -> LabelSpace:
        return self.task.labels

    @property
    def metric(self) -> str:
        return self.task.metric


def training_and_dev(
    task: TaskSpec, corpus: Corpus, fold: int | None, split: str, needs_dev: bool
) -> tuple[Sequence[Example], Sequence[Example]]:
    """Returns all that a fold's items may be learnt from, and the examples to stop early by."""
    train = corpus.items("phrases") if "phrases" in corpus.names else corpus.training(fold)
    if fold is not None:
        stop_fold = (fold + 1) % FOLDS if needs_dev else None
        return [e for e in train if e.fold != stop_fold], [e for e in train if e.fold == stop_fold]
    if split == "dev":  # The dev items are scored, so they cannot also stop the training.
        return hold_out(train, 0.1) if needs_dev else (train, [])
    if needs_dev:
        return train, corpus.items("dev")
    # A dev set that was cut from the training data goes back, as nothing is chosen on it.
    was_given = "phrases" in corpus.names or bool(getattr(task.dataset, "dev", None))
    return train + ([] if was_given else corpus.items("dev")), []


@lru_cache(maxsize=32)
def prompts_alter_texts(corpus: Corpus, limits: Limits) -> bool:
    splits = (name for name in ("test", "dev", "train") if name in corpus.names)
    examples = (example for split in splits for example in corpus.items(split))
    return any(shorten(each.text, limits) != each.original for each in examples)


@lru_cache(maxsize=32)
def has_unspaced_script(corpus: Corpus) -> bool:
    texts = (each.original for split in corpus.names for each in corpus.items(split))
    search = re.compile(f"[{UNSPACED}]").search
    return any(search(text) for text in texts if not text.isascii())
