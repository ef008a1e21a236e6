"""The cost, time and tokens that runs took per item, where a server reported them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from textclf_tasks.backends.hosted.budget import Prices, format_money
from textclf_tasks.lab.records.run import Run

_HEADINGS = ("Cost per 1,000 items", "Seconds per item")


class Spending(NamedTuple):
    cost_per_1000: float | None
    seconds_per_item: float | None  # the median wait for an item's requests, summed
    tokens_in_per_item: float | None
    tokens_out_per_item: float | None

    def worded(self) -> tuple[str, str]:
        cost, seconds = self[:2]
        waited = "" if seconds is None else f"{seconds:.2f}"
        return "" if cost is None else format_money(cost), waited


def spending_of(runs: Sequence[Run]) -> Spending:
    """Returns the unweighted mean over the runs. A figure that any of them lacks is None."""
    each = [_of_one(run) for run in runs]
    return Spending._make(
        None if None in figures else float(np.mean(figures)) for figures in zip(*each, strict=True)
    )


def spending_headings(rows: Sequence[Spending]) -> dict[int, str]:
    """Returns the headings of the figures that some row has, by their place in `worded`."""
    return {i: text for i, text in enumerate(_HEADINGS) if any(row[i] is not None for row in rows)}


def _of_one(run: Run) -> Spending:
    tokens: list[Any] = [_known(run, name, np.mean) for name in ("tokens_in", "tokens_out")]
    # An item with no such count had no cached tokens.
    columns = map(run.reply_column, ("tokens_cached", "tokens_to_cache"))
    cached = [0 if each is None else float(np.nan_to_num(each).mean()) for each in columns]
    is_priced = "prices" in run.details and None not in tokens
    cost = 1000 * Prices.parse(run.details["prices"]).of(*tokens, *cached) if is_priced else None
    return Spending(cost, _known(run, "seconds", np.median), *tokens)


def _known(run: Run, name: str, average: Callable[[np.ndarray], Any]) -> float | None:
    values = run.reply_column(name)
    known = np.zeros(0) if values is None else values[np.isfinite(values)].astype(float)
    return float(average(known)) if known.size else None
