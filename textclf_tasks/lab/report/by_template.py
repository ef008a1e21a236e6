"""Each system's score under each template."""

from collections.abc import Sequence
from statistics import fmean

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.records.formatting import points
from textclf_tasks.lab.records.run import Run
from textclf_tasks.lab.report.leaderboard import Board
from textclf_tasks.lab.report.tables import ReportTable, Section, TableCell, metric_title


def template_tables(boards: Sequence[Board]) -> list[ReportTable]:
    """Returns a table per task, with a row per system and shot count and a column per template."""
    entries = [
        (column, board.setting, entry)
        for board in boards
        for column in board.tasks.values()
        for entry in column.entries.values()
        if entry.runs[0].signature.template and entry.is_ranked and not board.setting.chosen_on_dev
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
        tables.append(ReportTable(title, ["Model", *templates], protocol, [Section("", rows)]))
    return tables


def _mean_cell(runs: Sequence[Run]) -> TableCell:
    mean = fmean(run.headline[0] for run in runs)
    return TableCell(points(mean), mean)
