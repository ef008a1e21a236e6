"""`verify`."""

import argparse
import tempfile
from collections import Counter
from typing import TYPE_CHECKING, Any

from textclf_tasks.cli.arguments import (
    add_command,
    add_flag,
    add_include_path,
    add_plugin_flag,
    add_set_flag,
    given_settings,
)
from textclf_tasks.cli.terminal import print_wrapped, printable, warn
from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.fields import as_integer

if TYPE_CHECKING:
    from textclf_tasks.runs.run import Run
    from textclf_tasks.runs.sources import Sources
    from textclf_tasks.sweeps.verifying import Rescorer

PASSED, FAILED, UNCHECKED = "passed", "FAILED", "unchecked"
_MODEL_FLAGS = ("model_args", "gen_kwargs", "system_instruction", "device", "batch_size")
_WITHOUT_THE_MODEL = "that a model gave these scores, which --rescore N tests on a sample; "
_NEVER = (
    "that the model did not train on the test items; or that its settings were not picked on test "
    "scores, from runs that were not shared."
)


def register(commands: Any) -> None:
    parser = add_command(commands, "verify", verify)
    parser.add_argument("paths", nargs="+", metavar="RUNS", help="records, or folders of them")
    add_flag(parser, "rescore", metavar="N", help="also run each model again, on N random items")
    group = parser.add_argument_group("for --rescore, in place of what a record says")
    for name in _MODEL_FLAGS:
        add_flag(group, name)
    add_set_flag(group)
    add_include_path(parser)
    add_plugin_flag(parser)


def verify(arguments: argparse.Namespace) -> int:
    """Check records against the data. It exits with 1 unless all of them pass."""
    from textclf_tasks.runs.loading import read_all
    from textclf_tasks.runs.sources import Sources
    from textclf_tasks.sweeps.verifying import Rescorer

    count = as_integer("--rescore", arguments.rescore, 1) if arguments.rescore else 0
    given = {key: value for key in _MODEL_FLAGS if (value := getattr(arguments, key))}
    sources, tally = Sources(arguments.include_path), Counter[str]()
    notes: list[str] = []
    refused: list[str] = []
    with tempfile.TemporaryDirectory() as scratch:
        rescorer = Rescorer(count, given, given_settings(arguments), scratch) if count else None
        for run in read_all(arguments.paths, notes, refused):
            outcome, remark = _outcome(run, sources, rescorer)
            tally[outcome] += 1
            print(printable(f"{outcome:9}  {run.path}{remark and ': '}{remark}"), flush=True)
    for line in refused:
        tally[FAILED] += 1
        print(printable(f"{FAILED:9}  {line.removeprefix('Skipped: ')}"))
    for note in notes:
        warn(note)
    if not tally:
        raise TextclfError(f"no runs in {', '.join(arguments.paths)}")
    print(f"\nRuns: {', '.join(f'{n:,} {outcome.lower()}' for outcome, n in tally.items())}.")
    sampled = f"that the items outside the sample of {count:,} are honest; "
    print_wrapped(
        f"This cannot prove {sampled if count and tally[PASSED] else _WITHOUT_THE_MODEL}{_NEVER}"
    )
    return int(tally.keys() != {PASSED})


def _outcome(run: "Run", sources: "Sources", rescorer: "Rescorer | None") -> tuple[str, str]:
    from textclf_tasks.sweeps.verifying import faults_in

    try:
        if faults := faults_in(run, sources):
            return FAILED, "; ".join(faults)
        if not rescorer or not (source := sources.of(run)):
            return PASSED, ""
        count, differing = rescorer(run, source)
    except TextclfError as error:
        return UNCHECKED, str(error)
    if differing:
        return FAILED, f"{differing:,} of {count:,} items came out otherwise when run again"
    return PASSED, f"{count:,} items came out the same"
