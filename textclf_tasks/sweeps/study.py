"""What a sweep is asked to run, from flags, a Python call or a YAML file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.hosted.budget import Budget
from textclf_tasks.spec.catalog import load_tasks
from textclf_tasks.spec.fields import Fields, as_integer, counted, listed, read_yaml
from textclf_tasks.spec.options import DEFAULT_SEED, OPTIONS, PLUGIN_KEY, Changes, Form
from textclf_tasks.spec.prices import Prices, as_amount
from textclf_tasks.spec.task import ALL, Limits, TaskSpec
from textclf_tasks.sweeps.series import beside, members_of
from textclf_tasks.systems.interface import System
from textclf_tasks.systems.learners import BASELINE_KEYS, LEARNERS, Trained

STUDY_FORMAT = 1
RESOURCES = ("gpus", "cpus")  # of a worker on a cluster
OWN_AXES = ("mode", "ask_for", "constrain")  # What one backend can do, another cannot.
MODEL_KEYS = (
    *("model", "model_args", "name", "batch_size", "device", "gen_kwargs", "prices"),
    *("checkpoints", "revisions", "step", *RESOURCES),
    *OWN_AXES,
    *("apply_chat_template", "fewshot_as_multiturn", "system_instruction"),
)
SPENDING_KEYS = ("prices", "max_requests", "max_cost")
AXES = {option.axis or name: name for name, option in OPTIONS.items()}
STUDY_KEYS = (
    *("format", "models", "baselines", "tasks", "include_path", "output", "limit"),
    *("shots", "seeds", "max_requests", "max_cost", *AXES, *MODEL_KEYS),
)

Axes = Mapping[str, tuple[Any, ...]]  # by option; None is the task's default


@dataclass(frozen=True, eq=False)
class Entrant:
    """A model or a baseline, and what it is to run."""

    system: Callable[[], System]  # called late, because knowing weights takes time
    name: str
    shots: tuple[int | None, ...]  # None stands for all the training data
    axes: Axes
    instruction: str | None = None
    is_hosted: bool = False
    resources: Mapping[str, float] = field(default_factory=dict)
    left_out: tuple[str, ...] = ()  # what was asked of it, and does not apply to it


@dataclass(frozen=True)
class Study:
    entrants: tuple[Entrant, ...]
    tasks: tuple[TaskSpec, ...]
    seeds: tuple[int, ...]
    limit: int | None
    output: Path
    budget: Budget = field(default_factory=Budget)


def read_study(path: str | Path | None = None, **settings: Any) -> Study:
    """The study in a YAML file, if any, with `settings` on top."""
    values = _read_file(Path(path)) if path else {}
    given = {key: value for key, value in settings.items() if value is not None}
    fields = Fields(values | given, STUDY_KEYS, str(path or "the sweep"))
    if fields.integer("format", STUDY_FORMAT) > STUDY_FORMAT:
        raise TextclfError(f"{path} is for a newer textclf-tasks; upgrade to run it")
    tasks = tuple(load_tasks(listed(fields.get("tasks")), fields.get("include_path", "")))
    shots = tuple(as_integer("shots", value) for value in listed(fields.get("shots", 0)))
    axes = {name: _axis(fields, axis) for axis, name in AXES.items()}
    output, budget = Path(str(fields.get("output", "runs"))), _budget(fields)
    entrants = [
        *(
            entrant
            for block in _model_blocks(fields)
            for entrant in _models(fields, block, given, shots, axes, output, budget)
        ),
        *(_baseline(fields, block, tasks, shots, axes) for block in _baseline_blocks(fields)),
    ]
    for key in SPENDING_KEYS:
        if key in fields and not any(entrant.is_hosted for entrant in entrants):
            raise TextclfError(f"{key} applies to a hosted model, and {fields.where} has none")
    names = [entrant.name for entrant in entrants if entrant.name]
    if len(set(names)) < len(names):
        raise TextclfError(f"two models of {fields.where} have the same name; give each its own")
    return Study(
        entrants=tuple(entrants),
        tasks=tasks,
        seeds=counted("seeds", fields.get("seeds", 1), first=DEFAULT_SEED),
        limit=fields.integer("limit", minimum=1) if "limit" in fields else None,
        output=output,
        budget=budget,
    )


def _budget(fields: Fields) -> Budget:
    return Budget(
        fields.integer("max_requests") if "max_requests" in fields else None,
        as_amount("max_cost", fields.get("max_cost")) if "max_cost" in fields else None,
    )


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
                each[key] = [beside(path, pattern) for pattern in listed(each[key])]
    if values.get("tasks"):
        values["tasks"] = [
            path.parent / task if task.endswith((".yaml", ".yml")) else task
            for task in listed(values["tasks"])
        ]
    return values


def _axis(fields: Fields, axis: str) -> tuple[Any, ...]:
    if axis not in fields:
        return (None,)
    form, value = OPTIONS[AXES[axis]].form, fields.get(axis)
    if form is Form.LIST:
        return listed(value)
    return counted(axis, value, first=0) if form is Form.COUNT else (value or None,)


def _model_blocks(fields: Fields) -> list[Any]:
    only_baselines = "baselines" in fields and "model" not in fields and "model_args" not in fields
    if only_baselines and "models" not in fields:
        return []
    blocks = fields.get("models", [{}])
    if not isinstance(blocks, list) or not blocks:
        raise TextclfError(f"'models' in {fields.where} must be a list, each item starting with -")
    return blocks


def _models(
    study: Fields,
    block: object,
    given: Mapping[str, Any],
    shots: tuple[int, ...],
    axes: Axes,
    output: Path,
    budget: Budget,
) -> Iterator[Entrant]:
    """A model's own keys over the shared ones; arguments are merged one by one."""
    # Baselines alone need no lm-eval, which takes a second to import.
    from textclf_tasks.harness.arguments import parse_arguments, spelt
    from textclf_tasks.harness.held import Held, is_held
    from textclf_tasks.harness.models import find_backend
    from textclf_tasks.systems.hosted import Hosted
    from textclf_tasks.systems.in_memory import InMemory
    from textclf_tasks.systems.prompted import ModelSettings, Prompted

    where = study.where
    if not isinstance(block, Mapping):
        raise TextclfError(f"write each model of {where} as `- model_args: pretrained=NAME`")
    if "baseline" in block:
        raise TextclfError(f"list each baseline of {where} under `baselines:`, not `models:`")
    shared = {key: study.get(key) for key in MODEL_KEYS if key in study}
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
    arguments, held = merged["model_args"], None
    if is_held(arguments.get("pretrained")):
        held = Held(arguments.pop("pretrained"), arguments.pop("tokenizer", None))
    backend = held.backend if held else find_backend(fields.text("model", "textclf_hf"))
    batch_size = str(fields.get("batch_size", 1))
    if not batch_size.startswith("auto"):
        as_integer("batch_size", batch_size, minimum=1)
    typed = (each.get("model_args", "") for each in (own, shared))
    settings = ModelSettings(
        backend=backend,
        arguments=arguments,
        spelt=reduce(spelt, typed, arguments),
        batch_size=batch_size,
        device=fields.text("device", ""),
        generation=merged["gen_kwargs"],
        chat=fields.flag("apply_chat_template", False) or backend.chat_only,
        multiturn=fields.flag("fewshot_as_multiturn", True),
        system=fields.text("system_instruction", "") or None,
        output=output,
        prices=Prices.parse(fields.get("prices")) if "prices" in fields else None,
        budget=budget,
    )
    own_axes = {**axes, **{name: _axis(fields, name) for name in OWN_AXES}}
    is_hosted, resources = backend.remote and not held, _resources(fields)
    kind: Any = partial(InMemory, held=held) if held else Hosted if is_hosted else Prompted
    for more, stage in members_of(fields, arguments, held.name if held else None):
        added = {"arguments": {**arguments, **more}, "spelt": {**settings.spelt, **more}}
        system = partial(kind, replace(settings, stage=stage, **added))  # type: ignore[arg-type]
        name = "" if stage else fields.text("name", "")  # which then names the series
        yield Entrant(system, name, shots, own_axes, settings.system, is_hosted, resources)


