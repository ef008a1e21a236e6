"""Labelled examples, and the splits that hold them."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

FOLDS = 10
# Thai, Lao, Burmese, Khmer, Japanese and Chinese, which put no space between words.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
BY_TEXT = "text-"  # starts the ids of training examples that are named and sorted by their texts
NOT_WORD = re.compile(r"\W+")
_SIGNS = re.compile(r"[+$%\xa3\u20ac\u2190-\u2bff\U0001f000-\U0001faff]|-(?<!\w-)(?=\d)|[:;]-?[()]")
_ASCII_NOT_WORD = bytes(code for code in range(128) if NOT_WORD.match(chr(code)))


class MultiColumnText(str):
    """A text from several columns: a line for each, and the parts for a template to place."""

    parts: tuple[str, ...]

    def __new__(cls, parts: Iterable[str]) -> "MultiColumnText":
        columns = tuple(parts)
        text = super().__new__(cls, "\n".join(columns))
        text.parts = columns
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
    """Returns the text without case, spacing or punctuation, so that copies compare equal."""
    if text.isascii():  # the same, many times faster
        return text.encode().lower().translate(None, _ASCII_NOT_WORD).decode() or text.strip()
    text = unicodedata.normalize("NFC", text)
    return _not_spelling().sub("", text.casefold()) or text.strip()


def copy_key(text: str) -> str:
    """Returns what is equal for copies. Unlike `normalise`, it keeps emoji, smileys and signs."""
    return " ".join([normalise(text), *_SIGNS.findall(text)])


@cache
def _not_spelling() -> re.Pattern[str]:
    """Matches what is no letter, digit, vowel sign or accent.

    The points of Hebrew and Arabic are optional, and lower-casing a Turkish I adds a dot.
    """
    blocks = (0x300, 0x307), (0x308, 0x370), (0x780, 0x7C0), (0x900, 0x1DC0), (0x3099, 0x309B)
    codes = (chr(code) for block in (*blocks, (0xA800, 0xAC00)) for code in range(*block))
    marks = "".join(each for each in codes if unicodedata.category(each)[0] == "M")
    return re.compile(rf"[^\w{marks}]+")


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
