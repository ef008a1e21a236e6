"""Arguments that several commands share. They keep lm-eval's names."""

import argparse
import json
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from textclf_tasks.errors import TextclfError, unknown
from textclf_tasks.spec.fields import as_integer
from textclf_tasks.spec.options import OPTIONS, PLUGIN_KEY, Affects, Form
from textclf_tasks.spec.plugins import load_plugins
from textclf_tasks.spec.table_source import FileLayout


def add_flag(parser: Any, name: str, *aliases: str, **settings: Any) -> None:
    """Adds a flag that may be spelt with `_` or with `-`."""
    spellings = dict.fromkeys([name, name.replace("_", "-"), *aliases])
    parser.add_argument(*(f"--{spelling}" for spelling in spellings), **settings)


def add_switch(parser: Any, name: str, help: str) -> None:
    add_flag(parser, name, action="store_true", help=help)


def add_include_path(parser: argparse.ArgumentParser) -> None:
    add_flag(parser, "include_path", metavar="FOLDER", help="where your own task files are")


def add_layout_flags(parser: argparse.ArgumentParser) -> None:
    """Adds a flag for each field of a `FileLayout`."""
    group = parser.add_argument_group("how the file is written")
    add_switch(group, "no_header", "name the columns by number, from 1")
    add_switch(group, "plain_quotes", "quotation marks are plain text")
    add_flag(group, "delimiter", default="", help="a character, tab, or none for whole lines")
    add_flag(group, "encoding", default="utf-8")


def given_layout(arguments: argparse.Namespace) -> FileLayout:
    return FileLayout(**{each.name: getattr(arguments, each.name) for each in fields(FileLayout)})


def add_spending_flags(parser: argparse.ArgumentParser) -> None:
    hosted = parser.add_argument_group("hosted models")
    prices = "for a million tokens, such as 0.20,1.20; then for reading and writing the cache"
    add_flag(hosted, "prices", metavar="IN,OUT[,READ[,WRITE]]", help=prices)
    add_flag(hosted, "max_requests", metavar="N", help="send no more than this, retries included")
    add_flag(hosted, "max_cost", metavar="AMOUNT", help="spend no more than this; needs --prices")
    again = "ask again for what the server refused, or left empty"
    add_flag(hosted, "retry_refused", action="store_true", default=None, help=again)


def add_set_flag(parser: Any) -> None:
    explained = "any setting of a baseline; may be repeated"
    add_flag(parser, "set", action="append", metavar="KEY=VALUE", help=explained)


def given_settings(arguments: argparse.Namespace) -> dict[str, str]:
    settings = {}
    for pair in arguments.set or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise TextclfError(f"--set takes KEY=VALUE, such as c=2, not {key!r}")
        settings[key.strip()] = value
    return settings


def add_extension_flags(parser: argparse.ArgumentParser) -> None:
    """Adds --include_path and --plugin. `main` loads the plugins before the command runs."""
    add_include_path(parser)
    explained = "a Python file that registers samplers, calibrations or systems; may be repeated"
    add_flag(parser, "plugin", action="append", metavar="FILE", help=explained)


def add_option_flags(parser: Any, *affects: Affects, as_axes: bool = False) -> None:
    """Adds a flag for each option that affects one of these. An axis takes several values."""
    for name, option in OPTIONS.items():
        if option.affects not in affects or option.form is Form.BLOCK:
            continue
        if option.form is Form.SWITCH:
            add_flag(parser, name, action="store_true", default=None, help=option.help)
            undo = f"undo a task file's {name}"
            add_flag(parser, f"no_{name}", dest=name, action="store_false", default=None, help=undo)
        elif option.form is Form.COUNT and as_axes:
            add_count_or_one(parser, name, option.axis, help=f"how many {option.help}; or a list")
        else:
            spellings = [option.axis, name] if as_axes and option.axis else [name]
            values = ("," if as_axes else "|").join(option.choices()) or None
            add_flag(parser, *spellings, metavar=values, help=option.help)


def add_filter_flags(parser: Any, names: Iterable[str], usage: str, **settings: Any) -> None:
    """Adds a flag that chooses runs for each name, which may also be spelt as in a sweep."""
    group = parser.add_argument_group("choosing runs", usage)
    for name in names:
        # A sweep's --orders and --formats are counts, and no values.
        is_list = name in OPTIONS and OPTIONS[name].axis and OPTIONS[name].form is Form.LIST
        plurals = [OPTIONS[name].axis] if is_list else ["tasks"] if name == "task" else []
        add_flag(group, name, *plurals, metavar="X", **settings)


def given_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the options from --metadata, overridden by the flags of single options."""
    metadata = parse_metadata(vars(arguments).get("metadata"))
    for key in metadata.keys() - set(OPTIONS):
        raise unknown("option", key, OPTIONS)
    flags = {name: vars(arguments).get(name) for name in OPTIONS}
    return metadata | {name: value for name, value in flags.items() if value is not None}


def last_seed(seeds: str) -> int:
    return as_integer("--seed", seeds.split(",")[-1])  # lm-eval's last seed picks shots


def add_chat_flags(parser: Any) -> None:
    add_flag(parser, "apply_chat_template", action="store_true", default=None)
    turns = "with a chat template, each shot is a turn (default: true)"
    add_flag(parser, "fewshot_as_multiturn", nargs="?", const="true", metavar="BOOL", help=turns)
    add_flag(parser, "system_instruction", metavar="TEXT")


def add_count_or_one(parser: Any, noun: str, plural: str, help: str) -> None:
    """Adds a pair of flags: `--seeds 5` asks for five, and `--seed 5` for that one."""
    either = parser.add_mutually_exclusive_group()
    add_flag(either, plural, metavar="N", help=help)
    add_flag(either, noun, dest=plural, type=lambda one: one.split(",")[-1:], metavar="ONE")


def parse_metadata(text: str | None) -> dict[str, Any]:
    try:
        metadata = json.loads(text or "{}")
    except (ValueError, RecursionError):
        metadata = None
    if not isinstance(metadata, dict):
        raise TextclfError(
            f"""--metadata must be JSON such as '{{"split": "dev"}}', not {text!r}"""
        )
    load_plugins(metadata.pop(PLUGIN_KEY, None))  # so that what lm_eval takes works here too
    return metadata
