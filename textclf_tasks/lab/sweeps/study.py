"""What a sweep is asked to run, from flags, a Python call or a YAML file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textclf_tasks.backends.hosted.budget import Budget
from textclf_tasks.errors import TextclfError, refuse_table
from textclf_tasks.lab.sweeps.baseline_configs import baseline_blocks, baseline_config
from textclf_tasks.lab.sweeps.model_configs import (
    MODEL_KEYS,
    model_blocks,
    model_configs,
    pattern_beside,
)
from textclf_tasks.lab.sweeps.permissions import check_permissions, over_the_files
from textclf_tasks.lab.sweeps.system_config import AXES, Axes, SystemConfig, axis_of, shot_counts
from textclf_tasks.spec.catalog import YAML_SUFFIXES, load_tasks
from textclf_tasks.spec.fields import Fields, as_amount, counted, listed, read_yaml
from textclf_tasks.spec.options import DEFAULT_SEED, PLUGIN_KEY, SHOTS_TO_LEARN
from textclf_tasks.spec.seams import SHUFFLED
from textclf_tasks.spec.task import TaskSpec

STUDY_FORMAT = 1
SPENDING_KEYS = ("prices", "max_requests", "max_cost", "retry_refused")
STUDY_KEYS = (
    *("format", "models", "baselines", "tasks", "include_path", "output", "limit"),
    *("shots", "seeds", "max_requests", "max_cost", "retry_refused", *AXES, *MODEL_KEYS),
)


@dataclass(frozen=True)
class Study:
    configs: tuple[SystemConfig, ...]
    tasks: tuple[TaskSpec, ...]
    seeds: tuple[int, ...]
    limit: int | None
    output: Path
    budget: Budget


def read_study(path: str | Path | None = None, **settings: Any) -> Study:
    """Returns the study in a YAML file, if any, with `settings` on top."""
    refuse_table(path, "sweep")
    values = _read_file(Path(path)) if path else {}
    given = {key: value for key, value in settings.items() if value is not None}
    if "model_args" in given:
        given["model_args"] = over_the_files(values.get("model_args"), given["model_args"])
    check_permissions(values, given, str(path))
    fields = Fields(values | given, STUDY_KEYS, str(path or "the sweep"))
    if fields.integer("format", STUDY_FORMAT) > STUDY_FORMAT:
        raise TextclfError(f"{path} is for a newer textclf-tasks; upgrade to run it")
    tasks = tuple(load_tasks(listed(fields.get("tasks")), fields.get("include_path", "")))
    axes = {name: axis_of(fields, axis) for axis, name in AXES.items()}
    shots = shot_counts(fields.get("shots") if "shots" in fields else _default_shots(tasks, axes))
    output, budget = Path(str(fields.get("output", "runs"))), parse_budget(fields)
    configs: list[SystemConfig] = []
    for block in model_blocks(fields):
        configs += model_configs(fields, block, given, shots, axes, budget)
    for block in baseline_blocks(fields):
        configs.append(baseline_config(fields, block, tasks, shots, axes))
    check_spending(fields, any(config.is_hosted for config in configs))
    names = [config.name for config in configs if config.name]
    if len(set(names)) < len(names):
        raise TextclfError(f"two models of {fields.where} have the same name; give each its own")
    seeds = counted("seeds", fields.get("seeds", 1), first=DEFAULT_SEED)
    limit = fields.integer("limit", minimum=1) if "limit" in fields else None
    return Study(tuple(configs), tasks, seeds, limit, output, budget)


def _default_shots(tasks: Sequence[TaskSpec], axes: Axes) -> int:
    words = (
        each or task.defaults.get("label_words") for task in tasks for each in axes["label_words"]
    )
    hidden = {str(each).strip().casefold() == SHUFFLED for each in words}
    if len(hidden) > 1:
        raise TextclfError(
            f"a learning task has {SHOTS_TO_LEARN} shots of each class by default, and any other "
            "has none; give --shots, or run them apart"
        )
    return SHOTS_TO_LEARN if all(hidden) else 0


def parse_budget(fields: Fields) -> Budget:
    return Budget(
        fields.integer("max_requests") if "max_requests" in fields else None,
        as_amount("max_cost", fields.get("max_cost")) if "max_cost" in fields else None,
        fields.flag("retry_refused", False),
    )


def check_spending(fields: Fields, has_hosted: bool) -> None:
    """Refuses a price or a limit that would apply to no system."""
    for key in SPENDING_KEYS:
        if key in fields and not has_hosted:
            raise TextclfError(f"{key} applies to a hosted model, and {fields.where} has none")


def _read_file(path: Path) -> dict[str, Any]:
    block = read_yaml(path)
    if any(str(key).casefold().startswith(PLUGIN_KEY) for key in block):
        raise TextclfError(
            f"{path} names a plug-in, but a study file may not run code; "
            "remove that line, and add --plugin FILE to the command"
        )
    values = Fields(block, STUDY_KEYS, str(path)).values
    for key in ("output", "include_path"):
        if values.get(key):
            values[key] = path.parent / Path(str(values[key])).expanduser()
    blocks = values["models"] if isinstance(values.get("models"), list) else []
    for each in (values, *blocks):
        for key in each if isinstance(each, dict) else ():
            if str(key).casefold() == "checkpoints" and each[key]:
                each[key] = [pattern_beside(path, pattern) for pattern in listed(each[key])]
    if values.get("tasks"):
        values["tasks"] = [
            path.parent / task if task.endswith(YAML_SUFFIXES) else task
            for task in listed(values["tasks"])
        ]
    return values
