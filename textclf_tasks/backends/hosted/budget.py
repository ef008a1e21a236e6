"""A request to a server, its size and its price, and the limits on what a sweep may spend."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from textclf_tasks.errors import LimitReached, TextclfError
from textclf_tasks.prompting.replies import Reply
from textclf_tasks.spec.fields import as_amount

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


@runtime_checkable
class Endpoint(Protocol):
    concurrency: int
    retries: int
    timeout: float | None  # seconds for one whole try
    version_argument: str = "revision"  # of `model_args`, to tell two models of one name apart

    def call(self, context: Any, ending: Any, seed: int | None = None) -> Call:
        """Builds the call for one lm-eval request's arguments. `seed` is set when sampling."""


class Prices(NamedTuple):
    """The prices of a million tokens, in any currency. The cache's are by default the prompt's."""

    prompt: float
    answer: float
    cache_read: float
    cache_write: float

    @classmethod
    def parse(cls, given: object) -> "Prices":
        parts = given if isinstance(given, list | tuple) else str(given).split(",")
        if not 2 <= len(parts) <= 4:
            raise TextclfError(
                "prices must be two numbers, for a million tokens in and out, such as 0.20,1.20, "
                f"and then perhaps those for reading and writing the cache; not {given!r}"
            )
        amounts = [as_amount("a price", each) for each in parts]
        return cls(*[*amounts, amounts[0], amounts[0]][:4])

    @property
    def stored(self) -> list[float]:
        return list(self[:2] if self.cache_read == self.cache_write == self.prompt else self)

    def of(self, tokens_in: float, tokens_out: float, read: float = 0, written: float = 0) -> float:
        """Returns a cost. The tokens `read` from the cache and `written` to it count as in."""
        counts = max(tokens_in - read - written, 0), tokens_out, read, written
        return sum(count * price for count, price in zip(counts, self, strict=True)) / 1e6

    def most(self, tokens_in: float, tokens_out: float) -> float:
        """Returns the cost if every token in has the highest price that it can."""
        highest = max(self.prompt, self.cache_read, self.cache_write)
        return (tokens_in * highest + tokens_out * self.answer) / 1e6


def format_money(amount: float) -> str:
    """Formats an amount with at least two significant digits, and never an exponent."""
    places = 2 if amount <= 0 else max(2, 1 - math.floor(math.log10(amount)))
    return f"{amount:,.{places}f}"


@dataclass(eq=False)
class Budget:
    """Limits requests and cost. A request in flight counts at the most that it can cost."""

    max_requests: int | None = None
    max_cost: float | None = None
    retry_refused: bool = False  # Stored refusals and blanks are asked for again.
    requests: int = 0
    spent: float = 0.0  # by the models that have prices
    answers: int = 0
    uncounted: int = 0  # requests in `spent` at their most, for want of the server's counts
    on_progress: Callable[[int], object] = lambda items: None
    most_past_limit: int = 0  # the longest answer that passed its limit on tokens
    most_added: int = 0  # tokens in, beyond all that a prompt could have: a server's own prompt
    last_refusal: str = ""  # in the server's words
    storage_error: str = ""  # An answer could not be stored, so no other is bought.
    _reserved: float = 0.0

    def __reduce__(self) -> tuple[type, tuple[int, float]]:
        """Pickles as a budget of zero, since what another process sends could not be counted."""
        return Budget, (0, 0.0)

    def worst_cost(self, prices: Prices | None, size: TokenCounts) -> float:
        """Returns what to hold back for a request. Some servers do not limit reasoning."""
        longest = max(size.max_answer or 0, 2 * self.most_past_limit)
        return prices.most(size.max_prompt + 2 * self.most_added, longest) if prices else 0.0

    def refusal(self, worst_cost: float) -> LimitReached | None:
        """Returns the error to raise if one more request could pass a limit."""
        if self.storage_error:
            return LimitReached(f"no more answers are bought, since {self.storage_error}")
        if self.max_requests is not None and self.requests >= self.max_requests:
            return LimitReached(f"max_requests is {self.max_requests:,}, and that many were sent")
        if self.max_cost is not None and self.spent + self._reserved + worst_cost > self.max_cost:
            why = "one more request might pass it"
            if self.spent > self.max_cost:
                why = "the server passed it, by billing more tokens than it was allowed"
            return LimitReached(f"max_cost is {format_money(self.max_cost)}, and {why}")
        return None

    def most_in_flight(self, answers: int) -> float:
        """Returns how many requests may be out, once so many have kept to their limit on tokens."""
        if self.max_cost is None:
            return math.inf
        return 1 if self.most_past_limit else max(answers, 1)

    def reserve(self, worst_cost: float) -> None:
        self.requests += 1
        self._reserved += worst_cost

    def settle(
        self, reserved: float, prices: Prices | None, size: TokenCounts, billed: Reply | None
    ) -> None:
        """Counts what a request cost, assuming the most where the server gave no count."""
        self._reserved -= reserved
        if not (prices and billed):
            return
        if billed.tokens_in is None or billed.tokens_out is None:
            self.spent += reserved
            self.uncounted += 1
            return
        cached = billed.tokens_cached or 0, billed.tokens_to_cache or 0
        self.spent += prices.of(billed.tokens_in, billed.tokens_out, *cached)
        self.most_added = max(self.most_added, billed.tokens_in - size.max_prompt)
        if billed.tokens_out > (size.max_answer or math.inf):
            self.most_past_limit = max(self.most_past_limit, billed.tokens_out)

    def worded(self) -> str:
        sent = f"Requests sent: {self.requests:,}."
        if self.most_past_limit and self.max_cost is not None:
            sent += (
                f" The server billed up to {self.most_past_limit:,} tokens for an answer, past "
                "the limit, so requests went one at a time, and max_cost allowed for twice that."
            )
        if self.uncounted:
            return (
                f"{sent} The server gave no count of tokens for {self.uncounted:,} of them, so the "
                f"cost is not known. At their largest possible size it is "
                f"{format_money(self.spent)}."
            )
        return (
            f"{sent} They cost {format_money(self.spent)} at the prices given."
            if self.spent
            else sent
        )
