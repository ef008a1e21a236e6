"""Reads a label out of what a model wrote. When unsure, it says that the answer is invalid."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from textclf_tasks.corpora.corpus import UNSPACED
from textclf_tasks.errors import TextclfError
from textclf_tasks.prompting.replies import AT_THE_LIMIT, INVALID, Reason, Reply

_LETTER = rf"[^\W{UNSPACED}]"
_CLAUSE_END = re.compile(
    r"[.,;:!?\n(\u2014\u3001\u3002\uff01\uff0c\uff1a\uff1b\uff1f]| - "
    r"|\b(?:but|however|so|because|therefore)\b"
)
_UNSPACED_NEGATION = "[不没沒无無未]|非(?!常)|ない|なく|ません|ไม่"
_NEGATION = re.compile(
    r"\b(?:not?|non|never|neither|nor|nothing|cannot|hardly|without|except|unlikely|unrelated"
    r"|doubt|than|instead of|far from|opposite of|whether|if|nicht|kein\w*|pas|não|niet|не)\b"
    rf"|n't\b|{_UNSPACED_NEGATION}"
)
# "No idea" and "no doubt" do not answer a question; "no it is not" does.
_NO_AS_A_DETERMINER = re.compile(r"no (?!(?:it|this|that|the|i|because|since|as|or|and)\b)\w")
_DENIED_AFTER = re.compile(
    r"['\u2019]?[?\uff1f]| (?:is|would be) (?:wrong|incorrect)\b"
    r"| (?:is|would|does|do)(?: not|n't) (?:be )?(?:the|right|correct|apply|fit)\b"
    rf"|[{UNSPACED}]{{0,8}}?(?:{_UNSPACED_NEGATION}|[吗嗎])"
)
_HEDGE = re.compile(r"\b(?:could|might|maybe|perhaps|possibly|leaning|some) (?:\w+ ){0,2}$")
_NEGATION_REACH = 120  # characters
_LETTER_OR_NUMBER = re.compile(r"[a-z]|[-+]?\d+")
_NEXT_WORD = re.compile(r" \w|'\w")
_MARKER = re.compile(r"^(?:#+|[-\u2022>]) ")
_DASH_AS_MINUS = re.compile(r"(?<!\w)[\u2010-\u2013\uff0d](?=\d)")
# Where these letters are labels, the article and the pronoun are not.
_AS_A_WORD = {
    "A": re.compile(r"(?<=\w )a(?= (?!(?:or|and|nor|is|because|since|as|but)\b)\w)"),
    "I": re.compile(r"\bI(?= (?:think|believe|would|am|choose)\b|'[dm]\b)"),
}
_STOPS = " .!\u3002\uff01"


def plain(text: str) -> str:
    """Normalises a text: lower case, no Markdown, & as "and", `_` and `-` in words as spaces."""
    text = text.casefold().replace("\u2019", "'").replace("\u2212", "-").replace("&", " and ")
    text = _DASH_AS_MINUS.sub("-", text)
    text = re.sub(r"(?<=\w)[_-](?=\w)", " ", text)
    text = re.sub(r"[*`\"\u201c\u201d]|(?<!\w)_|_(?!\w)", "", text)
    return re.sub(r"[^\S\n]+", " ", text).strip()


def denies(text: str) -> bool:
    """Whether the last clause of a plain text denies what follows it."""
    return bool(_NEGATION.search(_CLAUSE_END.split(text[-_NEGATION_REACH:])[-1]))


def _whole_word(word: str) -> str:
    """Returns a regex for the whole word, which skips the 2 of -2 and 2.5, and the C of C#."""
    before = rf"(?<!{_LETTER})" if re.match(_LETTER, word) else ""
    after = rf"(?!{_LETTER}|[#+])" if not re.match(f"[{UNSPACED}]", word[-1]) else ""
    if word[0].isdigit():
        before += r"(?<![-+])(?<!\d[.,/])"
    if word[-1].isdigit():
        after += r"(?![.,/]\d|%)"
    return f"{before}{re.escape(word)}{after}"


