"""Arguments that several commands share. They keep lm-eval's names."""

import argparse
import json
from collections.abc import Callable
from typing import Any

from textclf_tasks.errors import TextclfError


def add_command(commands: Any, name: str, run: Callable[..., Any]) -> argparse.ArgumentParser:
    """A subcommand, described by its function's docstring."""
    summary = (run.__doc__ or "").partition("\n")[0]
    parser = commands.add_parser(name, help=summary, description=run.__doc__, allow_abbrev=False)
    parser.set_defaults(run=run)
    return parser


def add_flag(parser: Any, name: str, *aliases: str, **settings: Any) -> None:
    """A flag that is spelt with `_` or with `-`."""
    spellings = dict.fromkeys([name, name.replace("_", "-"), *aliases])
    parser.add_argument(*(f"--{spelling}" for spelling in spellings), **settings)


def add_include_path(parser: argparse.ArgumentParser) -> None:
    add_flag(parser, "include_path", metavar="FOLDER", help="where your own task files are")


def add_chat_flags(parser: Any) -> None:
    add_flag(parser, "apply_chat_template", action="store_true", default=None)
    add_flag(
        parser,
        "fewshot_as_multiturn",
        nargs="?",
        const="true",
        metavar="BOOL",
        help="with a chat template, each shot is a turn (default: true)",
    )
    add_flag(parser, "system_instruction", metavar="TEXT")


def add_count_or_one(parser: Any, noun: str, help: str) -> None:
    """`--seeds 5` asks for five of them, and `--seed 5` for that one, as in lm_eval."""
    either = parser.add_mutually_exclusive_group()
    add_flag(either, f"{noun}s", metavar="N", help=help)
    add_flag(either, noun, dest=f"{noun}s", type=lambda one: one.split(",")[-1:], metavar="ONE")


def parse_metadata(text: str | None) -> dict[str, Any]:
    try:
        metadata = json.loads(text or "{}")
    except (ValueError, RecursionError):
        metadata = None
    if not isinstance(metadata, dict):
        raise TextclfError(
            f"""--metadata must be JSON such as '{{"split": "dev"}}', not {text!r}"""
        )
    return metadata
