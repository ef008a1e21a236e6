"""Score against training step, and against the number of parameters."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.records.naming import system_key, variant_tags
from textclf_tasks.lab.records.run import TrainingStage
from textclf_tasks.lab.report.ablations import MOST_LINES
from textclf_tasks.lab.report.leaderboard import Board
from textclf_tasks.lab.report.ranking import Entry, Ranking

Lines = dict[str, list[tuple[int, Entry]]]  # by name, from left to right


@dataclass(frozen=True)
class ScalingCurves:
    """A board's scores against training step or size, with a panel for each column."""

    title: str
    by_size: bool  # Then the axis is logarithmic, and each point stands alone.
    panels: list[tuple[Ranking, Lines]]
    names: list[str]

    @property
    def axis(self) -> str:
        return "Parameters" if self.by_size else "Training step"


def scaling_curves(boards: Sequence[Board], notes: list[str]) -> list[ScalingCurves]:
    return [each for board in boards for each in _of_board(board, notes)]


def _of_board(board: Board, notes: list[str]) -> Iterator[ScalingCurves]:
    for by_size, noun in ((False, "training step"), (True, "size")):
        found = [(c, _sizes(c) if by_size else _steps(c, notes)) for c in board.columns]
        panels = [(c, lines) for c, lines in found if len(_x_values(lines)) > 1]
        ranked = dict.fromkeys(name for _, lines in panels[::-1] for name in lines)
        names = sorted(list(ranked)[:MOST_LINES])
        shown = [(c, {name: lines[name] for name in names if name in lines}) for c, lines in panels]
        some = f" ({len(names)} of {len(ranked)})" if len(ranked) > len(names) else ""
        if panels:
            title = f"Score against {noun}: {board.title}{some}"
            yield ScalingCurves(title, by_size, [pair for pair in shown if pair[1]], names)


def _x_values(lines: Lines) -> set[int]:
    return {x for line in lines.values() for x, _ in line}


def _ranked(column: Ranking) -> list[Entry]:
    return sorted((e for e in column.entries.values() if e.is_ranked), key=lambda e: -e.value)


def _staged(column: Ranking) -> list[tuple[TrainingStage, Entry]]:
    stages = ((next((r.stage for r in e.runs if r.stage), None), e) for e in _ranked(column))
    return [(stage, entry) for stage, entry in stages if stage]


def _steps(column: Ranking, notes: list[str]) -> Lines:
    points = [(stage, entry) for stage, entry in _staged(column) if stage.step is not None]
    lines: Lines = {}
    for alike in grouped(points, lambda pair: (pair[0].series, _usage(pair[1]))).values():
        stage, first = alike[0]
        parts = {stage.series: alike}
        if _repeated_steps(alike):  # The callback's steps and the folders may be of one run.
            parts = grouped(alike, lambda pair: re.sub(r"\d+$", "*", pair[0].label))
        tags = ", ".join(variant_tags(first.runs[0]))
        for series, own in parts.items():
            name = f"{series} [{tags}]" if tags else series
            twice = _repeated_steps(own)
            if not twice and name not in lines:
                lines[name] = sorted(((s.step or 0, e) for s, e in own), key=itemgetter(0))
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
    return [step for step, own in grouped(points, lambda pair: pair[0].step).items() if own[1:]]


def _usage(entry: Entry) -> object:
    """Returns all that identifies the entry's system, except its weights."""
    run = entry.runs[0]
    return run.model.backend, run.model.dtype, system_key(run)[1:]


def _sizes(column: Ranking) -> Lines:
    """Returns a point for each system of known size; of a training run, the last checkpoint."""
    staged = _staged(column)
    last = {s.series: s.step for s, _ in sorted(staged, key=lambda pair: pair[0].step or 0)}
    earlier = {entry for stage, entry in staged if stage.step != last[stage.series]}
    kept = (entry for entry in _ranked(column) if entry not in earlier)
    sizes = {entry: max(run.parameters or 0 for run in entry.runs) for entry in kept}
    return {entry.system: [(size, entry)] for entry, size in sizes.items() if size}


def axis_ticks(lines: Lines, is_logarithmic: bool) -> list[tuple[int, str]]:
    """Returns a few round numbers that span the lines, each with its label."""
    rounds = [digit * 10**power for power in range(17) for digit in (1, 2, 5)]
    low, high = min(_x_values(lines)), max(_x_values(lines))
    if is_logarithmic:
        for each in (rounds, rounds[::3]):
            ticks = each[bisect_right(each, low) - 1 : bisect_left(each, high) + 1]
            if len(ticks) <= 6:
                break
    else:
        gap = next(each for each in rounds if 5 * each >= high - low)
        ticks = list(range(low // gap * gap, high + gap, gap))
    return [(each, _compact(each)) for each in ticks]


def _compact(number: int) -> str:
    units = (10**12, "T"), (10**9, "B"), (10**6, "M"), (10**3, "k")
    return next((f"{number / size:g}{unit}" for size, unit in units if number >= size), str(number))
