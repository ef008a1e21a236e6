"""What every baseline is given, and what it gives back."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from textclf_tasks.spec.labels import LabelSpace

TOKEN = re.compile(r"\w+(?:'\w+)?|'\w+|[^\w\s]")


@dataclass(frozen=True)
class Labelled:
    texts: Sequence[str]
    gold: np.ndarray  # class indices, or rows of 0 and 1 in a multi-label task

    def __len__(self) -> int:
        return len(self.texts)


@dataclass(frozen=True)
class Job:
    train: Labelled
    dev: Labelled  # for stopping early; empty when training on shots, or with no epochs to choose
    test: Sequence[str]  # without labels, so that nothing can be chosen on them
    labels: LabelSpace
    metric: str
    seed: int
    settings: Mapping[str, Any]
    device: str


# Trains, and returns a row of class scores per test text: log-probabilities or margins,
# and in a multi-label task log-odds.
Trainer = Callable[[Job], np.ndarray]
