"""The options that a run sets through lm-eval's `--metadata`."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from textclf_tasks.errors import TextclfError, choose
from textclf_tasks.spec.fields import as_flag, as_integer
from textclf_tasks.spec.task import TaskSpec

DEFAULT_SEED = 1234  # lm-eval's own few-shot seed
MAX_ORDER = 10_000
CHOICES = {
    "split": ("test", "dev"),
    "sampler": ("balanced", "random", "per_item", "nearest"),
    "shot_labels": ("gold", "random", "flipped"),
    "mode": ("logprob", "generate"),
    "scoring": ("direct", "per_char", "channel"),
    "calibration": ("none", "contextual", "pmi", "batch"),
    "decoding": ("flat", "top_down"),
}
PROBED_CALIBRATIONS = ("contextual", "pmi")


class OptionConflict(TextclfError):
    """Options that are each valid, but mean nothing together."""


@dataclass(frozen=True)
class Options:
    template: str
    split: str = "test"
    sampler: str = "balanced"
    per_class: bool = False
    order: int | None = None
    shot_labels: str = "gold"
    mode: str = "logprob"
    scoring: str = "direct"
    calibration: str = "none"
    decoding: str = "flat"
    thresholds: tuple[float, ...] | None = None

    @classmethod
    def parse(cls, task: TaskSpec, metadata: Mapping[str, Any] | None = None) -> "Options":
        """The options in `metadata`, over the task's own. Other keys are left alone."""
        merged = {**task.defaults, **(metadata or {})}
        given = {key: merged[key] for key in OPTION_NAMES if merged.get(key) is not None}
        where = f"for {task.name}"
        values: dict[str, Any] = {
            key: choose(key, given[key], choices, where)
            for key, choices in CHOICES.items()
            if key in given
        }
        template = given.get("template", task.default_template)
        values["template"] = choose("template", template, task.templates, where)
        values["per_class"] = as_flag("per_class", given.get("per_class", False))
        if "order" in given:
            values["order"] = as_integer("order", given["order"])
            if values["order"] > MAX_ORDER:
                raise TextclfError(f"order must be from 0 to {MAX_ORDER:,}, not {values['order']}")
        if "thresholds" in given and task.labels.multilabel:
            values["thresholds"] = _thresholds(task, given["thresholds"])
        options = cls(**values)
        conflict = options._conflict(task)
        if conflict:
            raise OptionConflict(f"{conflict} ({task.name})")
        return options

    def _conflict(self, task: TaskSpec) -> str | None:
        rescored = (self.scoring, self.calibration, self.decoding) != ("direct", "none", "flat")
        if self.mode == "generate" and (rescored or self.thresholds):
            return "generate mode has no scores for scoring, calibration, decoding or thresholds"
        if self.mode == "generate" and "{labels}" not in task.generate:
            return "generate mode needs a `generate:` line with {labels} in the task's YAML file"
        if task.labels.multilabel and rescored:
            return "a multi-label task takes thresholds, not scoring, calibration or decoding"
        if self.calibration in PROBED_CALIBRATIONS and self.scoring != "direct":
            return f"{self.calibration} calibration needs direct scoring, not {self.scoring}"
        if self.decoding == "top_down" and not task.labels.parents:
            return "top_down decoding needs a task with a class tree"
        if self.per_class and self.sampler not in ("balanced", "per_item"):
            return f"per_class needs the balanced or per_item sampler, not {self.sampler}"
        needs_cue = self.scoring == "channel" or self.calibration == "pmi"
        if needs_cue and task.templates[self.template].prompt.endswith("{text}"):
            return "channel scoring and pmi need a template with a cue after {text}"
        return None


OPTION_NAMES = tuple(field.name for field in fields(Options))


def near_misses(metadata: Mapping[str, Any]) -> dict[str, str]:
    """Keys that look like a mistyped option, each with the option that it resembles."""
    misses = {key: "--num_fewshot" for key in ("shots", "num_fewshot") if key in metadata}
    for key in metadata:
        close = difflib.get_close_matches(str(key).casefold(), OPTION_NAMES, n=1, cutoff=0.8)
        if close and key != close[0] and key not in ("model", "encoding"):
            misses[key] = close[0]
    return misses


def _thresholds(task: TaskSpec, given: Any) -> tuple[float, ...]:
    names = task.labels.names
    if not isinstance(given, Mapping):
        given = dict.fromkeys(names, given)
    cutoffs = dict.fromkeys(names, 0.5)
    for label, value in given.items():
        name = choose("label", label, names, "in thresholds")
        try:
            cutoffs[name] = float(value)
        except (TypeError, ValueError):
            cutoffs[name] = -1
        if not 0 <= cutoffs[name] <= 1:
            raise TextclfError(f"the threshold of {name!r} must be from 0 to 1, not {value!r}")
    return tuple(cutoffs.values())
