"""The language models that a study names."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.hosted.budget import Budget
from textclf_tasks.spec.fields import Fields, as_integer
from textclf_tasks.spec.prices import Prices
from textclf_tasks.sweeps.entrants.entrant import RESOURCES, Axes, Entrant, axis_of, resources_of
from textclf_tasks.sweeps.entrants.series import members_of

OWN_AXES = ("mode", "ask_for", "constrain")  # What one backend can do, another cannot.
MODEL_KEYS = (
    *("model", "model_args", "name", "batch_size", "device", "gen_kwargs", "prices"),
    *("checkpoints", "revisions", "step", *RESOURCES),
    *OWN_AXES,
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


def model_entrants(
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
    own_axes = {**axes, **{name: axis_of(fields, name) for name in OWN_AXES}}
    is_hosted, resources = backend.remote and not held, resources_of(fields)
    kind: Any = partial(InMemory, held=held) if held else Hosted if is_hosted else Prompted
    for more, stage in members_of(fields, arguments, held.name if held else None):
        added = {"arguments": {**arguments, **more}, "spelt": {**settings.spelt, **more}}
        system = partial(kind, replace(settings, stage=stage, **added))  # type: ignore[arg-type]
        name = "" if stage else fields.text("name", "")  # which then names the series
        yield Entrant(system, name, shots, own_axes, settings.system, is_hosted, resources)
