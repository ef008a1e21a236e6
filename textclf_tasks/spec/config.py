"""What a run was asked to do. Its record stores this, and it is made again from this."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field
from typing import Any

from textclf_tasks.spec.catalog import default_block_size
from textclf_tasks.spec.labels import LabelSpace
from textclf_tasks.spec.options import DEFAULT_SEED, DEFAULTS, OPTIONS, UNSET
from textclf_tasks.spec.plugins import unversioned
from textclf_tasks.spec.seams import IMPORTED, MARGIN, MODES, TRAINED
from textclf_tasks.spec.task import Limits, TaskSpec


@dataclass(frozen=True)
class RunConfig:
    """A run's settings, apart from its model. Equal runs have equal ones."""

    task: str
    options: Mapping[str, Any] = field(hash=False)  # those that can change its result
    shots: int | None  # as in the signature
    seed: int
    limit: int
    chat: bool = False
    multiturn: bool = True
    has_system_instruction: bool = False  # whose text may be private

    @classmethod
    def of(cls, settings: Mapping[str, Any], labels: LabelSpace) -> "RunConfig":
        """Returns the configuration, given all the settings that apply to a run, by name."""
        no_option = None, TRAINED, IMPORTED, MARGIN
        options = {name: settings[name] for name in OPTIONS if settings.get(name) not in no_option}
        if "thresholds" in options:
            options["thresholds"] = dict(zip(labels.names, options["thresholds"], strict=False))
        if "shot_encoder" in options:
            options["shot_encoder"] = unversioned(options["shot_encoder"])
        has_blocks = default_block_size(settings["task"]) or settings.get("per_class")
        if settings.get("shots") and has_blocks:
            options.setdefault("items_per_block", 0)
        return cls(
            settings["task"],
            options,
            settings.get("shots"),
            DEFAULT_SEED if settings.get("seed") is None else settings["seed"],
            settings["n"],
            chat=bool(settings.get("chat")),
            multiturn=settings.get("multiturn") is not False,
            has_system_instruction=bool(settings.get("system")),
        )

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "RunConfig":
        config = cls(**stored)
        has_counts = {type(config.shots or 0), type(config.seed), type(config.limit)} == {int}
        has_names = isinstance(config.task, str) and config.options.keys() <= OPTIONS.keys()
        if not (has_counts and has_names):
            raise ValueError("its configuration is damaged, or from a newer textclf-tasks")
        return config

    def options_for(self, task: TaskSpec | None) -> dict[str, Any]:
        """Returns the options for `Options.parse`, undoing the defaults that it lacked."""
        lists_tokens = MODES[self.options.get("mode", DEFAULTS["mode"])].lists_tokens
        undone: dict[str, Any] = {"ask_for": UNSET} if lists_tokens else {}
        if task is None:
            return undone | dict(self.options)
        undone |= {
            name: UNSET if DEFAULTS[name] is None else DEFAULTS[name]
            for name in task.defaults
            if DEFAULTS.get(name, MISSING) is not MISSING
        }
        if any(name in self.options or name in undone for name in Limits._fields):
            # A limit that it lacks was the task's own, and must not grow with the other.
            undone |= {name: getattr(task, name) for name in Limits._fields}
        return undone | dict(self.options)
