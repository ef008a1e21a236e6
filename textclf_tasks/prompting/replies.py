"""What a model gave back for one request, and why that may be no answer."""

from dataclasses import dataclass
from enum import IntEnum

INVALID = -1
# How a reply ended. Empty where that is not known.
FINISHED, AT_THE_LIMIT, FILTERED = "stop", "length", "refused"
USAGE = ("tokens_in", "tokens_out", "seconds")


class Reason(IntEnum):
    """Why a reply gives no label. Records store these numbers."""

    NONE = 0
    CUT_OFF = 1
    REFUSED = 2
    EMPTY = 3
    UNREADABLE = 4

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


class ReplyText(str):
    """A reply in the form that lm-eval passes from a backend to a task."""

    reply: Reply

    @classmethod
    def of(cls, reply: Reply) -> "ReplyText":
        text = cls("" if reply.finish == FILTERED else reply.text)
        text.reply = reply
        return text


# Signed. Raise it with any change to how answers, or first tokens, are read.
PARSER_VERSION = 2
