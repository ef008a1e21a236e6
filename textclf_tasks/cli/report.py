"""The `report` command."""

import argparse
import gc
import re
from pathlib import Path

from textclf_tasks.cli.arguments import add_filter_flags, add_flag, add_include_path, add_switch
from textclf_tasks.cli.standing import print_standing
from textclf_tasks.cli.terminal import echo, print_table, print_wrapped, warn
from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.analysis.ablation import varied_in
from textclf_tasks.lab.analysis.filters import FILTERS
from textclf_tasks.lab.analysis.triage import as_target
from textclf_tasks.lab.report.contents import Report, build_report
from textclf_tasks.lab.report.files import write_report
from textclf_tasks.lab.report.tables import ReportTable, TableCell, legend
from textclf_tasks.spec.fields import as_integer

_COMMA = re.compile(r",(?![^\[]*\])")  # outside the brackets of a row's name


def declare_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="FOLDER", help="run records, lm_eval output or Inspect logs"
    )
    add_flag(parser, "output", "output_path", metavar="FOLDER", help="where to write the files")
    add_switch(parser, "leaderboard", "rank the runs among those of our leaderboard")
    add_switch(parser, "choose_on_dev", "rank each model's best dev setting")
    add_flag(parser, "limit", metavar="N", help="cut every larger run to its first N items")
    add_switch(parser, "as_templates", "show a task that rewords a built-in one under that one")
    add_flag(parser, "metric", help="rank tasks outside the suite by this metric")
    add_flag(parser, "target_accuracy", metavar="0.95", help="show what share needs no review")
    add_switch(parser, "texts", "quote the texts of your own data too, and its prompts")
    add_switch(parser, "no_texts", "quote no text or prompt, even of the built-in datasets")
    add_include_path(parser)
    add_filter_flags(parser, FILTERS, "each keeps the runs with one of its values, as in 0,6")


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
        filters={n: _COMMA.split(given) for n in FILTERS if (given := getattr(arguments, n))},
        leaderboard=arguments.leaderboard,
    )
    unwritten = write_report(contents, Path(arguments.output)) if arguments.output else []
    if arguments.leaderboard:
        print_standing(contents.boards)
    else:
        _print_rankings(contents)
    for table in contents.other_tables:
        print()
        _print_board(table, published=False)
    warn(*contents.notes, *unwritten)
    if arguments.output:
        folder = Path(arguments.output)
        also = f", or put {folder / 'ablation.tex'} in a paper" if contents.ablations else ""
        echo(f"Open {folder / 'index.html'}{also}")


def _print_rankings(report: Report) -> None:
    """Prints each board, or the ablation's one table in place of many."""
    long = [each for each in report.ablations if each.is_curve]
    columns = (column for each in long for column in each.columns)
    shown = {each for each in columns if all(entry.is_ranked for entry in each.entries.values())}
    pairs = zip(report.boards, report.tables, strict=True)
    tables = [table for board, table in pairs if not shown.issuperset(board.columns)]
    for table in tables:
        # The published figures are the same on every board.
        _print_board(table, published=table is tables[-1])
    if tables:
        print_wrapped(legend("*"))
    if len(tables) < len(report.tables):
        print()
        _print_board(report.ablation_tables[0], published=False)
        print(f"For the ranking and its tests, add a count such as --shots {long[0].shots[-1]}.")
    elif "template" in varied_in(report.ablations):  # A ranking averages them.
        print()
        _print_board(report.ablation_tables[0], published=False)


def _print_board(table: ReportTable, published: bool) -> None:
    print_wrapped(f"{table.title}. {table.verdict}".strip())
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
                rows.append(["- AUC-mu", *(cell.auc for cell in cells)])
    print_table(table.header, rows)
    for note in (*table.cheapest, table.protocol, *table.footnotes):
        print_wrapped(note)
    print()


def _score(cell: TableCell) -> str:
    if not cell.entry:
        return cell.text
    star = "*" if cell.entry.is_top else ""
    return f"{cell.text}{star}{cell.marks} {cell.rank}"
