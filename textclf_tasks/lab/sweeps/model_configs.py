"""The language models that a study names, and the checkpoints of a training run."""

import glob
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

from textclf_tasks.backends.hosted.budget import Budget, Prices
from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.models import raw_arguments
from textclf_tasks.harness.patches import HF_BACKEND
from textclf_tasks.lab.runs.run import RunDetails, TrainingStage, training_stage_of
from textclf_tasks.lab.sweeps.system_config import (
    RESOURCES,
    Axes,
    SystemConfig,
    axis_of,
    resources_of,
    shot_counts,
)
from textclf_tasks.lab.systems.interface import System
from textclf_tasks.prompting.generation import as_typed
from textclf_tasks.spec.fields import Fields, as_integer, listed
from textclf_tasks.spec.options import OPTIONS

_PER_MODEL = [name for name, option in OPTIONS.items() if option.per_model]
_MERGED = ("model_args", "gen_kwargs")  # argument by argument
MODEL_KEYS = (
    *("model", "model_args", "name", "batch_size", "device", "gen_kwargs", "prices"),
    *("checkpoints", "revisions", "step", *RESOURCES),
    *_PER_MODEL,
    *("apply_chat_template", "fewshot_as_multiturn", "system_instruction"),
)
MAX_CHECKPOINTS = 2000

Entry = tuple[dict[str, Any], TrainingStage | None]  # extra model arguments, and the stage


def model_blocks(fields: Fields) -> list[Any]:
    only_baselines = "baselines" in fields and "model" not in fields and "model_args" not in fields
    if only_baselines and "models" not in fields:
        return []
    blocks = fields.get("models", [{}])
    if not isinstance(blocks, list) or not blocks:
        raise TextclfError(f"'models' in {fields.where} must be a list, each item starting with -")
    return blocks


def model_configs(
    study: Fields,
    block: object,
    given: Mapping[str, Any],
    shots: tuple[int, ...],
    axes: Axes,
    budget: Budget,
) -> Iterator[SystemConfig]:
    """Yields the models of one block under `models:`. `given` holds what the flags set."""
    from textclf_tasks.lab.systems.language_models.loading import parse_arguments

    where = study.where
    if not isinstance(block, Mapping):
        raise TextclfError(f"write each model of {where} as `- model_args: pretrained=NAME`")
    if "baseline" in block:
        raise TextclfError(f"list each baseline of {where} under `baselines:`, not `models:`")
    shared = {key: study.get(key) for key in MODEL_KEYS if key in study}
    of_model = Fields(block, (*MODEL_KEYS, "shots"), f"a model of {where}").values
    for key in of_model.keys() & given.keys():
        both = (parse_arguments(key, each.get(key, "")) for each in (shared, of_model))
        if key not in _MERGED or _disagree(*both):
            raise TextclfError(f"--{key} would not apply: a model of {where} sets its own")
    if "shots" in of_model:
        shots = shot_counts(of_model.pop("shots"))
    fields = Fields(shared | of_model, MODEL_KEYS, where)
    own_axes = {**axes, **{name: axis_of(fields, name) for name in _PER_MODEL}}
    for config in language_models(shared, of_model, where, budget):
        yield replace(config, shots=shots, axes=own_axes, resources=resources_of(fields))


