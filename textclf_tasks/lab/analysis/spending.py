"""The cost, time and tokens that runs took per item."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from textclf_tasks.backends.hosted.budget import format_money
from textclf_tasks.lab.runs.run import Run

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


def timing_of(runs: Sequence[Run]) -> tuple[float | None, str | None]:
    """Returns the mean seconds per item and the device, if all the runs were timed on one."""
    devices = {run.details.device for run in runs}
    if len(devices) > 1 or not (device := devices.pop()):
        return None, None
    return float(np.mean([run.details.seconds_per_item or 0 for run in runs])), device


def spending_columns(runs: Sequence[Run]) -> dict[str, Any]:
    """Returns an export's columns. The seconds are on the `device` or, with none, a server's."""
    seconds, device = timing_of(runs)
    return spending_of(runs)._asdict() | ({"seconds_per_item": seconds} if device else {})


def spending_headings(rows: Sequence[Spending]) -> dict[int, str]:
    """Returns the headings of the figures that some row has, by their place in `worded`."""
    return {i: text for i, text in enumerate(_HEADINGS) if any(row[i] is not None for row in rows)}


def _of_one(run: Run) -> Spending:
    tokens: list[Any] = [_known(run, name, np.mean) for name in ("tokens_in", "tokens_out")]
    # An item with no such count had no cached tokens.
    columns = map(run.reply_column, ("tokens_cached", "tokens_to_cache"))
    cached = [0 if each is None else float(np.nan_to_num(each).mean()) for each in columns]
    prices = run.details.prices
    cost = 1000 * prices.of(*tokens, *cached) if prices and None not in tokens else None
    return Spending(cost, _known(run, "seconds", np.median), *tokens)


def _known(run: Run, name: str, average: Callable[[np.ndarray], Any]) -> float | None:
    values = run.reply_column(name)
    known = np.zeros(0) if values is None else values[np.isfinite(values)].astype(float)
    return float(average(known)) if known.size else None
