"""What a sweep is asked to run, from flags, a Python call or a YAML file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.arguments import parse_arguments
from textclf_tasks.spec.catalog import load_tasks
from textclf_tasks.spec.fields import Fields, as_integer, counted, listed, read_yaml
from textclf_tasks.spec.options import DEFAULT_SEED
from textclf_tasks.spec.task import TaskSpec

STUDY_FORMAT = 1
MAX_CELLS = 100_000
MODEL_KEYS = (
    *("model", "model_args", "name", "batch_size", "device", "mode", "gen_kwargs"),
    *("apply_chat_template", "fewshot_as_multiturn", "system_instruction"),
)
# Each axis of the grid, and the task option that it sets.
AXES = {
    "templates": "template",
    "samplers": "sampler",
    "orders": "order",
    "shot_labels": "shot_labels",
    "scoring": "scoring",
    "calibration": "calibration",
    "decoding": "decoding",
    "split": "split",
}
STUDY_KEYS = (
    *("format", "models", "tasks", "include_path", "output", "limit"),
    *("shots", "per_class", "seeds", "thresholds", *AXES, *MODEL_KEYS),
)


@dataclass(frozen=True)
class ModelSettings:
    backend: str
    arguments: Mapping[str, Any]
    name: str
    batch_size: str
    device: str
    modes: tuple[str | None, ...]
    generation: Mapping[str, Any]
    chat: bool
    multiturn: bool
    system: str | None


@dataclass(frozen=True)
class Study:
    models: tuple[ModelSettings, ...]
    tasks: tuple[TaskSpec, ...]
    shots: tuple[int, ...]
    seeds: tuple[int, ...]
    axes: Mapping[str, tuple[Any, ...]]  # task options; None is the task's default
    limit: int | None
    output: Path


def read_study(path: str | Path | None = None, **settings: Any) -> Study:
    """The study in a YAML file, if any, with `settings` on top."""
    values: dict[str, Any] = {}
    if path:
        values = Fields(read_yaml(Path(path)), STUDY_KEYS, str(path)).values
        _resolve_paths(values, Path(path).parent)
    given = {key: value for key, value in settings.items() if value is not None}
    fields = Fields(values | given, STUDY_KEYS, str(path or "the sweep"))
    if fields.integer("format", STUDY_FORMAT) > STUDY_FORMAT:
        raise TextclfError(f"{path} is for a newer textclf-tasks; upgrade to run it")
    shared = {key: fields.get(key) for key in MODEL_KEYS if key in fields}
    models = fields.get("models", [{}])
    if not isinstance(models, list) or not models:
        raise TextclfError(f"'models' in {fields.where} must be a list, each item starting with -")
    parsed = tuple(_model_settings(shared, block, given, fields.where) for block in models)
    names = [model.name for model in parsed if model.name]
    if len(set(names)) < len(names):
        raise TextclfError(f"two models of {fields.where} have the same name; give each its own")
    axes: dict[str, tuple[Any, ...]] = {
        option: listed(fields.get(axis)) if axis in fields else (None,)
        for axis, option in AXES.items()
    }
    if "orders" in fields:
        axes["order"] = counted("orders", fields.get("orders"), first=0)
    axes |= {key: (fields.values.get(key) or None,) for key in ("per_class", "thresholds")}
    return Study(
        models=parsed,
        tasks=tuple(load_tasks(listed(fields.get("tasks")), fields.get("include_path", ""))),
        shots=tuple(as_integer("shots", value) for value in listed(fields.get("shots", 0))),
        seeds=counted("seeds", fields.get("seeds", 1), first=DEFAULT_SEED),
        axes=axes,
        limit=fields.integer("limit", minimum=1) if "limit" in fields else None,
        output=Path(str(fields.get("output", "runs"))),
    )


def _resolve_paths(values: dict[str, Any], folder: Path) -> None:
    for key in ("output", "include_path"):
        if values.get(key):
            values[key] = folder / Path(str(values[key])).expanduser()
    if values.get("tasks"):
        values["tasks"] = [
            folder / task if task.endswith((".yaml", ".yml")) else task
            for task in listed(values["tasks"])
        ]


def _model_settings(
    shared: dict[str, Any], block: object, given: Mapping[str, Any], where: str
) -> ModelSettings:
    """A model's own keys over the shared ones; arguments are merged one by one."""
    if not isinstance(block, Mapping):
        raise TextclfError(f"write each model of {where} as `- model_args: pretrained=NAME`")
    own = Fields(block, MODEL_KEYS, f"a model of {where}").values
    fields = Fields(shared | own, MODEL_KEYS, where)
    clashes = own.keys() & given.keys()
    merged = {}
    for key in ("model_args", "gen_kwargs"):
        common, particular = (parse_arguments(key, each.get(key, "")) for each in (shared, own))
        merged[key] = common | particular
        if common.keys().isdisjoint(particular):
            clashes.discard(key)
    for key in clashes:
        raise TextclfError(f"--{key} would not apply: a model of {where} sets its own")
    backend = fields.text("model", "textclf_hf")
    batch_size = str(fields.get("batch_size", 1))
    if not batch_size.startswith("auto"):
        as_integer("batch_size", batch_size, minimum=1)
    return ModelSettings(
        backend=backend,
        arguments=merged["model_args"],
        name=fields.text("name", ""),
        batch_size=batch_size,
        device=fields.text("device", ""),
        modes=listed(fields.get("mode")) if "mode" in fields else (None,),
        generation=merged["gen_kwargs"],
        chat=fields.flag("apply_chat_template", "chat" in backend),
        multiturn=fields.flag("fewshot_as_multiturn", True),
        system=fields.text("system_instruction", "") or None,
    )
