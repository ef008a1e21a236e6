"""What each chart shows: score against shots, training step and cost."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.analysis.costs import cheapest, costs_in
from textclf_tasks.lab.analysis.leaderboard import Board, across_shots
from textclf_tasks.lab.analysis.ranking import Ranking
from textclf_tasks.lab.analysis.scores import Entry
from textclf_tasks.lab.analysis.standing import is_ours
from textclf_tasks.lab.runs.formatting import compact
from textclf_tasks.lab.runs.naming import system_key, variant_tags
from textclf_tasks.lab.runs.run import TrainingStage

MOST_LINES = 8
SHOTS, STEP = "Shots", "Training step"

Lines = dict[str, list[tuple[float, Entry]]]  # by name, from left to right


@dataclass(frozen=True)
class Chart:
    axis: str
    title: str
    columns: Sequence[Ranking]  # whose scores it shows
    lines: Lines  # the most telling first
    levels: dict[str, float] = field(default_factory=dict)

    @property
    def is_over_shots(self) -> bool:
        return self.axis.startswith(SHOTS)

    @cached_property
    def named(self) -> list[str]:
        """The lines that have a colour, which a user's get before ours. The others are grey."""
        names = sorted(self.lines, key=lambda name: is_ours(self.lines[name][0][1].runs[0]))
        return sorted(names[:MOST_LINES])

    @property
    def caption(self) -> str:
        some = f" ({MOST_LINES} of {len(self.lines)} named)"
        return self.title + (some if len(self.lines) > MOST_LINES else "")

    def scale(self) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
        """Returns where a value lies on the axis, and a few ticks that span the values."""
        values = sorted({x for line in self.lines.values() for x, _ in line})
        rounds = [digit * 10.0**power for power in range(-9, 17) for digit in (1, 2, 5)]
        place: Callable[[float], float] = values.index
        ticks, low, high = values, values[0], values[-1]
        if not self.is_over_shots and self.axis != STEP:  # a cost
            spans = (
                e[bisect_right(e, low) - 1 : bisect_left(e, high) + 1] for e in _thinner(rounds)
            )
            place, ticks = math.log10, next(each for each in spans if len(each) <= 6)
        elif self.axis == STEP:
            gap = int(next(each for each in rounds if each >= 1 and 5 * each >= high - low))
            place, ticks = float, list(range(int(low) // gap * gap, int(high) + gap, gap))
        return place, [
            (place(each), str(each) if self.is_over_shots else compact(each)) for each in ticks
        ]

    def points(self) -> Iterator[tuple[str, list[float], list[Entry]]]:
        """Yields each line's name, places and entries. Over shots, lines stand a little apart."""
        (place, ticks), named = self.scale(), self.named
        step = (ticks[-1][0] - ticks[0][0]) / 100 if self.is_over_shots else 0
        others = [name for name in self.lines if name not in named]
        for name in (*others, *named):
            shift = step * (named.index(name) - (len(named) - 1) / 2) if name in named else 0
            line = self.lines[name]
            yield name, [place(x) + shift for x, _ in line], [entry for _, entry in line]


def shots_title(per_class: bool) -> str:
    return f"{SHOTS} of each class" if per_class else SHOTS


def _thinner(rounds: list[float]) -> list[list[float]]:
    return [rounds, rounds[::3], rounds[::9], rounds[::18]]


@dataclass(frozen=True)
class Plot:
    """The charts of one SVG file."""

    title: str
    charts: list[Chart]


def plots_of(boards: Sequence[Board], notes: list[str]) -> list[Plot]:
    plots = [Plot(f"Score against shots: {each.title}", [each]) for each in _over_shots(boards)]
    for board in boards:
        charts = [chart for column in board.columns for chart in _of_column(column, notes)]
        for axis, same_axis in grouped(charts, lambda chart: chart.axis).items():
            plots.append(
                Plot(f"Score against {axis[0].lower()}{axis[1:]}: {board.title}", same_axis)
            )
    return plots


def styles_of(plots: Sequence[Plot]) -> dict[str, int]:
    """Numbers the named lines of all the plots, so that each keeps its colour and its marker."""
    names = (name for plot in plots for chart in plot.charts for name in chart.named)
    return {name: number for number, name in enumerate(dict.fromkeys(names))}


def levels_of(column: Ranking, with_trained: bool = True) -> dict[str, float]:
    """Returns the scores to draw across a chart: the majority class, and the best on all data."""
    levels = {} if column.majority is None else {"majority class": column.majority}
    trained = list(column.supervised.values())[:1] if with_trained else []
    return levels | {entry.name: entry.value for entry in trained}


def _over_shots(boards: Sequence[Board]) -> Iterator[Chart]:
    for per_class, points in across_shots(boards):
        lines: Lines = {}
        for shots, column in points:
            for system, entry in column.entries.items():
                if entry.is_ranked:
                    lines.setdefault(system, []).append((shots, entry))
        if len({shots for line in lines.values() for shots, _ in line}) < 2:
            continue
        first = points[0][1]
        title = first.title + (f", {i.n:,} {i.split} items" if (i := first.items) else "")
        longest = sorted(lines.items(), key=lambda pair: (-len(pair[1]), -pair[1][-1][1].value))
        axis = shots_title(per_class)
        yield Chart(axis, title, [c for _, c in points], dict(longest), levels_of(first))


def _of_column(column: Ranking, notes: list[str]) -> Iterator[Chart]:
    found = {STEP: _steps(column, notes)}
    for axis, costs in costs_in(column).items():
        # First the one to buy, and then those that no cheaper system outscores.
        chosen, by_score = cheapest(column, costs), sorted(costs, key=lambda entry: -entry.value)
        front = {
            e for n, e in enumerate(by_score) if all(costs[o] > costs[e] for o in by_score[:n])
        }
        by_score.sort(key=lambda entry: (entry is not chosen, entry not in front))
        found[axis] = {entry.name: [(costs[entry], entry)] for entry in by_score}
    for axis, lines in found.items():
        if len({x for line in lines.values() for x, _ in line}) > 1:
            yield Chart(axis, column.title, [column], lines, levels_of(column, with_trained=False))


def _steps(column: Ranking, notes: list[str]) -> Lines:
    ranked = (entry for entry in column.entries.values() if entry.is_ranked)
    points = [(each.stage, each) for each in ranked if each.stage and each.stage.step is not None]
    lines: Lines = {}
    for alike in grouped(points, lambda pair: (pair[0].series, _usage(pair[1]))).values():
        stage, first = alike[0]
        parts = {stage.series: alike}
        if _repeated_steps(alike):  # The callback's steps and the folders may be of one run.
            parts = grouped(alike, lambda pair: re.sub(r"\d+$", "*", pair[0].label))
        tags = ", ".join(variant_tags(first.runs[0]))
        for series, checkpoints in parts.items():
            name = f"{series} [{tags}]" if tags else series
            twice = _repeated_steps(checkpoints)
            if not twice and name not in lines:
                lines[name] = sorted(((s.step or 0, e) for s, e in checkpoints), key=itemgetter(0))
                continue
            where = f" at step {twice[0]}" if twice else ""
            note = (
                f"{stage.series} has no curve, because it names two models{where}. Remove one's "
                "records, or run it again with another name."
            )
            if note not in notes:
                notes.append(note)
    return lines


def _repeated_steps(points: Sequence[tuple[TrainingStage, Entry]]) -> list[int | None]:
    return [
        step for step, at_step in grouped(points, lambda pair: pair[0].step).items() if at_step[1:]
    ]


def _usage(entry: Entry) -> object:
    """Returns all that identifies the entry's system, except its weights."""
    run = entry.runs[0]
    return run.model.backend, run.model.dtype, system_key(run)[1:]
