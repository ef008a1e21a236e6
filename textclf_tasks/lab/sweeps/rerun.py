"""The command that makes some runs again, for a reader to copy."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from textclf_tasks.lab.runs.formatting import as_command_line
from textclf_tasks.lab.runs.identity import ELSEWHERE
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.lab.sweeps.baseline_configs import FOR_BASELINES
from textclf_tasks.lab.sweeps.replay import Replay
from textclf_tasks.spec.options import (
    DEFAULTS,
    OPTIONS,
    Form,
)
from textclf_tasks.spec.task import ALL, TaskSpec


class Rerun(NamedTuple):
    command: str
    missing: list[str]  # what the user must add, in words


def rerun_command(runs: Sequence[Run], task: TaskSpec | None, **instead: Any) -> Rerun | None:
    """Returns the command for runs of one system, task and template. One from elsewhere has none.

    `instead` sets flags, or with None leaves them out.
    """
    run, config = runs[0], runs[0].config
    if run.model.backend in ELSEWHERE:
        return None
    replay = Replay(run)
    flags: dict[str, Any] = dict(replay.system)
    if replay.is_baseline:
        flags = {"set": [f"{key}={value}" for key, value in flags.items()]}
    flags["tasks"] = run.description.task_file or config.task
    flags["shots"] = ALL if config.shots is None else config.shots
    flags |= _option_flags(replay, task) | _repeat_flags(runs) | {"limit": config.limit} | instead
    if run.details.code:
        replay.missing.append(f"the --plugin file with the {' and '.join(run.details.code)}")
    words = ["baseline", run.model.name] if replay.is_baseline else ["sweep"]
    return Rerun(as_command_line(flags, "textclf", *words), replay.missing)


def _option_flags(replay: Replay, task: TaskSpec | None) -> dict[str, Any]:
    flags: dict[str, Any] = {}
    for name, value in replay.run.config.options_for(task).items():
        option = OPTIONS[name]
        # A user's task file may set other defaults, now or later.
        may_differ = replay.run.description.task_file or (task and name in task.defaults)
        if replay.is_baseline and option.affects not in FOR_BASELINES:
            continue
        if value == DEFAULTS[name] and not may_differ:
            continue
        if option.form is Form.BLOCK:
            flags["metadata"] = json.dumps({name: value})
        elif option.form is Form.SWITCH:
            flags[name if value else f"no_{name}"] = True
        else:
            flags[(option.form is Form.LIST and option.axis) or name] = str(value)
    return flags


def _repeat_flags(runs: Sequence[Run]) -> dict[str, Any]:
    """Returns the flags for the seeds, orders and formats that a row's runs have."""
    axes = {("seed", "seeds"): {run.config.seed for run in runs if run.signature.seed is not None}}
    for name, option in OPTIONS.items():
        if option.form is Form.COUNT and any(name in run.config.options for run in runs):
            axes[name, option.axis] = {run.config.options.get(name, 0) for run in runs}
    flags: dict[str, Any] = {}
    for (one, several), values in axes.items():
        listed = ",".join(map(str, sorted(values))) or None
        flags |= {one: None, several: listed} if len(values) > 1 else {one: listed}
    return flags