class LabelMatcher:
    def __init__(self, words: Sequence[str]) -> None:
        self._exact = {word.casefold(): index for index, word in enumerate(words)}
        self._as_words = [_AS_A_WORD[word] for word in words if word in _AS_A_WORD]
        self._index: dict[str, int] = {}
        for index, word in enumerate(map(plain, words)):
            for spelling in {word, word.rstrip(f"{_STOPS}?\uff1f")} - {""}:
                # Words that differ only in markup can be told apart only when written exactly.
                self._index[spelling] = INVALID if spelling in self._index else index
        # Longest first, so that "very negative" is never also "negative".
        longest = sorted(self._index, key=len, reverse=True)
        self._mention = re.compile("|".join(map(_whole_word, longest)) or "(?!)")

    def exact_label(self, text: str) -> int | None:
        """Returns the label that is all of the text but for markup, or None."""
        if text.strip().casefold() in self._exact:
            return self._exact[text.strip().casefold()]
        bare = _MARKER.sub("", plain(text))
        return self._index.get(bare, self._index.get(bare.strip(f"{_STOPS}'()[]")))

    def starts_longer_label(self, text: str) -> bool:
        """Whether the text is the start of a longer label."""
        start = plain(text)
        return any(word.startswith(start) and word != start for word in self._index)

    def any_in(self, text: str) -> bool:
        return bool(self._mention.search(plain(text)))

    def affirmed(self, text: str, is_stated: bool = False) -> set[int]:
        """Returns the labels that the text names and does not deny, with INVALID if in doubt."""
        if (index := self.exact_label(text)) is not None:
            return {index}
        for pattern in self._as_words:
            text = pattern.sub("one", text)
        text = plain(text).replace("anything but", "not")
        found = set()
        for mention in self._mention.finditer(text):
            word, (start, end) = mention[0], mention.span()
            if word == "no" and _NO_AS_A_DETERMINER.match(text, start):
                continue
            before = text[max(0, start - _NEGATION_REACH) : start]
            if denies(before) or _DENIED_AFTER.match(text, end):
                continue
            # As in "a hard one" and "2 reasons", but not in "Answer: B because".
            is_prose = _LETTER_OR_NUMBER.fullmatch(word) and _NEXT_WORD.match(text, end)
            is_the_value = is_stated and not start and word not in ("a", "i")
            is_doubtful = (is_prose and not is_the_value) or _HEDGE.search(before)
            found.add(INVALID if is_doubtful else self._index[word])
        return found


_TAG = "think|thinking|reasoning|thought"
# gpt-oss writes channels, whose markers a backend may have dropped.
_REASONING_END = re.compile(
    rf"</(?:{_TAG})>|\[/think\]|<\|channel\|>final\b.{{0,40}}?<\|message\|>|assistantfinal", re.I
)
REASONING_START = re.compile(rf"(?i:<(?:{_TAG})>|\[think\])|<\|channel\|>|^analysis[A-Z]")
_SPECIAL_TOKEN = re.compile(r"<\|\w+\|>|</s>|<end_of_turn>|</answer>")
_JSON_START = re.compile(r'\{\s*"')
_JSON_TRIES = 20
_FIELD = "answer|label|class|classification|category|prediction|sentiment|topic|type|verdict"
_ANSWER_KEY = re.compile(rf"(?:.*[_ ])?(?:{_FIELD})", re.I)
_ANNOUNCED = re.compile(
    rf"(\b(?:{_FIELD})[*_\"' ]{{0,5}}:|\bfinal answer is\b:?|<answer>|\\boxed\{{)[\s*]*(.+)", re.I
)
_CONCLUDED = re.compile(r"\b(?:answer|label|class|classification|category) is\b(.+)", re.I)
_RETRACTED = re.compile(
    r"\b(?:wait|actually|correction|on (?:reflection|second thoughts?))\b", re.I
)


