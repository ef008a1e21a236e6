"""`answers`."""

import argparse
from pathlib import Path
from typing import Any

from textclf_tasks.atomic_write import write_atomically
from textclf_tasks.cli.arguments import add_flag
from textclf_tasks.cli.terminal import print_table, printable, warn
from textclf_tasks.lab.records.answers import answers_of
from textclf_tasks.lab.records.formatting import as_csv
from textclf_tasks.lab.records.loading import load_runs

_SHOWN = 100  # characters of an answer in the terminal


def declare_answers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="RUN", help="a record, or a folder of them")
    add_flag(parser, "invalid", action="store_true", help="only the answers that gave no label")
    add_flag(parser, "csv", metavar="FILE", help="write them in full, and print none")


def run_answers(arguments: argparse.Namespace) -> None:

    runs, notes = load_runs(arguments.paths)
    listed = {
        run: [row for row in rows if row["invalid"] or not arguments.invalid]
        for run, rows in answers_of(runs, notes).items()
    }
    if arguments.csv:
        rows = [{"file": str(run.path), **row} for run, own in listed.items() for row in own]
        write_atomically(Path(arguments.csv), as_csv(rows).encode(errors="replace"))
        print(printable(f"Wrote {len(rows):,} answers to {arguments.csv}."))
    elif not any(listed.values()):
        print("No answer is invalid.")
    for run, rows in [] if arguments.csv else filter(lambda pair: pair[1], listed.items()):
        print(printable(f"{run.path}\n"))
        print_table(
            ("Item", "Gold", "Read as", "Answer"),
            [
                (row["id"], row["gold"], row["predicted"] or f"({row['invalid']})", _shortened(row))
                for row in rows
            ],
        )
        print()
    for note in notes:
        warn(note)


def _shortened(row: dict[str, Any]) -> str:
    text = row["first_tokens"] or row["answer"] or (row["reasoning"] and f"({row['reasoning']})")
    text = " ".join(text.encode(errors="replace").decode().split())
    return text if len(text) <= _SHOWN else f"{text[: _SHOWN // 2]} ... {text[-_SHOWN // 2 :]}"
