"""Everything that a report says, before any format."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from textclf_tasks.report.automation import Automation, automation, automation_tables
from textclf_tasks.report.choosing import at_their_best, with_the_best_template
from textclf_tasks.report.cutting import limited
from textclf_tasks.report.details import Details, details_of
from textclf_tasks.report.growth import Growth, growth_curves
from textclf_tasks.report.leaderboard import AT_ITS_BEST, Board, build_boards
from textclf_tasks.report.published import REFERENCES
from textclf_tasks.report.selection import as_templates, with_headline, wordings_apart
from textclf_tasks.report.sweeps import ShotCurves, shot_curves, template_tables
from textclf_tasks.report.tables import Table, board_table
from textclf_tasks.runs.loading import load_runs
from textclf_tasks.runs.naming import model_names, system_names
from textclf_tasks.runs.sources import Sources


@dataclass(frozen=True)
class Report:
    boards: list[Board]
    tables: list[Table]  # one per board
    by_template: list[Table]
    curves: list[ShotCurves]
    details: list[Details]
    notes: list[str]
    sources: Sources
    automation: list[Automation]
    growth: list[Growth]

    @property
    def at_the_target(self) -> list[Table]:
        return automation_tables(self.automation)

    @property
    def references(self) -> dict[str, str]:
        """The sources of the published figures that the tables show."""
        names = " ".join(name for t in self.tables for part in t.sections for name, _ in part.rows)
        return {who: what for who, what in REFERENCES.items() if who in names}


def build_report(
    paths: Sequence[str | Path],
    include_path: str | None = None,
    choose_on_dev: bool = False,
    metric: str | None = None,
    limit: int | None = None,
    reworded_as_templates: bool = False,
    target_accuracy: float | None = None,
) -> Report:
    sources = Sources(include_path)
    runs, notes = load_runs(paths, sources, check_all=True)
    if metric:
        runs = with_headline(runs, metric)
    if reworded_as_templates:
        runs = as_templates(runs, sources, notes)
    shares = []
    if target_accuracy:  # From whole runs, as `predict` takes its thresholds.
        whole = wordings_apart(runs, sources, [])
        shares = automation(whole, system_names(whole), target_accuracy)
    if limit:
        runs = limited(runs, limit, notes)
    runs = wordings_apart(runs, sources, notes)
    names, boards = system_names(runs), []
    if choose_on_dev:
        models = model_names(runs)
        remarks: list[str] = []
        best = at_their_best(runs, models, remarks)
        boards = build_boards(best, models, sources, [], lambda _: AT_ITS_BEST)
        (boards[0].notes if boards else notes).extend(remarks)
        runs = with_the_best_template(runs, names, notes)
    boards += build_boards(runs, names, sources, notes)
    shown = {
        run: entry.system
        for board in boards
        for column in board.tasks.values()
        for entry in column.entries.values()
        for run in entry.runs
        if run.has_items
    }
    details = [details_of(system, run, sources) for run, system in shown.items()]
    notes += (f"The texts of {task} are not shown: {why}" for task, why in sources.missing.items())
    tables = list(map(board_table, boards))
    views = template_tables(boards), shot_curves(boards)
    growth = growth_curves(boards, notes)
    return Report(boards, tables, *views, details, notes, sources, shares, growth)
