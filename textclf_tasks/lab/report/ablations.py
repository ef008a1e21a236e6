"""Views across the cells of a sweep: score against shots, and templates by models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.records.flags import FlagKind, flags_of
from textclf_tasks.lab.records.formatting import points
from textclf_tasks.lab.records.run import Run
from textclf_tasks.lab.report.leaderboard import Board
from textclf_tasks.lab.report.ranking import Entry
from textclf_tasks.lab.report.tables import MARKS, ReportTable, Section, TableCell, metric_title

MOST_LINES = 8


@dataclass(frozen=True)
class ShotCurves:
    title: str
    metric: str
    lines: dict[str, dict[int, Entry]]  # by system and shots
    levels: dict[str, float]  # the majority class and the best fully trained baseline
    palette: Sequence[str] = ()  # the systems, in the order of their colours

    @property
    def counts(self) -> list[int]:
        return sorted({shots for line in self.lines.values() for shots in line})

    @property
    def shown(self) -> list[str]:
        """The systems with the longest and best lines."""
        lines = sorted(self.lines.items(), key=lambda p: (-len(p[1]), -p[1][max(p[1])].value))
        return sorted(name for name, _ in lines[:MOST_LINES])


def shot_curves(boards: Sequence[Board]) -> list[ShotCurves]:
    columns = [
        (board.setting.shots, column)
        for board in boards
        for column in board.tasks.values()
        if board.setting.shots is not None
    ]
    curves = []
    for items, own in grouped(columns, lambda pair: pair[1].items).items():
        if items is None or len({shots for shots, _ in own}) < 2:
            continue
        lines: dict[str, dict[int, Entry]] = {}
        for shots, column in sorted(own, key=lambda pair: pair[0]):
            for system, entry in column.entries.items():
                lines.setdefault(system, {})[shots] = entry
        first = own[0][1]
        levels = {} if first.majority is None else {"majority class": first.majority}
        for entry in list(first.supervised.values())[:1]:
            levels[f"{entry.system}, all data"] = entry.value
        title = f"{first.title}, {items.n:,} {items.split} items"
        curves.append(ShotCurves(title, metric_title(items.metric), lines, levels))
    # A system keeps its colour from plot to plot, if there are colours enough.
    everyone = sorted({name for each in curves for name in each.shown})
    is_shared = len(everyone) <= MOST_LINES
    return [replace(each, palette=everyone if is_shared else each.shown) for each in curves]


def template_tables(boards: Sequence[Board]) -> list[ReportTable]:
    """Returns a table per task, with a row per system and shot count and a column per template."""
    entries = [
        (column, board.setting, entry)
        for board in boards
        for column in board.tasks.values()
        for entry in column.entries.values()
        if entry.runs[0].signature.template and not board.setting.chosen_on_dev
    ]
    tables = []
    for items, own in grouped(entries, lambda each: each[0].items).items():
        runs = [run for _, _, entry in own for run in entry.runs]
        templates = sorted({run.template_name for run in runs})
        if items is None or len(templates) < 2:
            continue
        rows = []
        for _, setting, entry in own:
            by_name = grouped(entry.runs, lambda run: run.template_name)
            cells = [_mean_cell(by_name[t]) if t in by_name else TableCell() for t in templates]
            rows.append((f"{entry.system}, {setting.shots}-shot", cells))
        title = f"{own[0][0].title} by template, {items.n:,} {items.split} items"
        protocol = f"Mean {metric_title(items.metric)} over seeds, in percent."
        if any(entry.lost_shots for _, _, entry in own):
            protocol += f" {MARKS[FlagKind.LOST_SHOTS]} marks prompts that lost shots to the cut."
        tables.append(ReportTable(title, ["Model", *templates], protocol, [Section("", rows)]))
    return tables


def _mean_cell(runs: Sequence[Run]) -> TableCell:
    mean = fmean(run.headline[0] for run in runs)
    mark = "".join(MARKS[flag.kind] for flag in flags_of(runs) if flag.kind is FlagKind.LOST_SHOTS)
    return TableCell(points(mean) + mark, mean)
