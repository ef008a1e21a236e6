"""What each system costs in size, time and money, and the cheapest that is as good as the best."""

from collections.abc import Iterator
from typing import NamedTuple

from textclf_tasks.lab.analysis.ranking import Ranking
from textclf_tasks.lab.analysis.scores import Entry
from textclf_tasks.lab.analysis.spending import spending_of, timing_of
from textclf_tasks.lab.runs.formatting import compact, points

Costs = dict[Entry, float]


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
            return f"{lead}, no cheaper system is as good as the best, {self.best}."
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
    return {kind: own for kind, own in costs.items() if len(own) > 1}


def cheapest(column: Ranking, costs: Costs) -> Entry | None:
    best = _candidates(column)[0]

    def is_close(entry: Entry) -> bool:
        # On few items, even a constant answer is not shown to be worse.
        return entry.value > (column.majority or 0) and not column.test_of(best, entry).differs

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
