"""The language models that a study names."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from textclf_tasks.backends.hosted.budget import Budget, Prices
from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.models import raw_arguments
from textclf_tasks.harness.patches import HF_BACKEND
from textclf_tasks.lab.records.run import training_stage_of
from textclf_tasks.lab.sweeps.configs.checkpoints import series_entries
from textclf_tasks.lab.sweeps.configs.system import (
    RESOURCES,
    Axes,
    SystemConfig,
    axis_of,
    resources_of,
    shot_counts,
)
from textclf_tasks.lab.systems.interface import System
from textclf_tasks.prompting.generation import as_typed
from textclf_tasks.spec.fields import Fields, as_integer
from textclf_tasks.spec.options import OPTIONS

_PER_MODEL = [name for name, option in OPTIONS.items() if option.per_model]
_MERGED = ("model_args", "gen_kwargs")  # argument by argument
MODEL_KEYS = (
    *("model", "model_args", "name", "batch_size", "device", "gen_kwargs", "prices"),
    *("checkpoints", "revisions", "step", *RESOURCES),
    *_PER_MODEL,
    *("apply_chat_template", "fewshot_as_multiturn", "system_instruction"),
)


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
    own = Fields(block, (*MODEL_KEYS, "shots"), f"a model of {where}").values
    for key in own.keys() & given.keys():
        names = (parse_arguments(key, each.get(key, "")).keys() for each in (shared, own))
        if key not in _MERGED or next(names) & next(names):
            raise TextclfError(f"--{key} would not apply: a model of {where} sets its own")
    if "shots" in own:
        shots = shot_counts(own.pop("shots"))
    fields = Fields(shared | own, MODEL_KEYS, where)
    own_axes = {**axes, **{name: axis_of(fields, name) for name in _PER_MODEL}}
    for config in language_models(shared, own, where, budget):
        yield replace(config, shots=shots, axes=own_axes, resources=resources_of(fields))


def language_models(
    base: Mapping[str, Any], own: Mapping[str, Any], where: str, budget: Budget
) -> Iterator[SystemConfig]:
    """Yields the model, or the checkpoints, that `own` describes on top of `base`."""
    # Baselines alone need no lm-eval, which takes a second to import.
    from textclf_tasks.lab.systems.language_models import hosted, in_memory, loading, local

    fields = Fields({**base, **own}, MODEL_KEYS, where)
    arguments, generation = (
        loading.parse_arguments(key, base.get(key, ""))
        | loading.parse_arguments(key, own.get(key, ""))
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
    typed = (each.get("model_args", "") for each in (own, base))
    raw = reduce(raw_arguments, typed, arguments)
    for more, stage in series_entries(fields, arguments, loaded.name if loaded else None):
        settings = local.ModelSettings(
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
        kind = hosted.HostedModel if is_hosted else local.LanguageModel
        system: Callable[[], System] = partial(kind, settings)
        if loaded:
            label = stage.label if stage else loaded.name
            system = partial(in_memory.InMemoryModel, settings, loaded, label)
        details: dict[str, Any] = {}
        if is_hosted and settings.prices:
            details["prices"] = settings.prices.stored
        if known := stage or training_stage_of(settings.arguments):
            details["stage"] = known._asdict()
        name = "" if stage else fields.text("name", "")  # which then names the series
        kinds = is_hosted, bool(loaded)
        yield SystemConfig(
            system,
            name,
            (),
            {},
            settings.system,
            *kinds,
            details,
            device=settings.device,
            backend=backend,
        )
