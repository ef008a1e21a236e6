"""`baseline`."""

import argparse

from textclf_tasks.cli.arguments import add_flag, add_set_flag, given_settings
from textclf_tasks.cli.sweep import add_run_flags, run_study
from textclf_tasks.lab.sweeps.configs.baselines import FOR_BASELINES
from textclf_tasks.lab.sweeps.configs.system import AXES, RESOURCES
from textclf_tasks.lab.sweeps.study import read_study
from textclf_tasks.lab.systems.baselines.baseline import BASELINES
from textclf_tasks.lab.systems.baselines.settings import SETTINGS
from textclf_tasks.spec.fields import listed
from textclf_tasks.spec.task import ALL

_STUDY_FLAGS = ("tasks", "include_path", "seeds", "limit", "output", "device", "name")


def declare_baseline(parser: argparse.ArgumentParser) -> None:

    ours = ", ".join(BASELINES.ours())
    parser.add_argument("names", metavar="NAME,...", help=f"{ours}, or a plug-in's system")
    grid = add_run_flags(parser, *FOR_BASELINES)
    add_flag(
        grid, "shots", metavar="K,...", help="train on a prompt's shots; default: all the data"
    )
    add_flag(parser, "device", help="default: cuda if there is one")
    add_flag(parser, "name", help="what reports call it")
    group = parser.add_argument_group("settings of the baselines")
    add_set_flag(group)
    for name, setting in SETTINGS.items():
        switch = {"action": "store_true", "default": None} if setting.kind is bool else {}
        add_flag(group, name, help=setting.help, **switch)


def run_baseline(arguments: argparse.Namespace) -> int:

    given = {key: value for key, value in vars(arguments).items() if value is not None}
    settings = {key: given[key] for key in SETTINGS if key in given} | given_settings(arguments)
    shots = arguments.shots or ALL
    shared = *AXES, *RESOURCES, *_STUDY_FLAGS
    study = read_study(
        baselines=[
            {"baseline": name, "shots": shots} | settings for name in listed(arguments.names)
        ],
        **{key: given[key] for key in shared if key in given},
    )
    return run_study(study, arguments)
