"""The declaration of a built-in dataset."""

from collections.abc import Callable
from dataclasses import dataclass

from textclf_tasks.corpora.corpus import Splits
from textclf_tasks.corpora.sources import Files, Source


@dataclass(frozen=True)
class Dataset:
    sources: tuple[Source, ...]
    parse: Callable[[Files], Splits]
    sizes: dict[str, int]  # declared, so that listing the tasks downloads nothing
