"""Systems that are a registered function of a job: our baselines, and other people's."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from textclf_tasks.errors import TextclfError, choose
from textclf_tasks.lab.records.identity import BASELINE, Model
from textclf_tasks.lab.systems.baselines.training_data import prompts_alter_texts
from textclf_tasks.lab.systems.interface import Job, Predictions
from textclf_tasks.lab.systems.meter import Meter
from textclf_tasks.lab.systems.predictions import MARGINS, SCORE_KINDS, checked
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.spec.checkpoints import LOCAL, Checkpoint
from textclf_tasks.spec.credentials import as_digest, is_credential, scrubbed
from textclf_tasks.spec.fields import as_flag
from textclf_tasks.spec.options import DEFAULT_SEED, Affects
from textclf_tasks.spec.plugins import Function, Plugin, Registry
from textclf_tasks.spec.seams import MARGIN, TRAINED
from textclf_tasks.spec.task import ALL, TaskSpec
from textclf_tasks.spec.template import ANSWER_EACH_LABEL, EncoderPrompt, digest_of_wordings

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
    def default_shots(self) -> str:
        return "0" if self.zero_shot and ALL not in self.learns_from else ALL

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


class Baseline:
    """A registered function with its settings, as a `System` that learns fold by fold."""

    def __init__(self, plugin: BaselinePlugin, settings: Mapping[str, Any], device: str) -> None:
        self.plugin, self._settings, self._device = plugin, settings, device
        found = {
            key: _checkpoint(plugin, key, settings[key])
            for key in plugin.checkpoints
            if settings[key]
        }
        self.checkpoints: Sequence[Checkpoint] = list(found.values())
        self.identity = _identity(plugin, settings, found)
        # The identity has only the end of each name.
        self.hub_names = {k: c.name for k, c in found.items() if not c.revision.startswith(LOCAL)}

    def signed(self, job: Job) -> dict[str, Any]:
        fields = job.shots.signed() if job.shots else {}
        if self.plugin.seeded:
            fields["seed"] = job.seed
        if wordings := self.wordings(job):
            fields["prompt"] = digest_of_wordings(wordings)
        if job.shots:
            fields |= self._signed_reading(job, job.shots)
        if self.evens_classes(job):
            fields["classes"] = "even"
        scoring = MARGIN if self.plugin.scores == MARGINS else None
        return fields | {"mode": TRAINED, "scoring": scoring}

    def wordings(self, job: Job) -> tuple[EncoderPrompt, ...]:
        """Returns an encoder's wordings, which take turns by block. Other baselines have none."""
        return job.task.wordings(self.plugin.name, bool(job.shots and job.shots.blocks))

    def evens_classes(self, job: Job) -> bool:
        """Whether it weighs the classes alike, because a balanced sampler could not draw them so.

        That one class has a shot more says nothing of the items, yet a classifier would lean to it.
        """
        can_weigh = self.plugin.is_builtin and self._settings.get("class_weights") is False
        return bool(can_weigh and job.shots and job.shots.are_uneven_by_chance)

    def _signed_reading(self, job: Job, shots: Shots) -> dict[str, Any]:
        plugin, task = self.plugin, job.task
        only_ranks = plugin.name in task.encoder_prompts and plugin.name not in ANSWER_EACH_LABEL
        if only_ranks and task.labels.multilabel and not shots.count:
            raise TextclfError(
                f"at 0 shots {plugin.name} only ranks the labels, and {task.name} is "
                "multi-label; use nli, or embedding with shots"
            )
        limits = job.options.limits(task)
        # One that is not meant for whole texts signs alike on every task, and so stays one row.
        is_altered = ALL not in plugin.learns_from or prompts_alter_texts(shots.corpus, limits)
        if not (plugin.reads_text and is_altered):
            return {}
        return {"reads": "prompt"} | job.options.signed(task, Affects.TEXTS)

    def predict(self, job: Job) -> Predictions:
        job = replace(job, meter=Meter())
        if self.plugin.fits:
            classify = self.fit(job)
            job.meter.ready()
            predictions = classify(job.test)
        else:
            returned = self._call(self.plugin.function, self._configured(job))
            predictions = self._checked(returned, job, job.items)
        return replace(predictions, details=job.meter.details(len(job.items)))

    def fit(self, job: Job) -> Callable[[Sequence[str]], Predictions]:
        """Trains a baseline that `fits`, and returns its function from texts to predictions."""
        classify = self._call(self.plugin.function, self._configured(job))
        if not callable(classify):
            raise TextclfError(f"{self.plugin} has fits=True, so it must return classify(texts)")
        return lambda texts: self._checked(self._call(classify, list(texts)), job, texts)

    def _configured(self, job: Job) -> Job:
        seed = job.seed if self.plugin.seeded else DEFAULT_SEED  # Another would go unsigned.
        return replace(
            job, seed=seed, settings={**self._settings, **job.settings}, device=self._device
        )

    def _call(self, function: Callable[[Any], Any], argument: Any) -> Any:
        try:
            return self.plugin.call(function, argument)
        except TextclfError as error:
            raise TextclfError(scrubbed(str(error), self._settings)) from None

    def _checked(self, returned: Any, job: Job, items: Sequence[object]) -> Predictions:
        return checked(returned, len(items), job.labels, self.plugin.scores, str(self.plugin))


def _checkpoint(plugin: BaselinePlugin, key: str, place: object) -> Checkpoint:
    try:
        return Checkpoint({"pretrained": place}, "pretrained")
    except TextclfError as error:
        raise TextclfError(
            f"the {key} of {plugin.name}, {place}, is not a file, a folder, or a model that the "
            "Hugging Face Hub or its cache can supply; check the name"
        ) from error


def _identity(
    plugin: BaselinePlugin, settings: Mapping[str, Any], found: dict[str, Checkpoint]
) -> Model:
    defaults, arguments, shown = plugin.defaults, {}, [plugin.name]
    for key, value in settings.items():
        is_choice = isinstance(plugin.declared[key], tuple)
        if key in found:
            arguments[key] = f"{Path(value).name}@{found[key].revision}"
            if defaults[key]:
                shown.insert(1, Path(value).name)
        elif not is_credential(key, value):
            is_free_text = isinstance(value, str) and value and not is_choice
            arguments[key] = as_digest(value) if is_free_text else str(value)
            if value != defaults[key]:
                is_a_word = is_choice and isinstance(value, str)
                word = value if is_a_word else f"{key}={arguments[key]}"
                shown.append(key if value is True else word)
    version = plugin.version_for(settings) if plugin.version_for else plugin.version
    return Model(plugin.name, BASELINE, str(version), "", arguments, " ".join(shown))
