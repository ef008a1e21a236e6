"""All that the page shows, worded and rounded here, so that its script only lays it out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.analysis.breakdown import Breakdown, breakdown_of
from textclf_tasks.lab.analysis.choose_on_dev import setting_in_words
from textclf_tasks.lab.analysis.costs import cheapest_in
from textclf_tasks.lab.analysis.leaderboard import Board
from textclf_tasks.lab.analysis.ranking import Ranking
from textclf_tasks.lab.analysis.scores import Entry
from textclf_tasks.lab.analysis.selection import has_todays_wording
from textclf_tasks.lab.report.charts import MOST_LINES, styles_of
from textclf_tasks.lab.report.contents import Report
from textclf_tasks.lab.report.items import WITHHELD, mistakes_data, repeat_names
from textclf_tasks.lab.report.prompts import Prompt, PromptCache
from textclf_tasks.lab.report.svg import as_text, lines_panel, scores_panel
from textclf_tasks.lab.report.tables import MARKS, ReportTable, TableCell
from textclf_tasks.lab.report.verdict import column_verdict, reason
from textclf_tasks.lab.runs.formatting import points
from textclf_tasks.lab.runs.identity import BASELINE
from textclf_tasks.lab.runs.lookup import TaskLookup
from textclf_tasks.lab.runs.run import RELEASES, Run
from textclf_tasks.lab.sweeps.rerun import rerun_command
from textclf_tasks.scoring.metrics import AUC_MU

MOST_RUNS_DETAILED = 600
MOST_CLASSES_IN_MATRIX = 25
LONGEST_HEADING = 12  # characters of a class's name, above which the matrix numbers its columns

Data = dict[str, Any]


def page_data(report: Report) -> tuple[Data, Data]:
    """Returns what the page needs to open, and what only its other views need."""
    columns = [column for board in report.boards for column in board.columns]
    entries = [entry for column in columns if column.items for entry in column.all_entries]
    # Every score's first run comes before any score's second.
    runs = {run: (n, e.system) for e in entries for n, run in enumerate(_runs(e)) if run.has_items}
    known = {each.run: each for each in report.breakdowns}
    first = sorted(runs, key=lambda run: runs[run][0])[:MOST_RUNS_DETAILED]
    detailed = [known.get(run) or breakdown_of(runs[run][1], run, {}) for run in first]
    numbers = {run: number for number, run in enumerate(first)}
    prompts = PromptCache(report.lookup)

    def prompt_of(run: Run) -> Prompt | None:
        if report.quotes(run):
            return prompts.of(run)
        return Prompt("", WITHHELD) if run.signature.mode_info.prompted else None

    charts, styles = [c for plot in report.plots for c in plot.charts], styles_of(report.plots)
    tests = list(dict.fromkeys(each.test for column in columns for each in column.comparisons))
    by_column = {
        column: {
            "tests": number,
            "plot": as_text(scores_panel(column)),
            "names": [entry.name for entry in column.all_entries],
            "charts": [n for n, chart in enumerate(charts) if column in chart.columns],
            "scores": {e.name: _score(e, column, numbers, report) for e in column.all_entries},
        }
        for number, column in enumerate(columns)
    }
    tables = [*report.ablation_tables, *report.other_tables, *report.by_template]
    data = {
        "first": max(report.boards, key=_opening_priority).title,
        "boards": [
            _board(b, t, by_column) for b, t in zip(report.boards, report.tables, strict=True)
        ],
        "charts": [{"across": c.axis, "svg": as_text(lines_panel(c, styles))} for c in charts],
        "tables": list(map(_table, tables)),
        "tests": tests,
    }
    return data, mistakes_data(report, detailed) | {
        "details": [_breakdown(each) | {"prompt": prompt_of(each.run)} for each in detailed],
        "tests": [_tests(column, tests) for column in columns],
    }


def _opening_priority(board: Board) -> tuple[Any, ...]:
    """Returns a sort key, so that the page opens on the board that answers most."""
    setting = board.setting
    ranked = sum(len(column.tested) for column in board.tasks.values())
    is_prompted = setting.shots is not None
    kind = not setting.older_data, setting.chosen_on_dev, setting.split == "test", is_prompted
    return *kind, ranked, setting.items_per_block > 0, setting.shots or 0


def _table(table: ReportTable) -> Data:
    texts = []
    for section in table.sections:
        texts += [[section.heading]] if section.heading else []
        texts += ([name, *(cell.text for cell in cells)] for name, cells in section.rows)
    return {"title": table.title, "header": table.header, "rows": texts, "note": table.protocol}


def _board(board: Board, table: ReportTable, by_column: dict[Ranking, Data]) -> Data:
    columns = [
        {
            "id": each.task,
            "isSuite": not each.items,
            "verdict": column_verdict(each),
            "close": _close_calls(each),
            "cheapest": list(map(str, cheapest_in(each))),
            **by_column[each],
        }
        for each in board.columns
    ]
    columns += [{} for _ in table.header[1 + len(columns) :]]  # cost and latency
    sections = [section for section in table.sections if not section.is_published]
    return {
        "title": board.title,
        "verdict": table.verdict,
        "marks": [note for note in table.footnotes if note[0] in MARKS.values()],
        "notes": [table.protocol, *(n for n in table.footnotes if n[0] not in MARKS.values())],
        "columns": [c | {"title": t} for c, t in zip(columns, table.header[1:], strict=True)],
        "sections": [
            {"heading": each.heading, "rows": [[n, [*map(_cell, cells)]] for n, cells in each.rows]}
            for each in sections
        ],
    }


def _close_calls(column: Ranking) -> list[str]:
    """Gives the leader's gap to the first few rows that may be as good."""
    close = (column.test_of(column.tested[0], each) for each in column.contenders[:3])
    return [f"{column.title}, {p.first} \u2212 {p.second}. {reason(p)}" for p in close]


