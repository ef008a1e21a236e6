"""Labelled examples, and the splits that hold them."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

FOLDS = 10
_NOT_WORD = re.compile(r"\W+")
_ASCII_NOT_WORD = bytes(code for code in range(128) if _NOT_WORD.match(chr(code)))


class MultiColumnText(str):
    """A text from several columns: a line for each, and the parts for a template to place."""

    parts: tuple[str, ...]

    def __new__(cls, parts: Iterable[str]) -> "MultiColumnText":
        own = tuple(parts)
        text = super().__new__(cls, "\n".join(own))
        text.parts = own
        return text

    def __getnewargs__(self) -> tuple[tuple[str, ...]]:  # type: ignore[override]
        return (self.parts,)


class Item(NamedTuple):
    """An example without its label: all that a sampler or a system may know of what is scored."""

    id: str
    text: str
    original: str
    fold: int | None = None


class Example(NamedTuple):
    """A text with its label."""

    id: str
    text: str  # for prompts
    label: str | tuple[str, ...]  # a tuple in a multi-label task
    original: str  # as the source has it; trained models read this
    fold: int | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.label,) if isinstance(self.label, str) else self.label

    @property
    def unlabelled(self) -> Item:
        return Item(self.id, self.text, self.original, self.fold)


Splits = dict[str, list[Example]]


def normalise(text: str) -> str:
    """Returns the text without case, spacing or punctuation, so that duplicates compare equal."""
    if text.isascii():  # the same, many times faster
        return text.encode().lower().translate(None, _ASCII_NOT_WORD).decode() or text.strip()
    return _NOT_WORD.sub("", text.casefold()) or text.strip()


class Corpus:
    """A dataset's splits, each read on first use.

    A cross-validated corpus has only `test`, whose examples carry their fold.
    """

    def __init__(
        self, digest: str, names: Sequence[str], read: Callable[[str], list[Example]]
    ) -> None:
        self.digest = digest
        self.names = tuple(names)
        self._read = cache(read)

    @property
    def cross_validated(self) -> bool:
        return "train" not in self.names

    def items(self, split: str) -> list[Example]:
        """Returns the examples of a split, in an order of which any prefix is a fair sample."""
        if self.cross_validated and split == "dev":
            return [example for example in self._read("test") if example.fold == 0]
        return self._read(split)

    def training(self, fold: int | None) -> list[Example]:
        """Returns the examples that the items of a fold may learn from."""
        if self.cross_validated:
            return [example for example in self._read("test") if example.fold != fold]
        return self._read("train")
