"""One request to a server, its size, and the interface of what makes it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from textclf_tasks.prompting.replies import Reply

_BYTES_PER_TOKEN = 4  # about right for English
_MESSAGE_OVERHEAD, _PROMPT_OVERHEAD = 4, 64  # tokens that a chat template may add


class TokenCounts(NamedTuple):
    """The size of a request, as known before it is sent."""

    prompt: int  # an estimate
    max_prompt: int
    max_answer: int | None

    @classmethod
    def of(cls, prompt: Any, limit: int | None, schema: object = "") -> "TokenCounts":
        """Estimates the size of `prompt`, which is a text, its tokens, or messages."""
        if not isinstance(prompt, str) and all(isinstance(each, int) for each in prompt):
            return cls(len(prompt), len(prompt) + _PROMPT_OVERHEAD, limit)
        texts = [prompt] if isinstance(prompt, str) else [each["content"] for each in prompt]
        size = sum(len(str(text).encode(errors="replace")) for text in (*texts, schema))
        overhead = _MESSAGE_OVERHEAD * len(texts)
        most = size + 2 * overhead + _PROMPT_OVERHEAD  # A token is at least a byte.
        return cls(size // _BYTES_PER_TOKEN + overhead, most, limit)


class Call(NamedTuple):
    body: Mapping[str, Any]  # all that is sent but the credentials
    size: TokenCounts
    send: Callable[[], Reply]  # One try. It raises `Failure`.


class Endpoint(Protocol):
    concurrency: int
    retries: int
    timeout: float | None  # seconds for one whole try

    def call(self, context: Any, ending: Any, seed: int | None = None) -> Call:
        """Builds the call for one lm-eval request's arguments. `seed` is set when sampling."""
