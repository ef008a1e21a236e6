"""The names that users' programs and files rely on. Run this file to pin a release's."""

import argparse
import inspect
import json
from pathlib import Path

import textclf_tasks
from textclf_tasks.cli.main import build_parser
from textclf_tasks.lab.sweeps.study import STUDY_KEYS
from textclf_tasks.spec.options import OPTIONS
from textclf_tasks.spec.task import HARNESS_KEYS, OWN_KEYS

PINS = Path(__file__).with_suffix(".json")
_ADDING = {"train": None, "dev": "", "test": "", "label": "label"}  # with their old defaults


def flags():
    """By command: each spelling of each flag, and each positional, with how it takes its value."""
    (commands,) = (
        each for each in build_parser()._actions if isinstance(each, argparse._SubParsersAction)
    )
    for command, parser in commands.choices.items():
        parser.error = lambda message: None  # Parsing makes a command declare its flags.
        parser.parse_known_args([])
        positionals = list(enumerate((a for a in parser._actions if not a.option_strings), 1))
        found = [f"positional {n} {each.nargs}" for n, each in positionals]
        # What takes several values takes one, and what may be left out may be given.
        found += [f"positional {n} None" for n, each in positionals if each.nargs == "+"]
        for each in parser._actions:
            # A flag that took one value still does, whether a second adds to it or is refused.
            kind = type(each).__name__.replace("_StoreOnce", "_StoreAction")
            if command == "new" and each.dest in _ADDING:
                found += (
                    f"{s} _StoreAction None None {_ADDING[each.dest]} False"
                    for s in each.option_strings
                )
            for required in {each.required, True}:
                form = f"{kind} {each.nargs} {each.const} {each.default} {required}"
                found += (f"{spelling} {form}" for spelling in each.option_strings)
        yield f"textclf {command}", found


def parameters():
    for name in [*textclf_tasks.__all__, "EvaluationCallback"]:
        if name != "TextclfError":
            own = inspect.signature(getattr(textclf_tasks, name)).parameters.values()
            places = (n if p.kind is p.POSITIONAL_OR_KEYWORD else "*" for n, p in enumerate(own))
            yield name, [f"{p.name} {place}" for p, place in zip(own, places, strict=True)]


def observed():
    keys = {"options": OPTIONS, "task keys": HARNESS_KEYS + OWN_KEYS, "study keys": STUDY_KEYS}
    return {name: sorted(set(each)) for name, each in (*flags(), *parameters(), *keys.items())}


if __name__ == "__main__":
    pinned = json.loads(PINS.read_text()) if PINS.exists() else {}
    both = {name: sorted({*pinned.get(name, ()), *now}) for name, now in observed().items()}
    PINS.write_text(json.dumps(pinned | both, indent=1) + "\n")
