"""The baselines that a study names, and the shots that each can use."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.sweeps.model_configs import model_blocks
from textclf_tasks.lab.sweeps.system_config import (
    AXES,
    RESOURCES,
    Axes,
    SystemConfig,
    resources_of,
)
from textclf_tasks.lab.systems.baselines.baseline import Baseline
from textclf_tasks.lab.systems.baselines.registry import BASELINE_KEYS, BASELINES
from textclf_tasks.spec.fields import Fields, as_integer, listed
from textclf_tasks.spec.options import OPTIONS, Affects
from textclf_tasks.spec.task import ALL, TaskSpec

FOR_BASELINES = Affects.ITEMS, Affects.SHOTS, Affects.TEXTS, Affects.LABELS  # They read no prompt.


def baseline_blocks(fields: Fields) -> list[Mapping[str, Any]]:
    if "baselines" not in fields:
        return []
    given = fields.get("baselines")
    if isinstance(given, Mapping):
        raise TextclfError(f"write each baseline of {fields.where} as `- baseline: NAME`")
    blocks = given if isinstance(given, list | tuple) else listed(given)
    return [block if isinstance(block, Mapping) else {"baseline": block} for block in blocks]


def baseline_config(
    study: Fields,
    block: Mapping[str, Any],
    tasks: Sequence[TaskSpec],
    shots: tuple[int, ...],
    axes: Axes,
) -> SystemConfig:
    values = {str(key).casefold().replace("-", "_"): value for key, value in block.items()}
    if not values.get("baseline"):
        raise TextclfError(
            f"a baseline of {study.where} needs a value for 'baseline'; "
            "write it as `- {baseline: tfidf_svm, c: 2}`"
        )
    plugin = BASELINES.get(values["baseline"])
    # A plug-in's setting may have the name of a resource.
    keys = [*BASELINE_KEYS, *(key for key in RESOURCES if key not in plugin.declared)]
    given = {key: values.pop(key) for key in keys if key in values}
    fields = Fields(given, keys, f"a baseline of {study.where}")
    counts: list[int | None] = [*shots, None] if ALL in plugin.learns_from else [*shots]
    if "shots" in fields:
        counts = list(map(parse_shots, listed(fields.get("shots"))))
    usable = tuple(filter(plugin.takes, counts))
    if not usable and plugin.zero_shot and (counts == [None] or not plugin.learns_from):
        usable = (0,)
    if not usable:
        raise TextclfError(
            f"{plugin.name} needs 1 shot or more; without --shots it gets all the data"
            if plugin.takes(None)
            else f"{plugin.name} learns from a few shots; add, say, --shots 8 --per_class"
        )
    device = fields.text("device", study.text("device", ""))
    has_models = bool(model_blocks(study))
    name = fields.text("name", "" if has_models else study.text("name", ""))
    own_axes = {key: each for key, each in axes.items() if OPTIONS[key].affects in FOR_BASELINES}
    system = partial(Baseline, plugin, plugin.settings(values, tasks), device)
    resources = {} if has_models else resources_of(study)
    left_out = []
    if "shots" in fields and (plugin.learns_from or counts != [None]):
        left_out += [
            f"{plugin.name} cannot use {_in_words(count)}; it runs with "
            + " and ".join(map(_in_words, usable))
            for count in counts
            if count not in usable
        ]
    if not has_models:
        left_out += [
            f"{axis} applies to a language model, and {study.where} has none"
            for axis, option in AXES.items()
            if axis in study and option not in own_axes
        ]
    resources |= resources_of(fields)
    return SystemConfig(
        system,
        name,
        usable,
        own_axes,
        resources=resources,
        left_out=tuple(left_out),
        device=device,
        uses_gpu=plugin.uses_gpu,
    )


def _in_words(shots: int | None) -> str:
    return "all the data" if shots is None else f"{shots} shots"


def parse_shots(value: object) -> int | None:
    """Parses a count of shots, or returns None for `all`."""
    return None if str(value).casefold() == ALL else as_integer("shots", value)
