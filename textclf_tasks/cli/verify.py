"""The `verify` command."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from textclf_tasks.cli.arguments import add_extension_flags, add_flag, add_set_flag, given_settings
from textclf_tasks.cli.terminal import echo, print_wrapped, printable, warn
from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.runs.loading import read_all
from textclf_tasks.lab.runs.lookup import TaskLookup
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.lab.sweeps.replay import Overrides
from textclf_tasks.lab.sweeps.verify import Rescorer, check_record
from textclf_tasks.spec.fields import as_integer

PASSED, FAILED, UNCHECKED = "passed", "FAILED", "unchecked"
_MODEL_FLAGS = ("model_args", "gen_kwargs", "system_instruction", "device", "batch_size")
_WITHOUT_THE_MODEL = "that a model gave the scores of a run that did not pass --rescore N; "
_NEVER = (
    "that the model did not train on the test items; or that its settings were not picked on test "
    "scores, from runs that were not shared."
)


def declare_verify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="RUNS", help="records, or folders of them")
    add_flag(parser, "rescore", metavar="N", help="also run each model again, on N random items")
    group = parser.add_argument_group("for --rescore, in place of what a record says")
    for name in _MODEL_FLAGS:
        add_flag(group, name)
    add_set_flag(group)
    add_extension_flags(parser)


def run_verify(arguments: argparse.Namespace) -> int:
    count = as_integer("--rescore", arguments.rescore, 1) if arguments.rescore else 0
    given = {key: value for key in _MODEL_FLAGS if (value := getattr(arguments, key))}
    lookup = TaskLookup(arguments.include_path)
    tally = Counter[str]()
    notes: list[str] = []
    refused: list[str] = []
    overrides = Overrides(given, given_settings(arguments))
    runs = list(read_all(arguments.paths, notes, refused))
    if count and runs:
        overrides.check(runs)
    with tempfile.TemporaryDirectory() as scratch:
        rescorer = Rescorer(count, overrides, Path(scratch)) if count else None
        for run in runs:
            outcome, remark = _outcome(run, lookup, rescorer)
            tally[outcome] += 1
            task = f" ({run.signature.task})" if not str(run.path).endswith(".parquet") else ""
            print(printable(f"{outcome:9}  {run.path}{task}{remark and ': '}{remark}"), flush=True)
    for line in refused:
        tally[FAILED] += 1
        echo(f"{FAILED:9}  {line.removeprefix('Skipped: ')}")
    warn(*notes)
    if not tally:
        raise TextclfError(f"no runs in {', '.join(arguments.paths)}")
    print(f"\nRuns: {', '.join(f'{n:,} {outcome.lower()}' for outcome, n in tally.items())}.")
    sampled = f"that the items outside the sample of {count:,} are honest; "
    print_wrapped(
        f"This cannot prove {sampled if count and tally[PASSED] else _WITHOUT_THE_MODEL}{_NEVER}"
    )
    return int(tally.keys() != {PASSED})


def _outcome(run: Run, lookup: TaskLookup, rescorer: Rescorer | None) -> tuple[str, str]:
    try:
        if faults := check_record(run, lookup):
            return FAILED, "; ".join(faults)
        if not rescorer or not (data := lookup.of(run)):
            return PASSED, ""
        count, differing = rescorer(run, data)
    except TextclfError as error:
        return UNCHECKED, str(error)
    if differing:
        return FAILED, f"{differing:,} of {count:,} items came out otherwise when run again"
    return PASSED, f"{count:,} items came out the same"
