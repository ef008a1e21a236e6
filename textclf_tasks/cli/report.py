"""`report` and `compare`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textclf_tasks.cli.arguments import add_command, add_flag, add_include_path
from textclf_tasks.cli.terminal import print_table, print_wrapped, printable, warn
from textclf_tasks.errors import TextclfError

if TYPE_CHECKING:
    from textclf_tasks.report.tables import Cell, Table

_FILTERS = ("task", "split", "model", "shots", "template", "seed")


def register(commands: Any) -> None:
    parser = add_command(commands, "report", report)
    parser.add_argument("paths", nargs="+", metavar="FOLDER", help="run records or lm_eval output")
    add_flag(parser, "output", "output_path", metavar="FOLDER", help="where to write the files")
    add_flag(
        parser, "choose_on_dev", action="store_true", help="use each model's best dev template"
    )
    add_flag(parser, "metric", help="rank tasks outside the suite by this metric")
    add_include_path(parser)
    parser = add_command(commands, "compare", compare)
    parser.add_argument("first", metavar="A", help="a run record, a results file or a folder")
    parser.add_argument("second", metavar="B", nargs="?", help="default: A")
    for name in _FILTERS:
        add_flag(parser, name, nargs="+", help="one value for both sides, or one for each")


def report(arguments: argparse.Namespace) -> None:
    """Rank saved runs, with intervals and paired tests."""
    from textclf_tasks.report.contents import build_report
    from textclf_tasks.report.files import write_report
    from textclf_tasks.report.tables import legend

    contents = build_report(
        arguments.paths, arguments.include_path, arguments.choose_on_dev, arguments.metric
    )
    if arguments.output:
        write_report(contents, Path(arguments.output))
    for table in contents.tables:
        # The published figures are the same on every board.
        _print_board(table, published=table is contents.tables[-1])
    print_wrapped(legend("*"))
    for note in contents.notes:
        warn(note)
    if arguments.output:
        print(printable(f"Open {Path(arguments.output) / 'index.html'}"))


def _print_board(table: "Table", published: bool) -> None:
    print_wrapped(f"{table.title}. {table.protocol}")
    print()
    rows: list[list[str] | str] = []
    for section in table.sections:
        is_published = section.heading.startswith("Published")
        if is_published and not published:
            continue
        if section.heading:
            rows.append(f"{section.heading}:")
        for name, cells in section.rows:
            name = name.partition(" (")[0] if is_published else name
            rows.append([name, *map(_score, cells)])
            if any(cell.interval for cell in cells):
                rows.append(["", *(cell.interval for cell in cells)])
    print_table(table.header, rows)
    for note in table.footnotes:
        print_wrapped(note)
    print()


def _score(cell: "Cell") -> str:
    if not cell.entry:
        return cell.text
    star = "*" if cell.entry.is_top else ""
    return f"{cell.text}{star}{cell.marks} {cell.entry.letters}"


def compare(arguments: argparse.Namespace) -> None:
    """Test whether two runs on the same items really differ."""
    from textclf_tasks.report.compare import compare as compare_runs
    from textclf_tasks.report.tables import points
    from textclf_tasks.runs.loading import load_runs

    given = {name: values for name in _FILTERS if (values := getattr(arguments, name))}
    for name, values in given.items():
        if name != "model":  # A model's name may hold commas.
            values[:] = ",".join(values).split(",")
        if len(values) > 2:
            raise TextclfError(f"--{name} takes one value, or one for each side")
    filters = [{name: values[side] for name, values in given.items()} for side in (0, -1)]
    loaded = [load_runs([path]) for path in (arguments.first, arguments.second or arguments.first)]
    notes = list(dict.fromkeys(loaded[0][1] + loaded[1][1]))
    verdicts = compare_runs([runs for runs, _ in loaded], filters, notes)
    for verdict in verdicts:
        items, test = verdict.items, verdict.comparison
        print(printable(f"{items.task}: {items.metric} in % on {items.n:,} {items.split} items"))
        for side, entry in (("A", verdict.first), ("B", verdict.second)):
            remarks = [f"mean of {len(entry.runs)} runs"] if len(entry.runs) > 1 else []
            remarks += map(str, entry.flags)
            low, high = map(points, entry.interval)
            line = f"  {side}: {points(entry.value)} [{low}, {high}]  {entry.system}"
            print(printable(f"{line} ({'; '.join(remarks)})" if remarks else line))
        gap = test.gap
        holm = f", {test.p_holm:.2g} after Holm" if len(verdicts) > 1 else ""
        better = "A is better" if gap.value > 0 else "B is better"
        print(
            f"  A - B: {points(gap.value)} [{points(gap.low)}, {points(gap.high)}], p = {gap.p:.2g}"
            f"{holm} ({test.test}). {better if test.differs else 'They cannot be told apart'}."
        )
    for note in notes:
        warn(note)
