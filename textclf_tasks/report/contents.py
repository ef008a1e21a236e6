"""Everything that a report says, before any format."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from textclf_tasks.report.details import Details, details_of
from textclf_tasks.report.leaderboard import Board, build_boards
from textclf_tasks.report.published import REFERENCES
from textclf_tasks.report.selection import chosen_on_dev, latest_wordings, with_headline
from textclf_tasks.report.sweeps import ShotCurves, shot_curves, template_tables
from textclf_tasks.report.tables import Table, board_table
from textclf_tasks.report.texts import Texts
from textclf_tasks.runs.loading import load_runs
from textclf_tasks.runs.naming import system_key, system_names

MOST_RUNS_ON_PAGE = 400


@dataclass(frozen=True)
class Report:
    boards: list[Board]
    tables: list[Table]  # one per board
    by_template: list[Table]
    curves: list[ShotCurves]
    details: list[Details]
    on_page: list[Details]
    notes: list[str]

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
) -> Report:
    runs, notes = load_runs(paths)
    runs = latest_wordings(with_headline(runs, metric) if metric else runs, notes)
    names, texts = system_names(runs), Texts(include_path, notes)
    if choose_on_dev:
        runs = chosen_on_dev(runs, names, notes)
    boards = build_boards(runs, names, texts, notes)
    numbered = [
        (number, details_of(names[system_key(run)], run, texts))
        for board in boards
        for column in board.tasks.values()
        for entry in column.entries.values()
        for number, run in enumerate(entry.runs)
        if run.has_items
    ]
    details = [each for _, each in numbered]
    # Every score's first run comes before any score's second.
    shown = {each for _, each in sorted(numbered, key=lambda pair: pair[0])[:MOST_RUNS_ON_PAGE]}
    if len(shown) < len(details):
        notes.append(
            f"The page details {len(shown)} of {len(details):,} runs; report.json has all."
        )
    return Report(
        boards,
        list(map(board_table, boards)),
        template_tables(boards),
        shot_curves(boards),
        details,
        [each for each in details if each in shown],
        notes,
    )
