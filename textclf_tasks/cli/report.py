"""The `report` command."""

import argparse
import gc
from pathlib import Path

from textclf_tasks.cli.arguments import add_flag, add_include_path, add_switch
from textclf_tasks.cli.terminal import echo, print_table, print_wrapped, warn
from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.analysis.triage import as_target
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.report.files import write_report
from textclf_tasks.lab.report.tables import ReportTable, TableCell, legend
from textclf_tasks.spec.fields import as_integer


def declare_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="FOLDER", help="run records, lm_eval output or Inspect logs"
    )
    add_flag(parser, "output", "output_path", metavar="FOLDER", help="where to write the files")
    add_switch(parser, "choose_on_dev", "rank each model's best dev setting")
    add_flag(parser, "limit", metavar="N", help="cut every larger run to its first N items")
    add_switch(parser, "as_templates", "show a task that rewords a built-in one under that one")
    add_flag(parser, "metric", help="rank tasks outside the suite by this metric")
    add_flag(parser, "target_accuracy", metavar="0.95", help="show what share needs no review")
    add_switch(parser, "texts", "quote the texts of your own data too, and its prompts")
    add_switch(parser, "no_texts", "quote no text or prompt, even of the built-in datasets")
    add_include_path(parser)


def run_report(arguments: argparse.Namespace) -> None:
    if arguments.texts and arguments.no_texts:
        raise TextclfError("give --texts or --no_texts, and not both")
    gc.set_threshold(50_000)  # It makes millions of objects, and nearly all stay.
    contents = build_report(
        arguments.paths,
        arguments.include_path,
        arguments.choose_on_dev,
        arguments.metric,
        as_integer("--limit", arguments.limit, 1) if arguments.limit else None,
        arguments.as_templates,
        None if arguments.target_accuracy is None else as_target(arguments.target_accuracy),
        arguments.texts if arguments.texts or arguments.no_texts else None,
    )
    if arguments.output:
        write_report(contents, Path(arguments.output))
    for table in contents.tables:
        # The published figures are the same on every board.
        _print_board(table, published=table is contents.tables[-1])
    print_wrapped(legend("*"))
    for table in contents.other_tables:
        print()
        _print_board(table, published=False)
    warn(*contents.notes)
    if arguments.output:
        echo(f"Open {Path(arguments.output) / 'index.html'}")


def _print_board(table: ReportTable, published: bool) -> None:
    print_wrapped(f"{table.title}. {table.verdict}")
    print()
    rows: list[list[str] | str] = []
    for section in table.sections:
        if section.is_published and not published:
            continue
        if section.heading:
            rows.append(f"{section.heading}:")
        for name, cells in section.rows:
            name = name.partition(" (")[0] if section.is_published else name
            rows.append([name, *map(_score, cells)])
            if any(cell.interval for cell in cells):
                rows.append(["", *(cell.interval for cell in cells)])
            if any(cell.auc for cell in cells):
                rows.append(["", *(cell.auc for cell in cells)])
    print_table(table.header, rows)
    for note in (*table.cheapest, table.protocol, *table.footnotes):
        print_wrapped(note)
    print()


def _score(cell: TableCell) -> str:
    if not cell.entry:
        return cell.text
    star = "*" if cell.entry.is_top else ""
    return f"{cell.text}{star}{cell.marks} {cell.rank}"
