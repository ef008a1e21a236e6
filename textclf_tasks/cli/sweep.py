"""`sweep` and `baseline`, which both run a grid."""

import argparse
import shlex
from collections import Counter
from contextlib import closing
from typing import Any

from tqdm import tqdm

from textclf_tasks.cli.arguments import (
    add_chat_flags,
    add_count_or_one,
    add_extension_flags,
    add_flag,
    add_option_flags,
    add_set_flag,
    add_spending_flags,
    add_switch,
    given_settings,
    parse_metadata,
)
from textclf_tasks.cli.dry_run import print_plan
from textclf_tasks.cli.summary import print_summary
from textclf_tasks.cli.terminal import echo, warn
from textclf_tasks.errors import TextclfError, choose
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.runs.record import read_run
from textclf_tasks.lab.runs.run import with_copies
from textclf_tasks.lab.sweeps.baseline_configs import FOR_BASELINES
from textclf_tasks.lab.sweeps.grid import build_grid
from textclf_tasks.lab.sweeps.runner import SKIPPED
from textclf_tasks.lab.sweeps.study import STUDY_KEYS, Study, read_study
from textclf_tasks.lab.sweeps.sweep import run_grid
from textclf_tasks.lab.sweeps.system_config import AXES, RESOURCES
from textclf_tasks.lab.systems.baselines.catalog import SETTINGS
from textclf_tasks.lab.systems.baselines.registry import BASELINES
from textclf_tasks.prompting.replies import Reason
from textclf_tasks.spec.catalog import YAML_SUFFIXES
from textclf_tasks.spec.fields import listed
from textclf_tasks.spec.options import OPTIONS, Affects, Form

_STUDY_FLAGS = ("tasks", "include_path", "seeds", "limit", "output", "device", "name")


