"""The entry point. It imports only the command that is chosen, so that it starts quickly."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from textclf_tasks.cli.terminal import printable
from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.plugins import load_plugins

# What each command does.
COMMANDS = {
    "list": "List the tasks, with their sizes, metrics and templates.",
    "show": "Print an item's exact prompt and the label words.",
    "fetch": "Download and verify the data now, to work offline later.",
    "path": "Print the folder of task files, for lm_eval --include_path.",
    "sweep": "Run a grid of few-shot settings, loading each model once. Run it again to resume.",
    "summary": "Print the means and spreads of saved runs, and export a row per run.",
    "answers": "List what a model wrote in a sweep, and how each answer was read.",
    "report": "Rank saved runs, with intervals and paired tests.",
    "compare": "Test whether two runs really differ, on the items that they share.",
    "verify": "Check records against the data. It exits with 1 unless all of them pass.",
    "new": "Write a task for your own labelled data.",
    "check": "Validate a task and audit its data, before any model loads.",
    "thresholds": (
        "Print, as JSON for --metadata, the multi-label thresholds that do best on a dev run."
    ),
    "baseline": "Train baselines and score them on the same items. Run it again to resume.",
    "predict": "Label a file with the system of a saved run. Run it again to resume.",
    "items": "Write a task's items without their labels: with their shots, or as prompts to send.",
    "import": "Turn a file of classes, scores or a model's answers into a run record.",
}
# The module with a command's `run_NAME` and any `declare_NAME`, where that is not NAME.
_MODULES = {
    **dict.fromkeys(("list", "fetch", "path"), "tasks"),
    **dict.fromkeys(("new", "check", "thresholds"), "own_data"),
    **dict.fromkeys(("items", "import"), "exchange"),
    "baseline": "sweep",
}


class _StoreOnce(argparse._StoreAction):
    """Refuses a second value for a flag, where argparse would drop the first."""

    def __call__(self, parser: Any, namespace: Any, values: Any, flag: Any = None) -> None:
        first = vars(self).setdefault("first", values)
        if first != values:
            raise TextclfError(
                f"{flag} is given twice, with different values; give it once (a flag that takes a "
                "list has commas between its values)"
            )
        super().__call__(parser, namespace, values, flag)


class _Command(argparse.ArgumentParser):
    """A command's parser. It imports the command's module only once the command is chosen."""

    name = ""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.register("action", None, _StoreOnce)

    def parse_known_args(self, *arguments: Any, **named: Any) -> Any:
        if not self.get_default("run"):
            module = import_module(f"{__package__}.{_MODULES.get(self.name, self.name)}")
            self.set_defaults(run=getattr(module, f"run_{self.name}"))
            if declare := getattr(module, f"declare_{self.name}", None):
                declare(self)
        return super().parse_known_args(*arguments, **named)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"textclf {version('textclf-tasks')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="textclf", description="Text-classification benchmarks for lm-eval."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", parser_class=_Command)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary, description=summary, allow_abbrev=False).name = name
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A Windows console may lack a character.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = build_parser()
    parsed = argparse.Namespace()
    try:
        if parser.parse_args(arguments, parsed).command is None:
            parser.print_help()
            return 2
        load_plugins(vars(parsed).get("plugin"))
        status = parsed.run(parsed) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (TextclfError, OSError) as error:
        print(f"textclf {parsed.command}: error: {printable(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"textclf {parsed.command}: interrupted", file=sys.stderr)
        return 130
