"""The command that makes some runs again, for a reader to copy."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from textclf_tasks.lab.records.formatting import as_command_line
from textclf_tasks.lab.records.identity import ELSEWHERE
from textclf_tasks.lab.records.run import Run
from textclf_tasks.lab.sweeps.configs.baselines import FOR_BASELINES
from textclf_tasks.lab.sweeps.replay import Replay
from textclf_tasks.spec.options import DEFAULTS, OPTIONS, Form
from textclf_tasks.spec.task import ALL, TaskSpec


class Rerun(NamedTuple):
    command: str
    missing: list[str]  # what the user must add, in words


def rerun_command(runs: Sequence[Run], task: TaskSpec | None, **instead: Any) -> Rerun | None:
    """Returns the command for runs of one system, task and template. One from elsewhere has none.

    `instead` sets flags, or with None leaves them out.
    """
    run, signature = runs[0], runs[0].signature
    if run.model.backend in ELSEWHERE:
        return None
    replay, shots = Replay(run, task), ALL if signature.shots is None else signature.shots
    flags: dict[str, Any] = dict(replay.system)
    if replay.is_baseline:
        flags = {"set": [f"{key}={value}" for key, value in flags.items()]}
    flags |= {"tasks": run.description.task_file or run.original_task, "shots": shots}
    flags |= _option_flags(replay, task)
    counted = {name: option.axis for name, option in OPTIONS.items() if option.form is Form.COUNT}
    for name, plural in ({"seed": "seeds"} | counted).items():
        values: set[Any] = {each.signature.as_dict().get(name) for each in runs}
        if values != {None}:
            known = sorted(values - {None} if name == "seed" else {each or 0 for each in values})
            flags.pop(name, None)
            flags[plural if known[1:] else name] = ",".join(map(str, known))
    missing = replay.missing
    if run.wording:
        missing.append("the template as it was then, since the task file's may differ")
    if run.details.get("code"):
        missing.append(f"the --plugin file with the {' and '.join(run.details['code'])}")
    words = ["baseline", run.model.name] if replay.is_baseline else ["sweep"]
    return Rerun(
        as_command_line(flags | {"limit": signature.n} | instead, "textclf", *words), missing
    )


def _option_flags(replay: Replay, task: TaskSpec | None) -> dict[str, Any]:
    flags: dict[str, Any] = {}
    for name, value in replay.options.items():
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
