"""The `answers` command."""

import argparse
from pathlib import Path
from typing import Any

from textclf_tasks.atomic_write import write_atomically
from textclf_tasks.cli.arguments import add_flag, add_switch
from textclf_tasks.cli.terminal import echo, print_table, warn
from textclf_tasks.lab.runs.answers import answers_of
from textclf_tasks.lab.runs.formatting import as_csv
from textclf_tasks.lab.runs.loading import load_runs

_SHOWN = 100  # characters of an answer in the terminal


def declare_answers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="RUN", help="a record, or a folder of them")
    add_switch(parser, "invalid", "only the answers that gave no label")
    add_flag(parser, "csv", metavar="FILE", help="write them in full, and print none")


def run_answers(arguments: argparse.Namespace) -> None:
    runs, notes = load_runs(arguments.paths)
    listed = {
        run: [row for row in rows if row["invalid"] or not arguments.invalid]
        for run, rows in answers_of(runs, notes).items()
    }
    if arguments.csv:
        rows = [
            {"file": str(run.path), **row} for run, its_rows in listed.items() for row in its_rows
        ]
        write_atomically(Path(arguments.csv), as_csv(rows).encode(errors="replace"))
        echo(f"Wrote {len(rows):,} answers to {arguments.csv}.")
    elif not any(listed.values()):
        print("No answer is invalid.")
    else:
        for run, rows in listed.items():
            if rows:
                echo(f"{run.path}\n")
                print_table(("Item", "Gold", "Read as", "Answer"), map(_cells, rows))
                print()
    warn(*notes)


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    return row["id"], row["gold"], row["predicted"] or f"({row['invalid']})", _shortened(row)


def _shortened(row: dict[str, Any]) -> str:
    text = row["first_tokens"] or row["answer"] or (row["reasoning"] and f"({row['reasoning']})")
    text = " ".join(text.encode(errors="replace").decode().split())
    return text if len(text) <= _SHOWN else f"{text[: _SHOWN // 2]} ... {text[-_SHOWN // 2 :]}"
