"""The entry point. Commands import what they need when they run, so that it starts quickly."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import Any

from textclf_tasks.cli import (
    answers,
    authoring,
    baseline,
    compare,
    exchange,
    predict,
    report,
    summary,
    sweep,
    tasks,
    verify,
)
from textclf_tasks.cli.arguments import Command
from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.plugins import load_plugins

COMMANDS = (
    tasks,
    sweep,
    summary,
    answers,
    report,
    compare,
    verify,
    authoring,
    baseline,
    predict,
    exchange,
)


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
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", parser_class=Command)
    for module in COMMANDS:
        module.register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A Windows console may lack a character.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = build_parser()
    parsed = parser.parse_args(arguments)
    if parsed.command is None:
        parser.print_help()
        return 2
    try:
        load_plugins(vars(parsed).get("plugin"))
        status = parsed.run(parsed) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (TextclfError, OSError) as error:
        print(f"textclf {parsed.command}: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"textclf {parsed.command}: interrupted", file=sys.stderr)
        return 130
