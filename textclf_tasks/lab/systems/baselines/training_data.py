"""The training, dev and test examples of each fold."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from textclf_tasks.corpora.corpus import FOLDS, UNSPACED, Corpus, Example
from textclf_tasks.corpora.splits import hold_out
from textclf_tasks.grouping import grouped
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.prompting.wording import shorten
from textclf_tasks.spec.task import Limits, TaskSpec


class Fold(NamedTuple):
    train: Sequence[Example]
    dev: Sequence[Example]
    test: Sequence[Example]


def full_folds(
    task: TaskSpec, corpus: Corpus, items: Sequence[Example], split: str, needs_dev: bool
) -> Iterator[Fold]:
    for number, test in grouped(items, lambda item: item.fold).items():
        train = corpus.items("phrases") if "phrases" in corpus.names else corpus.training(number)
        if number is not None:
            stop_fold = (number + 1) % FOLDS if needs_dev else None
            dev = [example for example in train if example.fold == stop_fold]
            train = [example for example in train if example.fold != stop_fold]
        elif split == "dev":  # The dev items are scored, so they cannot also stop the training.
            train, dev = hold_out(train, 0.1) if needs_dev else (train, [])
        elif needs_dev:
            dev = corpus.items("dev")
        else:
            # A dev set that was cut from the training data goes back, as nothing is chosen on it.
            was_given = "phrases" in corpus.names or bool(getattr(task.dataset, "dev", None))
            train, dev = train + ([] if was_given else corpus.items("dev")), []
        yield Fold(train, dev, test)


def shot_folds(shots: Shots, items: Sequence[Example], limits: Limits) -> Iterator[Fold]:
    """Yields a fold for each set of shots. As in a prompt, texts are cut and there is no dev."""
    for train, test in grouped(items, shots.for_item).items():
        yield Fold(as_in_a_prompt(train, limits), [], as_in_a_prompt(test, limits))


def as_in_a_prompt(examples: Sequence[Example], limits: Limits) -> list[Example]:
    """Returns the examples with their texts cut as a prompt would show them."""
    return [each._replace(original=shorten(each.text, limits)) for each in examples]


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
