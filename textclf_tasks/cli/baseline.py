"""`baseline`."""

import argparse
from typing import Any

from textclf_tasks.cli.arguments import add_command, add_flag, add_set_flag, given_settings
from textclf_tasks.cli.sweep import add_run_flags, run_study
from textclf_tasks.spec.fields import listed
from textclf_tasks.spec.options import OPTIONS, Changes
from textclf_tasks.spec.task import ALL, Limits
from textclf_tasks.systems.baselines.settings import SETTINGS


def register(commands: Any) -> None:
    add_command(commands, "baseline", baseline, _declare)


def _declare(parser: argparse.ArgumentParser) -> None:
    from textclf_tasks.systems.learners import LEARNERS

    ours = ", ".join(LEARNERS.ours())
    parser.add_argument("names", metavar="NAME,...", help=f"{ours}, or a plug-in's system")
    grid = add_run_flags(parser, Changes.ITEMS, Changes.SHOTS)
    add_flag(
        grid, "shots", metavar="K,...", help="train on a prompt's shots; default: all the data"
    )
    for name in Limits._fields:
        add_flag(grid, name, help=f"with --shots, {OPTIONS[name].help}")
    add_flag(parser, "device", help="default: cuda if there is one")
    add_flag(parser, "name", help="what reports call it")
    group = parser.add_argument_group("settings of the baselines")
    add_set_flag(group)
    for name, setting in SETTINGS.items():
        switch = {"action": "store_true", "default": None} if setting.kind is bool else {}
        add_flag(group, name, help=setting.help, **switch)


def baseline(arguments: argparse.Namespace) -> int:
    """Train baselines and score them on the same items. Run it again to resume."""
    from textclf_tasks.sweeps.entrants.entrant import AXES, RESOURCES
    from textclf_tasks.sweeps.study import read_study

    given = {key: value for key, value in vars(arguments).items() if value is not None}
    settings = {key: given[key] for key in SETTINGS if key in given} | given_settings(arguments)
    shots = arguments.shots or ALL
    shared = (
        *AXES,
        "tasks",
        "include_path",
        "seeds",
        "limit",
        "output",
        "device",
        "name",
        *RESOURCES,
    )
    study = read_study(
        baselines=[
            {"baseline": name, "shots": shots} | settings for name in listed(arguments.names)
        ],
        **{key: given[key] for key in shared if key in given},
    )
    return run_study(study, arguments)
