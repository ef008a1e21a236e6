"""Registers a function as a baseline: ours, and other people's."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from textclf_tasks.errors import TextclfError, choose
from textclf_tasks.lab.systems.predictions import MARGINS, SCORE_KINDS
from textclf_tasks.spec.fields import as_flag
from textclf_tasks.spec.plugins import Function, Plugin, Registry
from textclf_tasks.spec.task import ALL, TaskSpec

BASELINE_KEYS = ("baseline", "name", "shots", "device")  # a study's, beside the settings
SHOTS, ALL_IF_ASKED = "shots", "all_if_asked"
_SOURCES = (SHOTS, ALL, ALL_IF_ASKED)  # what a system may learn from
Check = Callable[[dict[str, Any], Mapping[str, Any], Sequence[TaskSpec]], None]


@dataclass(frozen=True)
class BaselinePlugin(Plugin):
    kind = "system"
    declared: Mapping[str, Any]
    checkpoints: tuple[str, ...]
    check: Check | None
    scores: str
    zero_shot: bool
    seeded: bool
    needs_dev: bool
    learns_from: tuple[str, ...]
    fits: bool
    reads_text: bool
    per_block: bool
    uses_gpu: bool
    version_for: Callable[[Mapping[str, Any]], int] | None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles it by name, since a cluster's worker loads the plugin for itself."""
        return _registered, (self.signed,)

    def takes(self, shots: int | None) -> bool:
        """Whether it can learn from this many shots. None stands for all the training data."""
        if shots is None:
            return ALL in self.learns_from or ALL_IF_ASKED in self.learns_from
        return SHOTS in self.learns_from if shots else self.zero_shot

    @property
    def counts_words(self) -> bool:
        return self.is_builtin and "ngrams" in self.declared

    @property
    def defaults(self) -> dict[str, Any]:
        return {key: v[0] if isinstance(v, tuple) else v for key, v in self.declared.items()}

    def settings(self, given: Mapping[str, Any], tasks: Sequence[TaskSpec] = ()) -> dict[str, Any]:
        """Returns every setting: the defaults, overridden by those given, which are checked."""
        for key in given.keys() - self.declared.keys():
            known = ", ".join(self.declared) or "none"
            raise TextclfError(f"{self.name} has no option {key!r}; it has: {known}")
        settings = self.defaults | {key: self._parsed(key, value) for key, value in given.items()}
        if self.check:
            self.call(self.check, settings, given, tasks)
        return settings

    def _parsed(self, key: str, value: Any) -> Any:
        default = self.declared[key]
        if isinstance(default, tuple):
            choices = {str(each): each for each in default}
            return choices[choose(key, str(value), choices, f"for {self.name}")]
        if isinstance(default, bool):
            return as_flag(key, value)
        if not isinstance(default, int | float):
            return str(value)
        try:
            number = type(default)(str(value))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            kind = "a whole number" if isinstance(default, int) else "a number"
            raise TextclfError(f"{key} must be {kind}, not {value!r}")
        return number


BASELINES = Registry(BaselinePlugin, ours="textclf_tasks.lab.systems.baselines.catalog")


def _registered(signed: str) -> BaselinePlugin:
    return BASELINES.get(signed)


def register_system(
    name: str,
    version: int = 1,
    *,
    settings: Mapping[str, Any] | None = None,
    checkpoints: Sequence[str] = (),
    check: Check | None = None,
    scores: str = MARGINS,
    zero_shot: bool = False,
    seeded: bool = True,
    needs_dev: bool = False,
    learns_from: Sequence[str] = (SHOTS, ALL),
    fits: bool = False,
    reads_text: bool = True,
    per_block: bool = True,
    uses_gpu: bool = False,
    version_for: Callable[[Mapping[str, Any]], int] | None = None,
) -> Callable[[Function], Function]:
    """Registers `function(job)`, which learns from `job.train` and classifies `job.test`.

    It returns a class for each text, a row of `scores` for each, or `Predictions`.
    One that `fits` returns `classify(texts)`, which does so, and is trained once for any file.
    `settings` gives the defaults of `job.settings`; a tuple lists the choices, the default first.
    Those named in `checkpoints` are a file or a model, whose contents are part of the identity.
    `check(settings, given, tasks)` may refuse or complete the settings, before anything runs.
    `per_block=False` gives one that is slow to train a single set of shots for all the blocks.
    One that `uses_gpu` is given one on a cluster.
    `version_for(settings)` gives an older version to the settings that a change left as they were.
    """
    declared = dict(settings or {})
    for key in declared:
        if key in BASELINE_KEYS or not key.isidentifier() or key != key.casefold():
            raise TextclfError(
                f"the system {name!r} cannot have a setting named {key!r}; "
                f"use a name in lower case, other than {', '.join(BASELINE_KEYS)}"
            )
    files = tuple(
        choose("setting", key, declared, f"of the system {name!r}") for key in checkpoints
    )
    kind = choose("kind of scores", scores, SCORE_KINDS, f"for the system {name!r}")
    sources = tuple(choose("value", each, _SOURCES, "in learns_from") for each in learns_from)
    traits = declared, files, check, kind, zero_shot, seeded, needs_dev, sources, fits, reads_text
    return BASELINES.decorator(name, version, *traits, per_block, uses_gpu, version_for)
