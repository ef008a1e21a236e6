"""`baseline`."""

import argparse
from pathlib import Path
from typing import Any

from textclf_tasks.cli.arguments import (
    add_command,
    add_count_or_one,
    add_flag,
    add_include_path,
)
from textclf_tasks.cli.sweep import print_summary
from textclf_tasks.cli.terminal import printable, warn
from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.catalog import load_tasks
from textclf_tasks.spec.fields import as_integer, counted, listed
from textclf_tasks.spec.options import DEFAULT_SEED
from textclf_tasks.systems.baselines.catalog import BASELINES, OPTIONS


def register(commands: Any) -> None:
    parser = add_command(commands, "baseline", baseline)
    parser.add_argument("names", metavar="NAME,...", help=", ".join(BASELINES))
    add_flag(parser, "tasks", required=True, help="names, YAML files, or textclf for all six")
    add_flag(
        parser, "shots", metavar="K,...", help="train on a prompt's shots, not on all the data"
    )
    add_flag(parser, "per_class", action="store_true", help="K shots of each class")
    add_flag(parser, "sampler", default="balanced", help="as for the prompts")
    add_count_or_one(parser, "seed", help="how many, from 1234; or a list")
    add_flag(parser, "split", default="test", metavar="test|dev")
    add_flag(parser, "limit", metavar="N", help="score the first N items only")
    add_flag(parser, "device", default="", help="default: cuda if there is one")
    add_include_path(parser)
    add_flag(
        parser, "output", "output_path", default="runs", metavar="FOLDER", help="default: runs"
    )
    group = parser.add_argument_group("options of the baselines")
    for name, option in OPTIONS.items():
        switch = {"action": "store_true", "default": None} if option.kind is bool else {}
        add_flag(group, name, help=option.help, **switch)


def baseline(arguments: argparse.Namespace) -> None:
    """Train baselines and score them on the same items. Run it again to resume."""
    from tqdm import tqdm

    from textclf_tasks.systems.baselines.runner import plan_trainings, train

    counts: list[int | None] = [None]
    if arguments.shots:
        counts = [as_integer("shots", count) for count in listed(arguments.shots)]
        if not any(counts):
            raise TextclfError(
                "a baseline needs 1 shot or more; without --shots it gets all the data"
            )
        if 0 in counts:
            warn("Left out 0 shots: a baseline has nothing to learn from.")
    tasks = load_tasks(listed(arguments.tasks), arguments.include_path)
    options = {key: value for key in OPTIONS if (value := getattr(arguments, key)) is not None}
    trainings = [
        training
        for name in listed(arguments.names)
        for training in plan_trainings(
            name,
            tasks,
            options,
            [count for count in counts if count != 0],
            counted("seeds", arguments.seeds or 1, first=DEFAULT_SEED),
            {key: getattr(arguments, key) for key in ("split", "sampler", "per_class")},
            as_integer("limit", arguments.limit, minimum=1) if arguments.limit else None,
            Path(arguments.output),
        )
    ]
    print_summary(
        [train(each, arguments.device) for each in tqdm(trainings, "Baselines", unit="run")]
    )
    print(printable(f"Runs in {arguments.output}: {len(trainings)}."))