class AnswerParser:
    def __init__(self, words: Sequence[str], is_chat: bool = True) -> None:
        self._labels, self._is_chat = LabelMatcher(words), is_chat

    def read(self, reply: Reply) -> tuple[int, Reason]:
        """Returns the index of the one label that the reply gives, or INVALID and why."""
        if reply.refusal:
            return INVALID, reply.refusal
        text = _REASONING_END.split(reply.text)[-1].strip()
        if REASONING_START.search(text):
            return INVALID, Reason.CUT_OFF
        text, is_cut = _SPECIAL_TOKEN.sub("", text).strip(), reply.finish == AT_THE_LIMIT
        if not text:
            return INVALID, Reason.CUT_OFF if is_cut else Reason.EMPTY
        first, has_more, _ = text.partition("\n")
        if not self._is_chat and has_more:
            found, is_cut = self._run_on(first, text), False
        else:
            found = self._unfinished(first, text) if is_cut else self._finished(text)
        if len(found) == 1 and INVALID not in found:
            return found.pop(), Reason.NONE
        return INVALID, Reason.CUT_OFF if is_cut else Reason.UNREADABLE

    def _run_on(self, first: str, text: str) -> set[int]:
        """Reads a base model's answer, which may go on to make up an item or change its mind."""
        found = self._finished(first)
        if not found or self._labels.exact_label(first) is not None:
            return found
        return found | self._finished(text)

    def _unfinished(self, first: str, text: str) -> set[int]:
        """Reads a cut-off answer. Only an opening label counts, as the rest might undo others."""
        if not self._is_chat:
            first = first.partition(". ")[0]
        is_whole = first != text or not self._labels.starts_longer_label(text)
        opens = self._labels.exact_label(first) is not None and is_whole
        return self._finished(first) | self._stated(text) if opens else set()

    def _finished(self, text: str) -> set[int]:
        if (index := self._labels.exact_label(text)) is not None:
            return {index}
        if fields := list(_json_fields(text)):
            return self._in_json(fields)
        if stated := self._stated(text):
            return stated | self._retractions(text, stated)
        lines = text.splitlines()
        if not self._labels.any_in(lines[0]) and not self._labels.any_in(lines[-1]):
            return set()
        return self._labels.affirmed(text)

    def _retractions(self, text: str, stated: set[int]) -> set[int]:
        """Returns the other labels that the text turns to, and does not come back from."""
        *before, after = _RETRACTED.split(text)
        if not before or not after.strip() or self._stated(after) & stated:
            return set()
        return self._labels.affirmed(after)

    def _in_json(self, fields: list[tuple[str, str]]) -> set[int]:
        if named := [value for key, value in fields if _ANSWER_KEY.fullmatch(key)]:
            return {index for value in named for index in self._labels.affirmed(value, True)}
        return {
            index for _, value in fields if (index := self._labels.exact_label(value)) is not None
        }

    def _stated(self, text: str) -> set[int]:
        """Returns the labels that the text announces, or has alone on its first or last line."""
        lines = [line for line in text.splitlines() if line.strip()]
        values = [
            value
            for field, value in _ANNOUNCED.findall(text)
            # "Topic: ..." may be a remark. "Answer: ..." is the answer, even with no label in it.
            if "answer" in field.casefold() or self._labels.any_in(value)
        ]
        conclusion = _CONCLUDED.search(lines[-1])
        if conclusion and self._labels.any_in(conclusion[1]):
            is_denied = denies(plain(lines[-1][: conclusion.start()]))
            values.append("" if is_denied else conclusion[1])
        found = {i for value in values for i in self._labels.affirmed(value, True) or {INVALID}}
        alone = [self._labels.exact_label(line) for line in lines]
        lead_in = plain(lines[-2]) if len(lines) > 1 else ""
        is_last_denied = lead_in.endswith(":") and denies(lead_in[:-1])
        if alone[0] is not None or (alone[-1] is not None and not is_last_denied):
            found |= {index for index in alone if index is not None}
        elif alone[-1] is not None:
            found.add(INVALID)
        return found


def parse_answer(
    answer: str, words: Sequence[str] | Mapping[str, str], cut_off: bool = False, chat: bool = True
) -> str | None:
    """Returns the one label word that an answer gives, or None; of a mapping, that word's class.

    `cut_off` says that it met its token limit, and `chat=False` that a base model wrote it.
    """
    if isinstance(words, str) or not all(isinstance(word, str) for word in words):
        raise TextclfError(f"words must be a list of the label words, as text, not {words!r}")
    listed, reply = list(words), Reply(answer or "", AT_THE_LIMIT if cut_off else "")
    index, reason = AnswerParser(listed, chat).read(reply)
    if reason:
        return None
    return words[listed[index]] if isinstance(words, Mapping) else listed[index]


def _json_fields(text: str) -> Iterator[tuple[str, str]]:
    """Yields each plain value of the text's JSON objects, with the key that it is under."""
    end = 0
    for start in islice(_JSON_START.finditer(text), _JSON_TRIES):
        if start.start() >= end:
            with suppress(ValueError, RecursionError):
                block, end = json.JSONDecoder().raw_decode(text, start.start())
                yield from list(_values("", block))


def _values(key: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _values(name, each)
    elif isinstance(value, list):
        for each in value:
            yield from _values(key, each)
    else:
        yield key, str(value)
