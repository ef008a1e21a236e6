"""What runs cost in size, time and money, and the cheapest system that is as good as the best."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from textclf_tasks.backends.hosted.budget import format_money
from textclf_tasks.lab.analysis.ranking import Ranking
from textclf_tasks.lab.analysis.scores import Entry
from textclf_tasks.lab.runs.formatting import compact, points
from textclf_tasks.lab.runs.run import Run

_HEADINGS = ("Cost per 1,000 items", "Seconds per item")
Costs = dict[Entry, float]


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


class Cheapest(NamedTuple):
    by: str  # the kind of cost
    best: str
    name: str | None  # None where no system of known cost will do
    cost: float | None
    largest_loss: float | None  # that the 95% interval of its gap to the best allows
    unknown: int  # how many systems have no such cost

    def __str__(self) -> str:
        others = f" That cost is not known for {self.unknown} of the rows."
        return self._finding() + (others if self.unknown else "")

    def _finding(self) -> str:
        lead = f"By {self.by[0].lower()}{self.by[1:]}"
        if self.cost is None or self.largest_loss is None:
            return (
                f"{lead}, every system that has a figure is shown to be worse than {self.best}, "
                "or scores no more than the majority class."
            )
        if self.name == self.best:
            best = f"{self.best}, at {compact(self.cost)}"
            return f"{lead}, no cheaper system is as good as the best, {best}."
        return (
            f"{lead}, the cheapest system that is not shown to be worse than {self.best} is "
            f"{self.name}, at {compact(self.cost)}. It may lose up to "
            f"{points(self.largest_loss)} points."
        )


def _candidates(column: Ranking) -> list[Entry]:
    trained = (entry for entry in column.supervised.values() if entry.score and entry.is_ranked)
    return sorted([*column.tested, *trained], key=lambda entry: -entry.value)


def _final_candidates(column: Ranking) -> list[Entry]:
    """Returns the candidates, of a training run only the last step."""
    entries = _candidates(column)
    stages = sorted((each.stage for each in entries if each.stage), key=lambda s: s.step or 0)
    last = {stage.series: stage.step for stage in stages}
    return [e for e in entries if not e.stage or e.stage.step == last[e.stage.series]]


def costs_in(column: Ranking) -> dict[str, Costs]:
    """Returns each kind of cost that two systems have."""
    costs: dict[str, Costs] = {}
    for entry in _final_candidates(column):
        seconds, device = timing_of(entry.runs)
        known = {
            "Parameters": entry.parameters,
            f"Milliseconds per item on {device}": 1000 * (seconds or 0),
            "Cost per 1,000 items": spending_of(entry.runs).cost_per_1000,
        }
        for kind, cost in known.items():
            if cost and 1e-9 <= cost < 1e15:
                costs.setdefault(kind, {})[entry] = cost
    return {kind: by_entry for kind, by_entry in costs.items() if len(by_entry) > 1}


def cheapest(column: Ranking, costs: Costs) -> Entry | None:
    best, *others = _candidates(column)

    def is_close(entry: Entry) -> bool:
        is_worse = column.test_of(best, entry).rules_out(1 + len(others))
        # On few items, even a constant answer is not shown to be worse.
        return entry.value > (column.majority or 0) and not is_worse

    close = (each for each in costs if each is best or is_close(each))
    return min(close, key=costs.__getitem__, default=None)


def cheapest_in(column: Ranking) -> Iterator[Cheapest]:
    for kind, costs in costs_in(column).items():
        best, entry = _candidates(column)[0], cheapest(column, costs)
        unknown = len(_final_candidates(column)) - len(costs)
        if entry is None:
            yield Cheapest(kind, best.name, None, None, None, unknown)
            continue
        loss = 0.0
        if entry is not best:
            test = column.test_of(best, entry)
            loss = test.gap.high if test.entries[0] is best else -test.gap.low
        yield Cheapest(kind, best.name, entry.name, costs[entry], loss, unknown)
