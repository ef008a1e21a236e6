"""The report as plain data, for its CSV and JSON files."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from textclf_tasks.lab.analysis.ablation import Ablation, varied_in
from textclf_tasks.lab.analysis.breakdown import Breakdown
from textclf_tasks.lab.analysis.compare import SuiteComparison, TaskComparison
from textclf_tasks.lab.analysis.costs import cheapest_in, spending_columns, timing_of
from textclf_tasks.lab.analysis.exposure import TrainingGap
from textclf_tasks.lab.analysis.flags import worded
from textclf_tasks.lab.analysis.gate import Check, gate_verdict
from textclf_tasks.lab.analysis.leaderboard import Board
from textclf_tasks.lab.analysis.ranking import Comparison, Ranking, auc_gap
from textclf_tasks.lab.analysis.scores import Entry
from textclf_tasks.lab.analysis.summary import auc_columns, scaling_columns
from textclf_tasks.lab.report.contents import Report
from textclf_tasks.lab.report.published import PUBLISHED, REFERENCES

REPORT_FORMAT, COMPARISON_FORMAT = 2, 1


def score_rows(report: Report) -> list[dict[str, Any]]:
    return [
        _place(board, column) | _score(entry, supervised)
        for board in report.boards
        for column in board.columns
        for supervised, entries in ((False, column.entries), (True, column.supervised))
        for entry in entries.values()
    ]


def as_data(report: Report, plots: list[str]) -> dict[str, Any]:
    return {
        "format": REPORT_FORMAT,
        "notes": [*(note for board in report.boards for note in board.notes), *report.notes],
        "verdicts": {table.title: table.verdict for table in report.tables},
        "scores": score_rows(report),
        "comparisons": [
            {"board": board.title, "task": column.task, **_test(each)}
            for board in report.boards
            for column in board.columns
            for each in column.comparisons
        ],
        "runs": list(map(_run, report.breakdowns)),
        "automation": [each._asdict() for each in report.automation],
        "training_gaps": list(map(_gap, report.gaps)),
        "cheapest": [
            {"board": board.title, "task": column.task, **each._asdict()}
            for board in report.boards
            for column in board.columns
            for each in cheapest_in(column)
        ],
        "published": [each._asdict() | {"supervised": True} for each in PUBLISHED],
        "references": REFERENCES,
        "plots": plots,
        "has_ablation": bool(report.ablations),
    }


def comparison_data(
    results: Sequence[TaskComparison],
    suites: Sequence[SuiteComparison],
    checks: Sequence[Check],
    notes: list[str],
) -> dict[str, Any]:
    failed = [check.result for check in checks if check.fails]
    tests = [
        {name: getattr(each.items, name) for name in ("task", "split", "metric", "n")}
        | _sides(each)
        | {"failed": each in failed, "share_changed": each.share_changed}
        for each in results
    ]
    return {
        "format": COMPARISON_FORMAT,
        "failed": bool(failed),
        "verdict": " ".join(gate_verdict(checks)) or None,
        "comparisons": tests,
        "suites": [{"task": each.group, "split": each.split} | _sides(each) for each in suites],
        "notes": notes,
    }


def ablation_rows(ablations: Sequence[Ablation]) -> list[dict[str, Any]]:
    """Returns a row for each cell of the ablation's table."""
    settings = ["template", *varied_in(ablations)]
    return [
        {"task": each.column.task, "metric": each.metric, "model": row.model}
        | {name: row.settings.get(name) for name in settings}
        | {"shots": shots, "score": entry.value, "stderr": entry.error}
        | dict(zip(("low", "high"), entry.interval, strict=True))
        | {"runs": len(entry.runs), "n": each.column.items and each.column.items.n}
        | {"split": entry.runs[0].signature.split, "flags": worded(entry.flags)}
        | auc_columns((entry.auc.value, entry.auc.error) if entry.auc else None)
        for each in ablations
        for row in each.rows
        for shots, entry in row.entries.items()
    ]


