"""`summary`, which also ends a sweep."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

from textclf_tasks.atomic_write import write_atomically
from textclf_tasks.cli.arguments import add_flag
from textclf_tasks.cli.terminal import echo, print_table, warn
from textclf_tasks.lab.analysis.costs import spending_headings, spending_of
from textclf_tasks.lab.analysis.flags import worded
from textclf_tasks.lab.analysis.summary import TaskSummary, summarise, tidy_rows
from textclf_tasks.lab.runs.formatting import as_csv, as_json, points, with_error
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.lab.runs.run import Run

SUMMARY_FORMAT = 1
_SOURCES = {"items": "Items", "shots": "Shot choice", "order": "Order", "templates": "Templates"}


def declare_summary(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="FOLDER")
    add_flag(parser, "csv", metavar="FILE", help="also write a row per run as CSV")
    add_flag(parser, "json", metavar="FILE", help="also write a row per run as JSON")


def run_summary(arguments: argparse.Namespace) -> None:
    runs, notes = load_runs(arguments.paths)
    print_summary(runs)
    warn(*notes)
    rows = tidy_rows(runs) if arguments.csv or arguments.json else []
    if arguments.csv:
        write_atomically(Path(arguments.csv), as_csv(rows).encode())
    if arguments.json:
        rows = [{"format": SUMMARY_FORMAT, **row} for row in rows]
        write_atomically(Path(arguments.json), as_json(rows).encode())


def print_summary(runs: Sequence[Run]) -> None:
    for task in summarise(runs):
        items = task.items
        majority = "" if task.majority is None else f"; majority class {points(task.majority)}"
        heading = f"{items}{majority}"
        echo(f"{heading} (version {items.version}, data {items.data})\n")
        _print_means(task)
        _print_variation(task)
        _print_formats(task)
        print()


def _print_means(task: TaskSummary) -> None:
    spending = [spending_of(entry.runs) for _, entry in task.rows]
    headings = spending_headings(spending)
    figures = "Runs", "Mean", "SD", "Range", "Error of a run", "AUC-mu"
    header = "Model", "Shots", "Template", *figures, *headings.values(), "Flags"
    rows = []
    for (template, entry), spent in zip(task.rows, spending, strict=True):
        scores, errors = zip(*(run.headline for run in entry.runs), strict=True)
        signed = entry.runs[0].signature
        shots = f"{signed.shots} a class" if signed.per_class else _shots(signed.shots)
        row = [entry.system, shots, template]
        row += *_spread(scores, entry.value), points(fmean(errors))
        row.append(with_error(entry.auc.value, entry.auc.error) if entry.auc else "")
        rows.append([*row, *(spent.worded()[index] for index in headings), worded(entry.flags)])
    print_table(header, rows)


def _print_variation(task: TaskSummary) -> None:
    varied = {key: parts for key, parts in task.variation.items() if len(parts) > 1}
    sources = [name for name in _SOURCES if any(name in parts for parts in varied.values())]
    rows = [
        (system, _shots(shots), *(_component(parts, name) for name in sources))
        for (system, shots), parts in varied.items()
    ]
    if rows:
        print("\nSources of variation: SD in points, and share of the variance\n")
        # With no shots to choose, a seed changes the training or the sampling.
        titles = _SOURCES | ({} if all(shots for _, shots in varied) else {"shots": "Seed"})
        print_table(("Model", "Shots", *(titles[name] for name in sources)), rows)


def _print_formats(task: TaskSummary) -> None:
    rows = [
        (
            system,
            _shots(shots),
            template,
            *_spread(means, fmean(means)),
            points(max(means) - min(means)),
        )
        for (system, shots, template), means in task.formats.items()
    ]
    if rows:
        print("\nSpread over formats: the best minus the worst, in points\n")
        header = "Model", "Shots", "Template", "Formats", "Mean", "SD", "Range", "Spread"
        print_table(header, rows)


def _shots(shots: int | None) -> str:
    return "all data" if shots is None else str(shots)


def _spread(scores: Sequence[float], mean: float) -> tuple[str, ...]:
    if len(scores) == 1:
        return "1", points(mean), "", ""
    span = f"{points(min(scores))} to {points(max(scores))}"
    return str(len(scores)), points(mean), points(stdev(scores)), span


def _component(parts: dict[str, float], name: str) -> str:
    if name not in parts:
        return ""
    return f"{points(parts[name] ** 0.5)} ({parts[name] / (sum(parts.values()) or 1):.0%})"
