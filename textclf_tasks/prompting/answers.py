"""Reads a label out of what a model wrote. It never guesses."""

import json
import re
from collections.abc import Mapping, Sequence

INVALID = -1

_REASONING_END = re.compile(r"</(?:think|thinking|reasoning|thought)>|\[/think\]", re.IGNORECASE)
_REASONING_START = re.compile(r"<(?:think|thinking|reasoning|thought)>|\[think\]", re.IGNORECASE)
_JSON_OBJECT = re.compile(r"\{[^{}]*\}")
_FIELD = "answer|label|class|classification|category|prediction|sentiment|topic|type|verdict"
_ANSWER_KEY = re.compile(rf"(?:.*[_ ])?(?:{_FIELD})", re.IGNORECASE)
_ANNOUNCED = re.compile(
    rf"(\b(?:{_FIELD})[*_\"' ]{{0,5}}:|\bfinal answer is\b:?|<answer>|\\boxed\{{)[\s*]*(.+)",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[.,;:!?\n(\u2014]| - |\b(?:but|however|so|because|therefore)\b")
_NEGATION = re.compile(
    r"\b(?:not?|non|never|neither|nor|nothing|cannot|hardly|without|except|unlikely|unrelated"
    r"|doubt|rather than|other than|instead of|far from)\b|n't\b"
)
# "No idea" and "no doubt" do not answer a question; "no it is not" does.
_NO_AS_A_DETERMINER = re.compile(r"no (?!(?:it|this|that|the|i|because|since|as|or|and)\b)\w")
_DENIED_AFTER = re.compile(r"\? no\b| (?:is|would be) (?:wrong|incorrect)\b")
_NEGATION_REACH = 120  # characters


def _plain(text: str) -> str:
    """Lower case, without Markdown, and with `_` and `-` between words as spaces."""
    text = text.casefold().replace("\u2019", "'")
    text = re.sub(r"(?<=\w)[_-](?=\w)", " ", text)
    text = re.sub(r"[*`\"\u201c\u201d]|(?<!\w)_|_(?!\w)", "", text)
    return re.sub(r"[^\S\n]+", " ", text).strip()


class AnswerParser:
    def __init__(self, words: Sequence[str]) -> None:
        self._exact = {word.casefold(): index for index, word in enumerate(words)}
        plain = [_plain(word) for word in words]
        # Words that differ only in markup can be told apart only when written exactly.
        self._index = {
            word: index if plain.count(word) == 1 else INVALID
            for index, word in enumerate(plain)
            if word
        }
        # Longest first, so that "very negative" is never also "negative".
        choices = "|".join(map(re.escape, sorted(self._index, key=len, reverse=True))) or "(?!)"
        self._mention = re.compile(rf"(?<!\w)(?<!\d[./])(?:{choices})(?!\w|[./]\d)")

    def parse(self, answer: str | None) -> int:
        """The index of the one label that the answer gives, or INVALID."""
        text = _REASONING_END.split(answer or "")[-1].strip()
        if _REASONING_START.search(text):
            return INVALID  # cut off while it was still thinking
        if text.casefold() in self._exact:
            return self._exact[text.casefold()]
        stated = self._json_answers(text) or [
            value
            for field, value in _ANNOUNCED.findall(text)
            # "Topic: ..." may be a remark. "Answer: ..." is the answer, even with no label in it.
            if "answer" in field.casefold() or self._mention.search(_plain(value))
        ]
        found = {index for part in stated for index in self._affirmed(part)}
        if not stated:
            first_line = _plain(text.partition("\n")[0]).strip(" .!#")
            lines = {_plain(line).strip(" .!#-") for line in text.splitlines()}
            alone = first_line in self._index and len(lines & self._index.keys()) == 1
            found = {self._index[first_line]} if alone else self._affirmed(text)
        return found.pop() if len(found) == 1 else INVALID

    @staticmethod
    def _json_answers(text: str) -> list[str]:
        answers = []
        for candidate in _JSON_OBJECT.findall(text):
            try:
                fields: Mapping[str, object] = json.loads(candidate)
            except (ValueError, RecursionError):
                continue
            answers += [str(value) for key, value in fields.items() if _ANSWER_KEY.fullmatch(key)]
        return answers

    def _affirmed(self, text: str) -> set[int]:
        """The labels that the text mentions without denying them."""
        text = _plain(text).replace("anything but", "not")
        found = set()
        for mention in self._mention.finditer(text):
            if mention[0] == "no" and _NO_AS_A_DETERMINER.match(text, mention.start()):
                continue
            before = text[max(0, mention.start() - _NEGATION_REACH) : mention.start()]
            clause = _CLAUSE_END.split(before)[-1]
            if not _NEGATION.search(clause) and not _DENIED_AFTER.match(text, mention.end()):
                found.add(self._index[mention[0]])
        return found