def gap_data(gaps: Sequence[TrainingGap], notes: list[str]) -> dict[str, Any]:
    return comparison_data([], [], [], notes) | {"comparisons": list(map(_gap, gaps))}


def _gap(gap: TrainingGap) -> dict[str, Any]:
    return (
        {
            "task": gap.items.task,
            "split": "train,test",
            "metric": gap.items.metric,
            "n": gap.items.n,
        }
        | dict(zip(("first_score", "second_score"), gap.scores, strict=True))
        | _test(gap.comparison)
        | {"failed": False, "auc_mu": None, "share_changed": None}
        | {"n_train": gap.train_items, "detectable": gap.detectable}
        | {"outcome": gap.outcome}
        | dict.fromkeys(("test", "low", "high", "differs", "detectable") if gap.objection else ())
    )


def _sides(result: TaskComparison | SuiteComparison) -> dict[str, Any]:
    scores = {"first_score": result.first.value, "second_score": result.second.value}
    auc = auc_gap(result.first, result.second)
    return scores | _test(result.comparison) | {"auc_mu": auc and asdict(auc)}


def _test(pair: Comparison) -> dict[str, Any]:
    return (
        {"first": pair.first, "second": pair.second}
        | {"difference": pair.gap.value, "low": pair.gap.low, "high": pair.gap.high}
        | {"test": pair.test, "p": pair.gap.p, "p_holm": pair.p_holm, "differs": pair.differs}
    )


def _place(board: Board, column: Ranking) -> dict[str, Any]:
    items = column.items
    return {
        "board": board.title,
        "task": column.task,
        **board.setting._asdict(),
        "metric": items.metric if items else "score",
        "n": items.n if items else None,
        "data": items.data if items else None,
        "majority": column.majority,
    }


def _score(entry: Entry, supervised: bool) -> dict[str, Any]:
    model, shots = entry.runs[0].model, {run.signature.shots for run in entry.runs}
    auc_interval = entry.auc.interval if entry.auc else (None, None)
    return {
        "shots": shots.pop() if len(shots) == 1 else None,
        "name": entry.system,
        "model": model.name,
        "revision": model.revision,
        "dtype": model.dtype,
        "supervised_reference": supervised,
        "score": entry.value,
        "low": entry.interval[0],
        "high": entry.interval[1],
        "stderr": entry.error,
        "seed_sd": entry.seed_sd,
        "runs": len(entry.runs),
        "rank": entry.rank,
        "best_or_tied": entry.is_top,
        "tied_with": "; ".join(entry.tied_with),
        "flags": worded(entry.flags),
        **spending_columns(entry.runs),
        **scaling_columns(entry.runs[0]) | {"parameters": entry.parameters},
        **auc_columns((entry.auc.value, entry.auc.error) if entry.auc else None),
        "device": timing_of(entry.runs)[1],
        **dict(zip(("auc_mu_low", "auc_mu_high"), auc_interval, strict=True)),
    }


def _run(breakdown: Breakdown) -> dict[str, Any]:
    names = breakdown.run.description.labels.names
    return {
        "name": breakdown.system,
        "model": asdict(breakdown.run.model),
        "signature": str(breakdown.run.signature),
        "metrics": breakdown.metrics,
        "classes": {
            name: score._asdict()
            | {"auc": breakdown.roc[index].auc if index in breakdown.roc else None}
            for index, (name, score) in enumerate(zip(names, breakdown.classes, strict=True))
        },
        "averages": {name: score._asdict() for name, score in breakdown.averages.items()},
        "confusion": breakdown.confusion.tolist(),
        "confused": [each._asdict() for each in breakdown.confused],
        "macro_auc": breakdown.macro_auc,
        "calibration_error": breakdown.reliability.error if breakdown.reliability else None,
        "mistakes": [mistake._asdict() for mistake in breakdown.mistakes],
    }
