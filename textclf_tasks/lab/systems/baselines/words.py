"""A vocabulary, and its embeddings from a file of word vectors."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.systems.baselines.classical import TOKEN
from textclf_tasks.lab.systems.baselines.training_data import TrainingJob

RANDOM_WIDTH = 300
RANDOM_RANGE = 0.25  # Kim 2014
PADDING = 0  # also stands for a word that has no embedding
_ENDS_IN_A_DECIMAL = re.compile(r"\s-?\d+\.\d+$")


class Vocabulary:
    """The training words, and any other word of the job that has a pretrained vector."""

    def __init__(self, job: TrainingJob) -> None:
        self._cased, self._max_tokens = job.settings["cased"], job.settings["max_tokens"]
        trained = {word for text in job.train.texts for word in self._words(text)}
        vectors: dict[str, np.ndarray] = {}
        if path := job.settings["vectors"]:
            others = {word for text in (*job.dev.texts, *job.test) for word in self._words(text)}
            wanted = frozenset(trained | others)
            vectors = read_vectors(path, wanted, Path(path).stat().st_mtime_ns)
        # Training words first, so that their random start does not depend on the test texts.
        words = sorted(trained) + sorted(vectors.keys() - trained)
        self._index = {word: number for number, word in enumerate(words, PADDING + 1)}
        self.width = len(next(iter(vectors.values()))) if vectors else RANDOM_WIDTH
        self.embeddings = torch.zeros(len(words) + 1, self.width)
        self.embeddings[1 : len(trained) + 1].uniform_(-RANDOM_RANGE, RANDOM_RANGE)
        for word, vector in vectors.items():
            self.embeddings[self._index[word]] = torch.from_numpy(vector)

    def _words(self, text: str) -> list[str]:
        return TOKEN.findall(text if self._cased else text.lower())[: self._max_tokens]

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [
            [self._index.get(word, PADDING) for word in self._words(text)] or [PADDING]
            for text in texts
        ]

    def embedding(self, frozen: bool) -> torch.nn.Embedding:
        return torch.nn.Embedding.from_pretrained(self.embeddings.clone(), frozen, PADDING)


@lru_cache(maxsize=1)
def read_vectors(path: str, wanted: frozenset[str], _stamp: int = 0) -> dict[str, np.ndarray]:
    """Returns the wanted words' vectors. A word with none gets that of another case of it."""
    lowered = {word.lower() for word in wanted}
    exact: dict[str, np.ndarray] = {}
    any_case: dict[str, np.ndarray] = {}
    width = number = 0
    try:
        with open(path, encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):  # noqa: B007  The error names it.
                head = line.split(None, 2)
                if not head or (not width and len(head) == 2 and "".join(head).isdigit()):
                    continue  # an empty line, or word2vec's header
                width = width or len(line.split()) - 1
                if head[0].lower() in lowered:
                    # From the right, because a few of GloVe's words hold spaces.
                    word, *values = line.strip().rsplit(None, width)
                    vector = np.array(values, dtype=np.float32)
                    if not 0 < len(vector) == width or not np.isfinite(vector).all():
                        raise ValueError(f"expected a word and {width} numbers")
                    if _ENDS_IN_A_DECIMAL.search(word):
                        raise ValueError(f"it has more than the first line's {width} numbers")
                    exact.setdefault(word, vector)
                    any_case.setdefault(word.lower(), vector)
    except ValueError as error:
        message = f"{path}, line {number}: {error}; see GloVe's UTF-8 text format"
        raise TextclfError(message) from error
    known = (word for word in wanted if word.lower() in any_case)
    found = {word: exact.get(word, any_case[word.lower()]) for word in known}
    if not found:
        raise TextclfError(f"{path} holds none of the task's words; is it in GloVe's text format?")
    return found
