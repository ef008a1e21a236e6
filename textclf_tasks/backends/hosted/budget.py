"""What a hosted model charges, and how much one command may ask and spend."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from textclf_tasks.backends.hosted.calls import TokenCounts
from textclf_tasks.errors import LimitReached, TextclfError
from textclf_tasks.prompting.replies import Reply
from textclf_tasks.spec.fields import as_amount


class Prices(NamedTuple):
    """For a million tokens, in any currency."""

    prompt: float
    answer: float

    @classmethod
    def parse(cls, given: object) -> "Prices":
        parts = given if isinstance(given, list | tuple) else str(given).split(",")
        if len(parts) != 2:
            raise TextclfError(
                "prices must be two numbers, for a million tokens in and out, such as 0.15,0.60; "
                f"not {given!r}"
            )
        return cls(*(as_amount("a price", each) for each in parts))

    def of(self, tokens_in: Any, tokens_out: Any) -> Any:
        return (tokens_in * self.prompt + tokens_out * self.answer) / 1e6


def money(amount: float) -> str:
    """With two digits that say something, and never an exponent."""
    places = 2 if amount <= 0 else max(2, 1 - math.floor(math.log10(amount)))
    return f"{amount:,.{places}f}"


@dataclass(eq=False)
class Budget:
    """A request counts from when it is sent, at the most that it can cost."""

    max_requests: int | None = None
    max_cost: float | None = None
    requests: int = 0
    spent: float = 0.0  # by the models that have prices
    answers: int = 0
    uncounted: int = 0  # requests in `spent` at their most, for want of the server's counts
    on_progress: Callable[[int], object] = lambda items: None
    _reserved: float = 0.0

    def __reduce__(self) -> tuple[type, tuple[int, float]]:
        """A copy in another process could not be counted, so it may send nothing."""
        return Budget, (0, 0.0)

    def refusal(self, most: float) -> LimitReached | None:
        if self.max_requests is not None and self.requests >= self.max_requests:
            return LimitReached(f"max_requests is {self.max_requests:,}, and that many were sent")
        if self.max_cost is not None and self.spent + self._reserved + most > self.max_cost:
            return LimitReached(
                f"max_cost is {money(self.max_cost)}, and one more request might pass it"
            )
        return None

    def reserve(self, most: float) -> None:
        self.requests += 1
        self._reserved += most

    def settle(self, most: float, cost: float, is_counted: bool) -> None:
        self._reserved -= most
        self.spent += cost
        self.uncounted += bool(cost) and not is_counted

    def worded(self) -> str:
        sent = f"Requests sent: {self.requests:,}."
        if self.uncounted:
            return (
                f"{sent} The server gave no count of tokens for {self.uncounted:,} of them, so the "
                f"cost is not known. At their largest possible size it is {money(self.spent)}."
            )
        return f"{sent} They cost {money(self.spent)} at the prices given." if self.spent else sent


def cost_of(prices: Prices | None, size: TokenCounts, reply: Reply) -> float:
    """Where the server gave no count of tokens, the most that it can be."""
    if prices is None:
        return 0.0
    tokens_in = size.most_in_prompt if reply.tokens_in is None else reply.tokens_in
    tokens_out = (size.most_in_answer or 0) if reply.tokens_out is None else reply.tokens_out
    return prices.of(tokens_in, tokens_out)
