"""What a model gave back for one request, and why that may be no answer."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

from textclf_tasks.spec.credentials import HIDDEN

INVALID = -1
# How a reply ended. Empty where that is not known.
FINISHED, AT_THE_LIMIT, FILTERED, TOO_LONG = "stop", "length", "refused", "too_long"
TOKEN_COUNTS = ("tokens_in", "tokens_out", "tokens_cached", "tokens_to_cache")
USAGE = (*TOKEN_COUNTS, "seconds")


class Reason(IntEnum):
    """Why a reply gives no label. Records store these numbers."""

    NONE = 0
    CUT_OFF = 1
    REFUSED = 2
    EMPTY = 3
    UNREADABLE = 4
    TOO_LONG = 5

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ") if self else ""


@dataclass(frozen=True)
class Reply:
    text: str = ""
    finish: str = ""
    top: tuple[tuple[str, float], ...] = ()  # the likeliest first tokens, with log-probabilities
    score: float | None = None  # of a continuation that the request gave
    reasoning: str = ""  # where a server sends it apart from the answer
    tokens_in: int | None = None
    tokens_out: int | None = None
    seconds: float | None = None
    # Of `tokens_in`: those read from the server's cache of prompts, and those written to it.
    tokens_cached: int | None = None
    tokens_to_cache: int | None = None
    model: str = ""  # as the server names the one that answered

    def without(self, keys: Iterable[str]) -> "Reply":
        """Returns the reply with any of these keys hidden, since a server may echo one."""
        text, reasoning = self.text, self.reasoning
        for key in keys:
            text, reasoning = text.replace(key, HIDDEN), reasoning.replace(key, HIDDEN)
        return replace(self, text=text, reasoning=reasoning)

    @property
    def refusal(self) -> Reason:
        """Why the server would not answer, if it would not."""
        return {FILTERED: Reason.REFUSED, TOO_LONG: Reason.TOO_LONG}.get(self.finish, Reason.NONE)

    @property
    def is_answer(self) -> bool:
        """Whether the model wrote or scored anything."""
        has_output = self.text or self.reasoning or self.top or self.finish == AT_THE_LIMIT
        return not self.refusal and bool(has_output or self.score is not None)


# Signed. Raise it with any change to how answers, or first tokens, are read.
PARSER_VERSION = 3
