"""All that the page shows, worded and rounded here, so that its script only lays it out."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.records.formatting import points
from textclf_tasks.lab.records.lookup import TaskLookup
from textclf_tasks.lab.records.run import Run
from textclf_tasks.lab.report.ablations import MOST_LINES, ShotCurves
from textclf_tasks.lab.report.choose_on_dev import setting_in_words
from textclf_tasks.lab.report.contents import Report
from textclf_tasks.lab.report.details import Details
from textclf_tasks.lab.report.leaderboard import Board
from textclf_tasks.lab.report.prompts import PromptCache
from textclf_tasks.lab.report.ranking import Entry, Ranking
from textclf_tasks.lab.report.scaling import ScalingCurves, axis_ticks
from textclf_tasks.lab.report.tables import ReportTable, TableCell
from textclf_tasks.lab.report.verdict import column_verdict, reason
from textclf_tasks.lab.sweeps.rerun import rerun_command
from textclf_tasks.scoring.metrics import AUC_MU

MOST_RUNS_DETAILED = 600
MOST_CLASSES_IN_MATRIX = 25
NEIGHBOURS = 6  # A score shows its tests against the leader and this many rows on either side.

Data = dict[str, Any]


def page_data(report: Report) -> Data:
    entries = [entry for board in report.boards for entry in board.entries]
    # Every score's first run comes before any score's second.
    places = {run: place for entry in entries for place, run in enumerate(entry.runs)}
    detailed = sorted(report.details, key=lambda each: places[each.run])[:MOST_RUNS_DETAILED]
    numbers = {each.run: number for number, each in enumerate(detailed)}
    prompts = PromptCache(report.lookup)
    boards = zip(report.boards, report.tables, strict=True)
    return {
        "first": max(report.boards, key=_opening_priority).title,
        "boards": [_board(board, table, numbers, report.lookup) for board, table in boards],
        "details": [_details(each) | {"prompt": prompts.of(each.run)} for each in detailed],
        "curves": list(map(_curves, report.curves)),
        "growth": list(map(_growth, report.growth)),
        "automation": list(map(_table, report.automation_tables)),
        "templates": list(map(_table, report.by_template)),
    }


def _opening_priority(board: Board) -> tuple[Any, ...]:
    """Returns a sort key, so that the page opens on the board that answers most."""
    setting = board.setting
    ranked = sum(len(column.tested) for column in board.tasks.values())
    is_prompted = setting.shots is not None
    kind = not setting.older_data, setting.chosen_on_dev, setting.split == "test", is_prompted
    return *kind, ranked, setting.items_per_block > 0, setting.shots or 0


def _table(table: ReportTable) -> Data:
    rows = (row for section in table.sections for row in section.rows)
    texts = [[name, *(cell.text for cell in cells)] for name, cells in rows]
    return {"title": table.title, "header": table.header, "rows": texts, "note": table.protocol}


def _board(board: Board, table: ReportTable, numbers: dict[Run, int], lookup: TaskLookup) -> Data:
    columns = [
        {
            "id": each.task,
            "isSuite": not each.items,
            "verdict": column_verdict(each),
            "close": _close_calls(each),
            "scores": _scores(each, numbers, lookup),
        }
        for each in board.columns
    ]
    columns += [{} for _ in table.header[1 + len(columns) :]]  # cost and latency
    sections = [section for section in table.sections if not section.is_published]
    return {
        "title": board.title,
        "verdict": table.verdict,
        "notes": [table.protocol, *table.footnotes],
        "columns": [c | {"title": t} for c, t in zip(columns, table.header[1:], strict=True)],
        "sections": [
            {"heading": each.heading, "rows": [[n, [*map(_cell, cells)]] for n, cells in each.rows]}
            for each in sections
        ],
    }


def _close_calls(column: Ranking) -> list[str]:
    """Says why the first few rows in bold are not shown to differ from the leader."""
    close = [pair for pair in column.comparisons[: len(column.tested[1:])] if not pair.differs]
    return [f"{column.title}, {p.first} \u2212 {p.second}. {reason(p)}" for p in close[:3]]


def _cell(cell: TableCell) -> Data:
    shown: Data = {"text": cell.text + cell.marks, "value": cell.value}
    if entry := cell.entry:
        ends = [round(end, 4) for end in entry.interval] if cell.interval else None
        shown |= {"score": _score_id(entry), "interval": cell.interval, "ends": ends}
        shown |= {"top": entry.is_top, "rank": entry.rank, "auc": cell.auc}
    return shown


def _score_id(entry: Entry) -> str:
    """Names a score. A baseline may be on a board twice: trained on the shots, and on all data."""
    return entry.system + (", all data" if entry.runs[0].signature.shots is None else "")


def _scores(column: Ranking, numbers: dict[Run, int], lookup: TaskLookup) -> Data:
    ranked = {entry.system: place for place, entry in enumerate(column.tested)}
    among_ranked = len(ranked) * (len(ranked) - 1) // 2
    tests: dict[str, list[list[str]]] = {}
    for number, pair in enumerate(column.comparisons):
        if number < among_ranked:
            first, name = column.entries[pair.first], pair.first
            is_far = ranked[name] and ranked[pair.second] - ranked[name] > NEIGHBOURS
        else:
            first = column.supervised[pair.first]
            name = _score_id(first)
            is_far = ranked[pair.second] > NEIGHBOURS
        if not is_far:
            row = [f"{name} \u2212 {pair.second}", reason(pair), pair.test]
            for entry in (first, column.entries[pair.second]):
                tests.setdefault(_score_id(entry), []).append(row)
    return {
        _score_id(entry): {
            "flags": list(map(str, entry.flags)),
            "tests": tests.get(_score_id(entry), []),
            **(_provenance(entry, numbers, lookup) if column.items else {}),
        }
        for entry in (*column.entries.values(), *column.supervised.values())
    }


def _provenance(entry: Entry, numbers: dict[Run, int], lookup: TaskLookup) -> Data:
    runs = sorted(entry.runs, key=_run_name)
    # A command for each template, since templates may have had other seeds.
    by_template = grouped(runs, lambda run: run.signature.template).values()
    known = [
        each for own in by_template if (each := rerun_command(own, lookup.task_at_hand(own[0])))
    ]
    return {
        "command": "\n".join(each.command for each in known),
        "lacking": known[0].missing if known else [],
        "runs": [
            {"name": _run_name(run), "score": points(run.headline[0]), "details": numbers.get(run)}
            for run in runs
        ],
    }


def _run_name(run: Run) -> str:
    signed = run.signature.as_dict()
    repeats = (f"{key} {signed[key]}" for key in ("seed", "order") if key in signed)
    return ", ".join([setting_in_words(run), *repeats])


def _details(details: Details) -> Data:
    run = details.run
    labels, model = run.description.labels, run.model
    metrics = [f"{name} {points(value)}" for name, value in details.metrics.items()]
    if auc := run.auc_mu:
        metrics.append(f"{AUC_MU} {points(auc[0])} (standard error {points(auc[1])})")
    if details.reliability:
        metrics.append(f"expected calibration error {points(details.reliability.error)}")
    areas = [details.roc[n].auc if n in details.roc else None for n in range(len(labels))]
    classes = [
        *zip(labels.names, details.classes, areas, strict=True),
        *(
            (f"{name} average", score, details.macro_auc if name == "macro" else None)
            for name, score in details.averages.items()
        ),
    ]
    largest = sorted(details.roc, key=lambda index: -details.classes[index].support)[:MOST_LINES]
    return {
        "metrics": f"In percent: {', '.join(metrics)}.",
        "classes": [
            [name, *map(points, score[:3]), f"{score.support:,}", _points_or_blank(auc)]
            for name, score, auc in classes
        ],
        "confused": [[*each[:3], points(each.share)] for each in details.confused],
        "confusion": _confusion(details),
        "mistakes": [
            [text or item, gold, predicted, confidence and points(confidence)]
            for item, gold, predicted, confidence, text in details.mistakes
        ],
        "roc": [[labels.names[n], *map(_in_percent, details.roc[n][:2])] for n in sorted(largest)],
        "reliability": details.reliability and [*map(_in_percent, details.reliability[:2])],
        "model": ", ".join(filter(None, (model.name, model.backend, model.dtype, model.revision))),
        "signature": str(run.signature),
    }


def _points_or_blank(value: float | None) -> str:
    return "" if value is None else points(value)


def _confusion(details: Details) -> Data | None:
    labels = details.run.description.labels
    if labels.multilabel:
        header = ["Label", "True positive", "False positive", "False negative", "True negative"]
    elif len(labels) <= MOST_CLASSES_IN_MATRIX:
        invalid = ["(invalid)"] if details.shows_invalid else []
        header = ["Gold \u2193, predicted \u2192", *labels.names, *invalid]
    else:
        return None
    counts = details.confusion[:, : len(header) - 1].tolist()
    rows = [[name, *row] for name, row in zip(labels.names, counts, strict=True)]
    return {"header": header, "rows": rows}


def _in_percent(values: Sequence[float] | np.ndarray) -> list[float]:
    return np.round(100 * np.asarray(values), 1).tolist()


def _curves(curves: ShotCurves) -> Data:
    counts = curves.counts
    lines = []
    shown = curves.shown
    for name in curves.palette:  # all of them, so that each keeps its colour
        line = curves.lines[name] if name in shown else {}
        whole = {shots: entry.value for shots, entry in line.items() if not entry.lost_shots}
        places = list(map(counts.index, whole))
        lines.append([name if line else "", places, _in_percent(list(whole.values()))])
    levels = [[name, 100 * level] for name, level in curves.levels.items()]
    left_out = len(curves.lines) - len(shown)
    title = curves.title + (f" ({len(shown)} of {len(curves.lines)} rows)" if left_out else "")
    return {
        "title": title,
        "metric": curves.metric,
        "counts": counts,
        "lines": lines,
        "levels": levels,
    }


def _growth(growth: ScalingCurves) -> Data:
    scaled: Any = math.log10 if growth.by_size else float
    charts = []
    for column, lines in growth.panels:
        drawn = []
        for name in growth.names:  # all of them, so that each keeps its colour
            line = lines.get(name, [])
            values = _in_percent([entry.value for _, entry in line])
            intervals = (entry.interval for _, entry in line)
            ends = [_in_percent(each) if math.isfinite(each[0]) else [] for each in intervals]
            drawn.append([name if line else "", [scaled(x) for x, _ in line], values, ends])
        levels = [] if column.majority is None else [["majority class", 100 * column.majority]]
        placed = [[scaled(x), text] for x, text in axis_ticks(lines, growth.by_size)]
        charts.append({"title": column.title, "xTicks": placed, "lines": drawn, "levels": levels})
    return {"title": growth.title, "across": growth.axis, "charts": charts}
