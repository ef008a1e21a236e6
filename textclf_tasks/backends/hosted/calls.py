"""One request to a server, and the ways in which it can fail."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from textclf_tasks.prompting.replies import Reply

_BYTES_A_TOKEN = 4  # about right for English
_AROUND_A_MESSAGE, _AROUND_A_PROMPT = 4, 64  # tokens that a chat template may add


class TokenCounts(NamedTuple):
    """In tokens."""

    prompt: int  # an estimate
    most_in_prompt: int
    most_in_answer: int | None

    @classmethod
    def of(cls, prompt: Any, limit: int | None, schema: object = "") -> "TokenCounts":
        """`prompt` is a text, its tokens, or messages."""
        if not isinstance(prompt, str) and all(isinstance(each, int) for each in prompt):
            return cls(len(prompt), len(prompt) + _AROUND_A_PROMPT, limit)
        texts = [prompt] if isinstance(prompt, str) else [each["content"] for each in prompt]
        size = sum(len(str(text).encode(errors="replace")) for text in (*texts, schema))
        around = _AROUND_A_MESSAGE * len(texts)
        # A token is at least a byte.
        return cls(size // _BYTES_A_TOKEN + around, size + 2 * around + _AROUND_A_PROMPT, limit)


class Call(NamedTuple):
    body: Mapping[str, Any]  # all that is sent but the credentials
    size: TokenCounts
    send: Callable[[], Reply]  # One try. It raises `Failure`.


class Endpoint(Protocol):
    at_once: int
    retries: int

    def call(self, context: Any, ending: Any, seed: int | None = None) -> Call:
        """For the arguments of one of lm-eval's requests. `seed` is set when sampling."""