def declare_sweep(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", nargs="?", help="a YAML file whose keys are these flags")
    model = parser.add_argument_group("the model, as for lm_eval")
    add_flag(model, "model", metavar="BACKEND", help="default: hf; a server: textclf_api")
    for name in ("model_args", "batch_size", "device", "gen_kwargs"):
        add_flag(model, name)
    add_chat_flags(model)
    add_flag(model, "name", help="what reports call the model")
    add_flag(model, "checkpoints", nargs="+", metavar="GLOB", help="each of these folders")
    add_flag(model, "revisions", metavar="NAME,...", help="each of these revisions on the Hub")
    add_flag(model, "step", metavar="N", help="the training step of this one model")
    add_spending_flags(parser)
    grid = _add_run_flags(parser, *Affects)
    add_flag(
        grid, "shots", "num_fewshot", metavar="K,...", help="default: 0, or 4 on a learning task"
    )
    add_flag(grid, "baselines", metavar="NAME,...", help="also train these, on the same shots")
    add_flag(grid, "metadata", metavar="JSON", help="single options, as lm_eval takes them")


def _add_run_flags(parser: argparse.ArgumentParser, *affects: Affects) -> Any:
    """Adds the flags that `sweep` and `baseline` share, and returns the group of the axes."""
    grid = parser.add_argument_group("the grid; separate values with commas")
    add_flag(grid, "tasks", help="names, YAML files, or a group such as textclf_robust")
    add_count_or_one(grid, "seed", "seeds", help="how many, counted from 1234; or a list: 1,2,3")
    add_option_flags(grid, *affects, as_axes=True)
    add_flag(grid, "limit", metavar="N", help="score the first N items, a fair sample")
    add_extension_flags(parser)
    add_flag(parser, "output", "output_path", metavar="FOLDER", help="default: runs")
    add_flag(parser, "shard", default="1/1", metavar="I/N", help="run one of N parts of the grid")
    cluster = parser.add_argument_group("on a Ray cluster")
    add_flag(
        cluster, "ray", metavar="local|auto|ADDRESS", help="this machine, or a running cluster"
    )
    add_flag(cluster, "gpus", metavar="N", help="for each worker; default: 1 for a neural model")
    add_flag(cluster, "cpus", metavar="N", help="for each worker; default: 1")
    add_switch(parser, "dry_run", "list the cells and run nothing")
    return grid


def run_sweep(arguments: argparse.Namespace) -> int:
    *folders, last = arguments.checkpoints or [""]
    if folders and not arguments.study and last.lower().endswith(YAML_SUFFIXES):
        arguments.checkpoints, arguments.study = folders, last  # The flag took all that followed.
    settings = {key: value for key, value in vars(arguments).items() if key in STUDY_KEYS}
    for key, value in parse_metadata(arguments.metadata).items():
        name = choose("option", key, OPTIONS, "in --metadata")
        axis = OPTIONS[name].axis or name
        if settings.get(axis) is not None:
            raise TextclfError(f"--{axis} and --metadata both set {name}; keep one")
        settings[axis] = [value] if OPTIONS[name].form in (Form.LIST, Form.COUNT) else value
    return _run_study(read_study(arguments.study, **settings), arguments)


def _run_study(study: Study, arguments: argparse.Namespace) -> int:
    if (arguments.gpus or arguments.cpus) and not arguments.ray:
        raise TextclfError("--gpus and --cpus are for a worker of a cluster; add --ray local")
    grid = build_grid(study).shard(arguments.shard)
    for reason in grid.left_out:
        warn(f"Left out of the grid: {reason}")
    warn(*grid.warnings_before_running())
    if arguments.dry_run:
        print_plan(grid, study.budget)
        return 0
    results = []
    sizes = {cell: cell.planned.signature.n for cell in grid.to_do()}
    total = sum(sizes.values())
    cells = run_grid(grid, arguments.ray)
    bar = tqdm(total=total, desc="Sweep", unit="item", smoothing=0, disable=not total)
    with bar, closing(cells):
        study.budget.on_progress = bar.update
        done = 0
        for result in cells:
            results.append(result)
            done += sizes.get(result.cell, 0)
            bar.set_postfix_str(f"cell {len(results)} of {len(grid.cells)}", refresh=False)
            bar.update(done - bar.n)
    runs = [
        with_copies(read_run(each.path), each.cell.corpus) for each in results if not each.error
    ]
    print_summary(runs)
    counts = Counter(result.status for result in results)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items()) or "none"
    echo(f"Cells in {study.output}: {tally}.")
    if (budget := study.budget).requests:
        print(budget.worded())
    if budget.last_refusal:
        warn(
            f"Some requests were refused, and count as wrong. For one, {budget.last_refusal}\n"
            "To ask for them again, add --retry_refused."
        )
    if any((run.pred < 0).any() and run.signature.mode_info.model_writes for run in runs):
        folder = shlex.quote(str(study.output))
        reasons = (run.columns.get("invalid", ()) for run in runs)
        if budget.requests and any(Reason.CUT_OFF in each for each in reasons):
            warn("If reasoning used up the limit, --gen_kwargs reasoning_effort=none turns it off.")
        warn(f"To read the invalid answers: textclf answers {folder} --invalid")
    warn(*dict.fromkeys(each for result in results for each in result.warnings))
    failures = grouped((result for result in results if result.error), lambda each: each.error)
    for error, (first, *others) in failures.items():
        more = f" and {len(others)} more" if others else ""
        warn(f"{first.status.capitalize()}: {first.cell}{more}\n  {error}")
    if failures and budget.answers and counts[SKIPPED] < len(results) - len(runs):
        warn("The answers that came are kept, so another run asks only for the rest.")
    has_failed = any(result.error and result.status != SKIPPED for result in results)
    return 1 if has_failed or (failures and not runs) else 0


def declare_baseline(parser: argparse.ArgumentParser) -> None:
    ours = ", ".join(BASELINES.builtins())
    parser.add_argument("names", metavar="NAME,...", help=f"{ours}, or a plug-in's system")
    grid = _add_run_flags(parser, *FOR_BASELINES)
    add_flag(
        grid,
        "shots",
        metavar="K,...",
        help="a prompt's shots, or all; default: all, or 0 for an encoder",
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
    shared = *AXES, *RESOURCES, *_STUDY_FLAGS
    baselines = [
        {"baseline": name, "shots": arguments.shots} | settings for name in listed(arguments.names)
    ]
    flags = {key: given[key] for key in shared if key in given}
    # With shots of their own, the baselines need no default of the study's.
    study = read_study(baselines=baselines, shots=0 if arguments.shots else None, **flags)
    return _run_study(study, arguments)
