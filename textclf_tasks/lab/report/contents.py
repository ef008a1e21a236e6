"""Everything that a report says, before any format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.analysis.ablation import Ablation, ablations_of
from textclf_tasks.lab.analysis.bias import note_bias
from textclf_tasks.lab.analysis.breakdown import Breakdown, breakdown_of
from textclf_tasks.lab.analysis.choose_on_dev import at_their_best, with_the_best_template
from textclf_tasks.lab.analysis.exposure import TrainingGap, flag_exposure, training_gaps
from textclf_tasks.lab.analysis.filters import any_of
from textclf_tasks.lab.analysis.leaderboard import Board, BoardKey, build_boards
from textclf_tasks.lab.analysis.selection import (
    as_templates,
    fold_backends,
    tag_wordings,
    with_headline,
)
from textclf_tasks.lab.analysis.standing import beside_the_leaderboard
from textclf_tasks.lab.analysis.subset import limit_runs
from textclf_tasks.lab.analysis.triage import Automation, automation
from textclf_tasks.lab.report.charts import Plot, plots_of
from textclf_tasks.lab.report.other_tables import (
    ablation_tables,
    automation_tables,
    exposure_tables,
    template_tables,
)
from textclf_tasks.lab.report.published import REFERENCES
from textclf_tasks.lab.report.tables import ReportTable, board_table
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.lab.runs.lookup import TaskLookup
from textclf_tasks.lab.runs.naming import model_names, system_names
from textclf_tasks.lab.runs.run import Run


@dataclass(frozen=True)
class Report:
    boards: list[Board]
    tables: list[ReportTable]  # one per board
    by_template: list[ReportTable]
    plots: list[Plot]
    ablations: list[Ablation]
    breakdowns: list[Breakdown]
    notes: list[str]
    lookup: TaskLookup
    automation: list[Automation]
    gaps: list[TrainingGap]
    texts: bool | None  # whether it quotes texts and prompts; None for public data alone

    def quotes(self, run: Run) -> bool:
        return _is_quoted(run, self.texts, self.lookup)

    @property
    def ablation_tables(self) -> list[ReportTable]:
        return ablation_tables(self.ablations)

    @property
    def other_tables(self) -> list[ReportTable]:
        return [*exposure_tables(self.gaps), *automation_tables(self.automation)]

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
    texts: bool | None = None,
    lookup: TaskLookup | None = None,
    filters: Mapping[str, Sequence[str]] | None = None,
    leaderboard: bool = False,
) -> Report:
    """Loads the runs under `paths`, and ranks and describes them."""
    lookup = lookup or TaskLookup(include_path)
    runs, notes = load_runs(paths, lookup, check_all=True)
    if filters:
        runs = any_of(runs, filters)
    if leaderboard:
        runs = beside_the_leaderboard(runs, limit, notes)
    if metric:
        runs = with_headline(runs, metric)
    if reworded_as_templates:
        runs = as_templates(runs, lookup, notes)
    gaps = []
    if any(run.signature.split == "train" for run in runs):  # From whole runs, for their power.
        gaps = training_gaps(runs, system_names(runs), lookup)
        if not (runs := [run for run in runs if run.signature.split != "train"]):
            raise TextclfError("runs on training items are never ranked; run --split test too")
        if not gaps:
            notes.append(
                "Runs on training items are not ranked, and none has a test run beside it."
            )
    shares = []
    if target_accuracy:  # From whole runs, as `predict` takes its thresholds.
        whole = tag_wordings(runs, lookup, [])
        shares = automation(whole, system_names(whole), target_accuracy, lookup)
    if limit:
        runs = limit_runs(runs, limit, notes)
    runs = tag_wordings(runs, lookup, notes)
    if not leaderboard:  # There the user's row could give way to ours.
        runs = fold_backends(runs, notes)
    names, models = system_names(runs), model_names(runs)
    boards = []
    if choose_on_dev:
        remarks: list[str] = []
        best = at_their_best(runs, models, lookup, remarks)
        boards = build_boards(best, models, lookup, [], BoardKey.at_its_best)
        (boards[0].notes if boards else notes).extend(remarks)
        runs = with_the_best_template(runs, names, lookup, notes)
    if leaderboard:
        boards += build_boards(runs, names, lookup, [], BoardKey.in_any_mode)
    else:
        boards += build_boards(runs, names, lookup, notes)
    note_bias(boards)
    flag_exposure(boards, gaps, lookup)
    shown = {
        run: entry.system
        for board in boards
        for entry in board.entries
        for run in entry.runs
        if run.has_items
    }
    breakdowns = [
        breakdown_of(system, run, lookup.items(run) if _is_quoted(run, texts, lookup) else {})
        for run, system in shown.items()
    ]
    notes += (f"Some runs of {task} show no texts: {why}" for task, why in lookup.missing.items())
    tables = list(map(board_table, boards))
    views = template_tables(boards), plots_of(boards, notes)
    ablations = [] if leaderboard else ablations_of(boards, models)
    return Report(boards, tables, *views, ablations, breakdowns, notes, lookup, shares, gaps, texts)


def _is_quoted(run: Run, texts: bool | None, lookup: TaskLookup) -> bool:
    if texts is not None:
        return texts
    task = lookup.task_at_hand(run)
    return isinstance(task.dataset, str) if task else not run.description.task_file