def _disagree(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    return any(first[name] != second[name] for name in first.keys() & second.keys())


def language_models(
    base: Mapping[str, Any], overrides: Mapping[str, Any], where: str, budget: Budget
) -> Iterator[SystemConfig]:
    """Yields the model, or the checkpoints, that `overrides` describes on top of `base`."""
    # Baselines alone need no lm-eval, which takes a second to import.
    from textclf_tasks.lab.systems.language_models import hosted, in_memory, loading, model

    fields = Fields({**base, **overrides}, MODEL_KEYS, where)
    arguments, generation = (
        loading.parse_arguments(key, base.get(key, ""))
        | loading.parse_arguments(key, overrides.get(key, ""))
        for key in _MERGED
    )
    loaded = None
    if in_memory.is_loaded_model(arguments.get("pretrained")):
        tokenizer = arguments.pop("tokenizer", None)
        loaded = in_memory.LoadedModel(arguments.pop("pretrained"), tokenizer)
    backend = loaded.backend if loaded else loading.find_backend(fields.text("model", HF_BACKEND))
    is_hosted = backend.remote and not loaded
    batch_size = str(fields.get("batch_size", backend.batch_size))
    if not batch_size.startswith("auto"):
        as_integer("batch_size", batch_size, minimum=1)
    typed = (each.get("model_args", "") for each in (overrides, base))
    raw = reduce(raw_arguments, typed, arguments)
    for more, stage in series_entries(fields, arguments, loaded.name if loaded else None):
        settings = model.ModelSettings(
            backend=backend,
            arguments=arguments | more,
            raw_arguments=raw | more,
            batch_size=batch_size,
            device=fields.text("device", ""),
            generation=as_typed(generation),
            chat=fields.flag("apply_chat_template", False) or backend.chat_only,
            multiturn=fields.flag("fewshot_as_multiturn", True),
            system=fields.text("system_instruction", "") or None,
            prices=Prices.parse(fields.get("prices")) if "prices" in fields else None,
            budget=budget,
        )
        kind = hosted.HostedModel if is_hosted else model.LocalModel
        system: Callable[[], System] = partial(kind, settings)
        if loaded:
            label = stage.label if stage else loaded.name
            system = partial(in_memory.InMemoryModel, settings, loaded, label)
        details = RunDetails(
            prices=settings.prices if is_hosted else None,
            stage=stage or training_stage_of(settings.arguments),
        )
        yield SystemConfig(
            system,
            name="" if stage else fields.text("name", ""),  # which then names the series
            shots=(),
            axes={},
            is_hosted=is_hosted,
            is_in_memory=bool(loaded),
            details=details,
            device=settings.device,
            backend=backend,
        )


def pattern_beside(study: Path, pattern: str) -> str:
    return os.path.join(glob.escape(str(study.parent)), os.path.expanduser(pattern))


def series_entries(fields: Fields, arguments: Mapping[str, Any], loaded: str | None) -> list[Entry]:
    """Returns an entry for each checkpoint, or one for a lone model. `loaded` is a model's name."""
    name = fields.text("name", "")
    keys = [key for key in ("checkpoints", "revisions", "step") if key in fields]
    if len(keys) > 1 or (loaded and keys not in ([], ["step"])):
        both = " and ".join(keys if len(keys) > 1 else ["a loaded model", *keys])
        raise TextclfError(f"{both} do not go together; keep one")
    model = arguments.get("pretrained", arguments.get("model", ""))
    series = name or loaded or Path(str(model)).name
    if "checkpoints" in fields:
        return _folders(listed(fields.get("checkpoints")), name, arguments)
    if "revisions" in fields:
        revisions = listed(fields.get("revisions"))
        return [({"revision": each}, TrainingStage.of(series, each, "@")) for each in revisions]
    if "step" in fields:
        return [({}, TrainingStage.of(series, f"step-{as_integer('step', fields.get('step'))}"))]
    return [({}, None)]


def _folders(patterns: tuple[str, ...], name: str, arguments: Mapping[str, Any]) -> list[Entry]:
    folders = list(dict.fromkeys(folder for pattern in patterns for folder in _matches(pattern)))
    if len(folders) > MAX_CHECKPOINTS:
        raise TextclfError(
            f"{len(folders):,} checkpoints are over the limit of {MAX_CHECKPOINTS:,}"
        )
    # Each series is named by as much of its path as tells it from the others.
    parents = {folder.parent for folder in folders}
    common = Path(os.path.commonpath(list(parents)))
    root = common.parent if common in parents else common
    stages = {}
    for folder in folders:
        place = folder.parent.relative_to(root).as_posix()
        series = place if not name else name if len(parents) == 1 else f"{name}/{place}"
        stage = TrainingStage.of(series, folder.name)
        if stage.step is None:
            stage = stage._replace(step=_step_saved_in(folder))
        stages[folder] = stage
    folders.sort(key=lambda each: (stages[each].series, stages[each].step or 0, each.name))
    return [(_arguments_for(folder, arguments), stages[folder]) for folder in folders]


def _matches(pattern: str) -> list[Path]:
    found = [Path(os.path.abspath(each)) for each in glob.glob(os.path.expanduser(pattern))]
    configs = ("config.json", "adapter_config.json")
    if not (models := [each for each in found if any((each / name).is_file() for name in configs)]):
        raise TextclfError(
            f"the checkpoints {pattern} match no folder that has a {configs[0]}; "
            "give a pattern such as 'out/checkpoint-*'"
        )
    return models


def _arguments_for(folder: Path, arguments: Mapping[str, Any]) -> dict[str, Any]:
    if (folder / "config.json").is_file():
        if "pretrained" in arguments:
            raise TextclfError(f"{folder} is a whole model, so drop pretrained from model_args")
        return {"pretrained": str(folder)}
    if "pretrained" not in arguments:
        raise TextclfError(f"{folder} is an adapter; name its base with model_args pretrained=NAME")
    return {"peft": str(folder)}


def _step_saved_in(folder: Path) -> int | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        state = json.loads((folder / "trainer_state.json").read_bytes())
        return as_integer("step", state["global_step"])
    return None
