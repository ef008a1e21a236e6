"""The tables that rank nothing: an ablation, templates, exposure and automatic shares."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.analysis.ablation import Ablation, varied_in
from textclf_tasks.lab.analysis.exposure import CAVEAT, TEST, TrainingGap
from textclf_tasks.lab.analysis.leaderboard import Board
from textclf_tasks.lab.analysis.scores import Entry
from textclf_tasks.lab.analysis.triage import Automation
from textclf_tasks.lab.report.tables import (
    DECLARED,
    ReportTable,
    Section,
    TableCell,
    declared_mark,
    metric_title,
)
from textclf_tasks.lab.runs.formatting import points, with_error
from textclf_tasks.lab.runs.run import Run

_HEADER = ["Runs", "Share of dev", "Share of test", "Items taken", "Their accuracy", "Note"]


def ablation_tables(ablations: Sequence[Ablation]) -> list[ReportTable]:
    """Returns one table, if any, whose rows are the settings that vary and columns the shots."""
    if not ablations:
        return []
    settings, counts = varied_in(ablations), sorted({k for each in ablations for k in each.shots})
    sections = []
    for each in ablations:
        rows = []
        for row in each.rows:
            cells = [TableCell(row.settings.get(name, "")) for name in settings]
            found = map(row.entries.get, counts)
            cells += [TableCell(_with_error(e) if e else "") for e in found]
            rows.append((row.model, cells))
        sections.append(Section(_subject(each) if ablations[1:] else "", rows))
    header = ["Model", *(name.replace("_", " ").capitalize() for name in settings)]
    header += [f"{k} shot{'' if k == 1 else 's'}" for k in counts]
    entries = [e for each in ablations for row in each.rows for e in row.entries.values()]
    most = max(max(Counter(r.signature.task for r in e.runs).values()) for e in entries)
    protocol = "Scores are in percent, \u00b1 their standard error"
    protocol += f", and are means over up to {most} runs." if most > 1 else "."
    if any(map(declared_mark, entries)):
        protocol += f" {DECLARED}."
    kinds = Counter(flag.kind for entry in dict.fromkeys(entries) for flag in entry.flags)
    flags = ", ".join(f"{n} {kind.name.lower().replace('_', ' ')}" for kind, n in kinds.items())
    notes = [f"Some scores have flags ({flags}), which ablation.csv gives."] if flags else []
    title = "Ablation" if ablations[1:] else _subject(ablations[0])
    return [ReportTable(title, header, protocol, sections, notes, text_columns=1 + len(settings))]


def _with_error(entry: Entry) -> str:
    return with_error(entry.value, entry.error) + declared_mark(entry)


def _subject(ablation: Ablation) -> str:
    said, items = ablation.column.title, ablation.column.items
    if items:
        said += f": {metric_title(items.metric)} on {items.n:,} {items.split} items"
    return said + (", by shots of each class" if ablation.per_class else "")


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
    for items, of_task in grouped(entries, lambda each: each[0].items).items():
        runs = [run for _, _, entry in of_task for run in entry.runs]
        templates = sorted({run.template_name for run in runs})
        if items is None or len(templates) < 2:
            continue
        rows = []
        for _, setting, entry in of_task:
            by_name = grouped(entry.runs, lambda run: run.template_name)
            cells = [_mean_cell(by_name[t]) if t in by_name else TableCell() for t in templates]
            rows.append((f"{entry.system}, {setting.shots}-shot", cells))
        title = f"{of_task[0][0].title} by template, {items.n:,} {items.split} items"
        protocol = f"Mean {metric_title(items.metric)} over seeds, in percent."
        tables.append(ReportTable(title, ["Model", *templates], protocol, [Section("", rows)]))
    return tables


def _mean_cell(runs: Sequence[Run]) -> TableCell:
    mean = fmean(run.headline[0] for run in runs)
    return TableCell(points(mean), mean)


def automation_tables(rows: Sequence[Automation]) -> list[ReportTable]:
    tables = []
    for task, of_task in sorted(grouped(rows, lambda row: row.task).items()):
        lines = [
            (name, _cells(each)) for name, each in grouped(of_task, lambda row: row.name).items()
        ]
        lines.sort(key=lambda line: (line[1][1].value is None, -(line[1][1].value or 0), line[0]))
        protocol = (
            "Shares, in percent, and items are means over the runs, and accuracy is the mean over "
            "those that took any item. Each threshold comes from a dev run, and holds at 95% "
            "confidence. The test columns only check it, and are rough where the items are few. "
            "textclf predict uses the dev run's system; a baseline's test run may have trained on "
            "the dev items too."
        )
        title = f"{task}: what needs no review at {100 * of_task[0].target:.4g}% accuracy"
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


def exposure_tables(gaps: Sequence[TrainingGap]) -> list[ReportTable]:
    def cells(each: TrainingGap) -> list[TableCell]:
        figures = map(points, (*each.scores, each.comparison.gap.value))
        return list(map(TableCell, (*figures, each.corrected_p, each.outcome)))

    rows = [(f"{each.system} on {each.run.description.title}", cells(each)) for each in gaps]
    header = ["Model", "On training items", "On test items", "Gap", "Corrected p", "Outcome"]
    method = f"Accuracy in percent, by an {TEST}, corrected by Holm's method over this table."
    title = "Signs of training on the data"
    return [ReportTable(title, header, f"{method} {CAVEAT}", [Section("", rows)])] if rows else []