def _cell(cell: TableCell) -> Data:
    shown: Data = {"text": cell.text + cell.marks, "value": cell.value}
    if entry := cell.entry:
        shown |= {"score": entry.name, "interval": cell.interval}
        shown |= {"top": entry.is_top, "rank": entry.rank, "auc": cell.auc}
    return shown


def _tests(column: Ranking, names: list[str]) -> list[list[Any]]:
    place = {entry: number for number, entry in enumerate(column.all_entries)}
    return [
        [*map(place.get, pair.entries), reason(pair), names.index(pair.test)]
        for pair in column.comparisons
    ]


def _runs(entry: Entry) -> list[Run]:
    return sorted(entry.runs, key=_run_name) if entry.runs[1:] else list(entry.runs)


def _score(entry: Entry, column: Ranking, numbers: dict[Run, int], report: Report) -> Data:
    shown = {"flags": list(map(str, entry.flags)), "isTrained": entry.name != entry.system}
    is_constant = (entry.runs[0].model.backend, entry.runs[0].model.name) == (BASELINE, "majority")
    shown["isRanked"] = bool(entry.rank) and not is_constant
    return shown | (_provenance(entry, numbers, report) if column.items else {})


def _provenance(entry: Entry, numbers: dict[Run, int], report: Report) -> Data:
    runs, file = _runs(entry), entry.runs[0].description.task_file
    # A page to publish names no folder.
    instead = {"tasks": Path(file).name} if file and not report.quotes(runs[0]) else {}
    # A command for each template, since templates may have had other seeds.
    by_template = grouped(runs, lambda run: run.signature.template).values()
    found = (rerun_command(r, report.lookup.task_at_hand(r[0]), **instead) for r in by_template)
    known = list(filter(None, found))
    return {
        "command": "\n".join(each.command for each in known),
        "lacking": [*known[0].missing, *_what_has_changed(runs[0], report.lookup)] if known else [],
        "runs": [
            {"name": _run_name(run), "score": points(run.headline[0]), "details": numbers.get(run)}
            for run in runs
        ],
    }


def _what_has_changed(run: Run, lookup: TaskLookup) -> list[str]:
    """Returns what a reader must restore, or the command will make another run."""
    if run.is_outdated:
        return [f"the {RELEASES[run.release]} of textclf-tasks, which has been corrected since"]
    is_reworded = run.signature.prompt and lookup.of(run) and not has_todays_wording(run, lookup)
    if is_reworded or run.wording or lookup.has_older_data(run):
        return ["the task as it was then, since its wording or its data has changed"]
    return []


def _run_name(run: Run) -> str:
    return ", ".join([setting_in_words(run), *repeat_names(run)])


def _breakdown(breakdown: Breakdown) -> Data:
    run = breakdown.run
    labels, model = run.description.labels, run.model
    metrics = [f"{name} {points(value)}" for name, value in breakdown.metrics.items()]
    if auc := run.auc_mu:
        metrics.append(f"{AUC_MU} {points(auc[0])} (standard error {points(auc[1])})")
    if breakdown.reliability:
        metrics.append(f"expected calibration error {points(breakdown.reliability.error)}")
    areas = [breakdown.roc[n].auc if n in breakdown.roc else None for n in range(len(labels))]
    classes = [
        *zip(labels.names, breakdown.classes, areas, strict=True),
        *(
            (f"{name} average", score, breakdown.macro_auc if name == "macro" else None)
            for name, score in breakdown.averages.items()
        ),
    ]
    largest = sorted(breakdown.roc, key=lambda index: -breakdown.classes[index].support)[
        :MOST_LINES
    ]
    return {
        "metrics": f"In percent: {', '.join(metrics)}.",
        "classes": [
            [name, *map(points, score[:3]), f"{score.support:,}", _points_or_blank(auc)]
            for name, score, auc in classes
        ],
        "confused": [[*each[:3], points(each.share)] for each in breakdown.confused],
        "confusion": _confusion(breakdown),
        "roc": [
            [labels.names[n], *map(_in_percent, breakdown.roc[n][:2])] for n in sorted(largest)
        ],
        "reliability": breakdown.reliability and [*map(_in_percent, breakdown.reliability[:2])],
        "model": ", ".join(filter(None, (model.name, model.backend, model.dtype, model.revision))),
        "signature": str(run.signature),
    }


def _points_or_blank(value: float | None) -> str:
    return "" if value is None else points(value)


def _confusion(breakdown: Breakdown) -> Data:
    labels = breakdown.run.description.labels
    names = columns = list(labels.names)
    if labels.multilabel:
        header = ["Label", "True positive", "False positive", "False negative", "True negative"]
    elif len(labels) <= MOST_CLASSES_IN_MATRIX:
        if max(map(len, names)) > LONGEST_HEADING:
            columns = [str(number) for number in range(1, len(names) + 1)]
            names = list(map("{}. {}".format, columns, names))
        invalid = ["(invalid)"] if breakdown.shows_invalid else []
        header = ["Gold \u2193, predicted \u2192", *columns, *invalid]
    else:
        return {"note": f"A matrix of {len(labels)} classes is too large to read; see report.json."}
    counts = breakdown.confusion[:, : len(header) - 1].tolist()
    return {"header": header, "rows": [[n, *row] for n, row in zip(names, counts, strict=True)]}


def _in_percent(values: Sequence[float] | np.ndarray) -> list[float]:
    return np.round(100 * np.asarray(values), 1).tolist()