def _resources(fields: Fields) -> dict[str, float]:
    return {key: as_amount(key, fields.get(key)) for key in RESOURCES if key in fields}


def _baseline_blocks(fields: Fields) -> list[Mapping[str, Any]]:
    if "baselines" not in fields:
        return []
    given = fields.get("baselines")
    if isinstance(given, Mapping):
        raise TextclfError(f"write each baseline of {fields.where} as `- baseline: NAME`")
    blocks = given if isinstance(given, list | tuple) else listed(given)
    return [block if isinstance(block, Mapping) else {"baseline": block} for block in blocks]


def _baseline(
    study: Fields,
    block: Mapping[str, Any],
    tasks: Sequence[TaskSpec],
    shots: tuple[int, ...],
    axes: Axes,
) -> Entrant:
    values = {str(key).casefold().replace("-", "_"): value for key, value in block.items()}
    # A plug-in's setting may have the name of a resource.
    declared = LEARNERS.get(values["baseline"]).declared if values.get("baseline") else {}
    keys = [*BASELINE_KEYS, *(key for key in RESOURCES if key not in declared)]
    own = {key: values.pop(key) for key in keys if key in values}
    fields = Fields(own, keys, f"a baseline of {study.where}")
    learner = LEARNERS.get(fields.text("baseline"))
    counts: list[int | None] = [*shots, None]
    if "shots" in fields:
        counts = list(map(shots_or_all, listed(fields.get("shots"))))
    usable = tuple(filter(learner.takes, counts))
    if not usable and learner.zero_shot and (counts == [None] or not learner.learns_from):
        usable = (0,)
    if not usable:
        raise TextclfError(
            f"{learner.name} needs 1 shot or more; without --shots it gets all the data"
            if learner.takes(None)
            else f"{learner.name} learns from a few shots; add, say, --shots 8 --per_class"
        )
    device = fields.text("device", study.text("device", ""))
    name = fields.text("name", "" if _model_blocks(study) else study.text("name", ""))
    unprompted = {
        name: values
        for name, values in axes.items()
        if OPTIONS[name].changes in (Changes.ITEMS, Changes.SHOTS) or name in Limits._fields
    }
    system = partial(Trained, learner, learner.settings(values, tasks), device)
    shared = {} if _model_blocks(study) else _resources(study)
    left_out = []
    # `textclf baseline` asks for all the data unless told otherwise.
    if "shots" in fields and (learner.learns_from or counts != [None]):
        left_out += [
            f"{learner.name} cannot use {_in_words(count)}; it runs with "
            + " and ".join(map(_in_words, usable))
            for count in counts
            if count not in usable
        ]
    if not _model_blocks(study):
        left_out += [
            f"{axis} applies to a language model, and {study.where} has none"
            for axis, option in AXES.items()
            if axis in study and option not in unprompted
        ]
    resources = shared | _resources(fields)
    return Entrant(system, name, usable, unprompted, resources=resources, left_out=tuple(left_out))


def _in_words(shots: int | None) -> str:
    return "all the data" if shots is None else f"{shots} shots"


def shots_or_all(value: object) -> int | None:
    return None if str(value).casefold() == ALL else as_integer("shots", value)
