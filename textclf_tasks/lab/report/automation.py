"""The share of items that each system can take without review, at a target accuracy."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.records.formatting import points
from textclf_tasks.lab.records.lookup import TaskLookup
from textclf_tasks.lab.records.naming import Names, system_key
from textclf_tasks.lab.records.run import Run
from textclf_tasks.lab.records.triage import (
    fair_confidences,
    fewest_items,
    largest_run,
    setup_key,
    triage,
)
from textclf_tasks.lab.report.tables import ReportTable, Section, TableCell

_HEADER = ["Runs", "Share of dev", "Share of test", "Items taken", "Their accuracy", "Note"]


class Automation(NamedTuple):
    task: str
    name: str
    target: float
    note: str = ""
    dev_share: float | None = None
    test_share: float | None = None
    test_items: int | None = None  # in that share
    test_accuracy: float | None = None


def automation(
    runs: Sequence[Run], names: Names, target: float, lookup: TaskLookup
) -> list[Automation]:
    """Returns the share of items that needs no review, for each system and seed."""
    same_setup = grouped((run for run in runs if run.has_items), setup_key).values()
    return [_of_setup(own, names, target, lookup) for own in same_setup]


def _of_setup(
    same_setup: Sequence[Run], names: Names, target: float, lookup: TaskLookup
) -> Automation:
    first, dev, test = (
        same_setup[0],
        largest_run(same_setup, "dev"),
        largest_run(same_setup, "test"),
    )
    shots = "all the data" if first.signature.shots is None else f"{first.signature.shots}-shot"
    name = ", ".join(filter(None, [names[system_key(first)], shots, first.template_name]))
    row = Automation(first.description.title, name, target)
    if first.scores is None:
        return row._replace(note="written answers have no confidence")
    confidences, copies = fair_confidences(dev, lookup) if dev else (None, 0)
    if not dev or confidences is None:
        return row._replace(note="needs a run with --split dev")
    left_out = f"copies of other rows left out of dev: {copies:,}" if copies else ""
    if not (found := triage(confidences, dev.is_right, target)):
        note = f"needs {fewest_items(target):,} dev items or more"
        return row._replace(note=f"{note}; {left_out}" if copies else note)
    share = (confidences > found.threshold).sum() / (len(confidences) - copies)
    row = row._replace(dev_share=float(share), note=left_out)
    if not found.is_met:
        row = row._replace(note="no threshold passes")
    on_test, copies = fair_confidences(test, lookup) if test else (None, 0)
    if not test or on_test is None:
        return row
    taken = on_test > found.threshold
    accuracy = float(test.is_right[taken].mean()) if taken.any() else None
    return row._replace(
        test_share=float(taken.sum() / max(len(taken) - copies, 1)),
        test_items=int(taken.sum()),
        test_accuracy=accuracy,
    )


def automation_tables(rows: Sequence[Automation]) -> list[ReportTable]:
    tables = []
    for task, own in sorted(grouped(rows, lambda row: row.task).items()):
        lines = [(name, _cells(each)) for name, each in grouped(own, lambda row: row.name).items()]
        lines.sort(key=lambda line: (line[1][1].value is None, -(line[1][1].value or 0), line[0]))
        protocol = (
            "Shares, in percent, and items are means over the runs, and accuracy is the mean over "
            "those that took any item. Each threshold comes from a dev run, and holds at 95% "
            "confidence. The test columns only check it, and are rough where the items are few. "
            "textclf predict uses the dev run's system; a baseline's test run may have trained on "
            "the dev items too."
        )
        title = f"{task}: what needs no review at {100 * own[0].target:.4g}% accuracy"
        tables.append(ReportTable(title, ["Model", *_HEADER], protocol, [Section("", lines)]))
    return tables


def _cells(seeds: Sequence[Automation]) -> list[TableCell]:
    usable = [row for row in seeds if row.dev_share is not None]
    return [
        TableCell(str(len(usable or seeds))),
        _mean(row.dev_share for row in seeds),
        _mean(row.test_share for row in seeds),
        _mean((row.test_items for row in seeds), "{:,.0f}".format),
        _mean(row.test_accuracy for row in seeds),
        TableCell(_note(seeds)),
    ]


def _note(seeds: Sequence[Automation]) -> str:
    counts = Counter(row.note for row in seeds if row.note)
    return "; ".join(
        note if count == len(seeds) else f"{count} of {len(seeds)} runs: {note}"
        for note, count in counts.items()
    )


def _mean(values: Iterable[float | None], worded: Callable[[float], str] = points) -> TableCell:
    known = [value for value in values if value is not None]
    return TableCell(worded(fmean(known)), fmean(known)) if known else TableCell()
