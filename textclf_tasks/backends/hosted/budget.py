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
    """The price of a million tokens in and of a million out, in any currency."""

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


def format_money(amount: float) -> str:
    """Formats an amount with at least two significant digits, and never an exponent."""
    places = 2 if amount <= 0 else max(2, 1 - math.floor(math.log10(amount)))
    return f"{amount:,.{places}f}"


@dataclass(eq=False)
class Budget:
    """Limits requests and cost. A request in flight counts at the most that it can cost."""

    max_requests: int | None = None
    max_cost: float | None = None
    requests: int = 0
    spent: float = 0.0  # by the models that have prices
    answers: int = 0
    uncounted: int = 0  # requests in `spent` at their most, for want of the server's counts
    on_progress: Callable[[int], object] = lambda items: None
    _reserved: float = 0.0

    def __reduce__(self) -> tuple[type, tuple[int, float]]:
        """Pickles as a budget of zero, since what another process sends could not be counted."""
        return Budget, (0, 0.0)

    def refusal(self, worst_cost: float) -> LimitReached | None:
        """Returns the error to raise if one more request could pass a limit."""
        if self.max_requests is not None and self.requests >= self.max_requests:
            return LimitReached(f"max_requests is {self.max_requests:,}, and that many were sent")
        if self.max_cost is not None and self.spent + self._reserved + worst_cost > self.max_cost:
            return LimitReached(
                f"max_cost is {format_money(self.max_cost)}, and one more request might pass it"
            )
        return None

    def reserve(self, worst_cost: float) -> None:
        self.requests += 1
        self._reserved += worst_cost

    def settle(self, worst_cost: float, cost: float, is_counted: bool) -> None:
        self._reserved -= worst_cost
        self.spent += cost
        self.uncounted += bool(cost) and not is_counted

    def worded(self) -> str:
        sent = f"Requests sent: {self.requests:,}."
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


def cost_of(prices: Prices | None, size: TokenCounts, reply: Reply) -> float:
    """Returns a reply's cost, assuming the most tokens where the server gave no count."""
    if prices is None:
        return 0.0
    tokens_in = size.max_prompt if reply.tokens_in is None else reply.tokens_in
    tokens_out = (size.max_answer or 0) if reply.tokens_out is None else reply.tokens_out
    return prices.of(tokens_in, tokens_out)
