"""Scores labels from a server's list of the likeliest first tokens. Its tokenizer is not known."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from textclf_tasks.errors import TextclfError
from textclf_tasks.prompting.answer_parser import REASONING_START
from textclf_tasks.prompting.replies import Reason, Reply
from textclf_tasks.prompting.wording import Wording
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.task import TaskSpec

_ROUNDING = 1e-6  # of a list's total probability
_JUST_UNDER = 1e-4  # so that a label outside the list never ties with one inside it
_SPACE = " \t\r\n\u2581\u0120"  # also as SentencePiece and byte-level tokenizers spell it
# These open a sentence far more often than they open "animal" or "theatre".
_OPENERS = re.compile(
    "an|and|as|at|be|but|by|for|he|her|here|if|in|is|it|its|my|no|not|of|on|or|so|the|this|to|we"
)


_ESCAPED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")
REASONS_FIRST = (
    "the model reasons before it answers, so its first token is no label. Turn that off with "
    "--gen_kwargs reasoning_effort=none (on vLLM or llama.cpp, --gen_kwargs "
    """'{"chat_template_kwargs": {"enable_thinking": false}}'), or use --mode generate"""
)


def begins_reasoning(reply: Reply) -> bool:
    """Whether the listed tokens are the first of the model's reasoning, and not of its answer."""
    tokens, answer = [token.strip(_SPACE) for token, _ in reply.top], reply.text.lstrip()
    if not tokens or REASONING_START.match(tokens[0]) or REASONING_START.match(answer):
        return bool(tokens)
    return bool(reply.reasoning.strip()) and not (tokens[0] and answer.startswith(tokens[0]))


class FirstTokenScores(NamedTuple):
    scores: list[float]  # with an upper bound for each label outside the list
    unlisted: int
    reason: Reason


class FirstToken:
    def __init__(self, words: Sequence[str], labels: Sequence[int] = ()) -> None:
        """Takes each word's label, by default its place. A label may have several words."""
        self._words = list(zip(labels or range(len(words)), words, strict=True))
        self._started_by = lru_cache(maxsize=4096)(self._labels_started_by)

    def read(self, reply: Reply) -> FirstTokenScores:
        count = len(dict(self._words))
        if reply.refusal or not reply.top:
            return FirstTokenScores([0.0] * count, 0, reply.refusal or Reason.EMPTY)
        if begins_reasoning(reply):
            raise TextclfError(REASONS_FIRST)
        scores, shared = np.full(count, -np.inf), -math.inf
        starts = [(token, p, self._started_by(token.strip(_SPACE))) for token, p in reply.top]
        starts = [each for each in starts if each[2]]
        for token, logprob, started in starts:
            if len(started) == 1:
                # Where "person" is a token, "pe" starts some other word.
                longer = (other for other, _, its in starts if its == started and other != token)
                if any(other.rstrip(_SPACE).startswith(token) for other in longer):
                    continue
                scores[started[0]] = np.logaddexp(scores[started[0]], logprob)
            else:
                shared = max(shared, logprob)
        logprobs = [logprob for _, logprob in reply.top]
        left_over = max(1 - sum(map(math.exp, logprobs)), _ROUNDING)
        bound = min(*logprobs, math.log(left_over)) - _JUST_UNDER
        reason = Reason.NONE if scores.max() > shared else Reason.UNREADABLE
        unlisted = np.isinf(scores)
        scores[unlisted] = bound
        return FirstTokenScores(scores.tolist(), 0 if reason else int(unlisted.sum()), reason)

    def _labels_started_by(self, token: str) -> list[int]:
        if _ESCAPED_BYTE.search(token):
            return self._labels_started_by_bytes(token)
        start = token.casefold()
        may_be_a_part = len(token.encode(errors="replace")) > 1 and not _OPENERS.fullmatch(start)
        started = (
            label
            for label, word in self._words
            if (token == word if len(word) == 1 else start == _first_word(word))
            or (may_be_a_part and word.casefold().startswith(start))
        )
        return sorted(set(started))

    def _labels_started_by_bytes(self, token: str) -> list[int]:
        """Matches a token that ends inside a character. One byte alone starts too many others."""
        escaped = _ESCAPED_BYTE.sub(lambda byte: chr(0xDC00 + int(byte[1], 16)), token)
        start = escaped.removeprefix("bytes:").lstrip().encode(errors="surrogateescape")
        started = (
            label
            for label, word in self._words
            if any(each.encode().startswith(start) for each in (word, word.capitalize()))
        )
        return sorted(set(started)) if len(start) > 1 else []

    def alike(self) -> list[str]:
        """Returns two labels' words that any tokenizer may well begin with one token, or []."""
        ordered = sorted(self._words, key=lambda each: _first_word(each[1]))
        for place, (label, word) in enumerate(ordered, 1):
            for other, later in islice(ordered, place, None):
                if not _first_word(later).startswith(_first_word(word)):
                    break
                if other != label:
                    return [word, later]
        return []


def _first_word(word: str) -> str:
    first = re.match(r"[^\W_]+|.", word.casefold())
    return first[0] if first else ""


def first_token_warning(task: TaskSpec, options: Options) -> str | None:
    """Returns a warning if the prompt makes it likely that the first token is no label."""
    wording, template = Wording(task, options), f"Template {options.template} of {task.name}"
    text = f"{wording.instruction} {wording.lead} {wording.cue}".casefold()
    if not all(word.casefold() in text for word in task.yes_no or wording.words):
        fix = "add --ask_for words" if task.generate else "give the task a `generate:` line"
        return f"{template} does not name the labels, so few may be listed; {fix}."
    if options.ask_for and not options.hides_classes and wording.template.generate:
        return f"{template} adds its own `generate:` line, but top_logprobs reads only one token."
    return None
