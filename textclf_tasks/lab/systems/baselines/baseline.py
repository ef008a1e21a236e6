"""A registered function with its settings, as a `System` that learns fold by fold."""

import io
import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from textclf_tasks.atomic_write import write_atomically
from textclf_tasks.corpora.corpus import Example, Item
from textclf_tasks.errors import TextclfError
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.runs.identity import BASELINE, Model, folder_name
from textclf_tasks.lab.runs.run import RunDetails
from textclf_tasks.lab.systems.baselines.registry import BaselinePlugin
from textclf_tasks.lab.systems.baselines.training_data import (
    Classify,
    LabelledTexts,
    TrainingJob,
    has_unspaced_script,
    prompts_alter_texts,
    training_and_dev,
)
from textclf_tasks.lab.systems.code_digest import code_digest
from textclf_tasks.lab.systems.interface import Job, Predictions, System
from textclf_tasks.lab.systems.meter import Meter
from textclf_tasks.lab.systems.predictions import MARGINS, checked
from textclf_tasks.prompting.plan import describe_run
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.prompting.wording import shorten
from textclf_tasks.spec.checkpoints import LOCAL, Checkpoint
from textclf_tasks.spec.credentials import as_digest, is_credential, scrubbed
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.options import DEFAULT_SEED, Affects
from textclf_tasks.spec.seams import MARGIN, TRAINED
from textclf_tasks.spec.signature import Description
from textclf_tasks.spec.task import ALL, TaskSpec
from textclf_tasks.spec.template import ANSWER_EACH_LABEL, EncoderPrompt, digest_of_wordings

_MODELS_KEPT = 12  # trained ones, for the next part of the items
_COLUMN_PREFIX = "column."

Arrays = dict[str, np.ndarray]


class _Fold(NamedTuple):
    """What is equal for the items that one trained model answers."""

    shots: tuple[Example, ...] | None  # None stands for all the training data
    number: int | None  # of a cross-validated task's fold, where all the data is learnt from
    turn: int


class Baseline(System):
    def __init__(self, plugin: BaselinePlugin, settings: Mapping[str, Any], device: str) -> None:
        self._plugin, self._settings, self._device = plugin, settings, device
        named = (key for key in plugin.checkpoints if settings[key])
        found = {key: _checkpoint(plugin, key, settings[key]) for key in named}
        self.identity = _identity(plugin, settings, found)
        self.checkpoints, self.plugins = list(found.values()), [plugin]
        self.shots_per_block = plugin.per_block
        # The identity has only the end of each name.
        self._hub_names = {k: c.name for k, c in found.items() if not c.revision.startswith(LOCAL)}
        self._trained: dict[_Fold, Classify] = {}

    def describe(self, job: Job) -> Description:
        plugin, wordings = self._plugin, self._wordings(job)
        fields = job.shots.signed() | self._signed_reading(job, job.shots) if job.shots else {}
        fields |= {"mode": TRAINED, "scoring": MARGIN if plugin.scores == MARGINS else None}
        if plugin.seeded:
            fields["seed"] = job.seed
        if wordings:
            fields["prompt"] = digest_of_wordings(wordings)
        if job.options.hides_classes and (job.shots or plugin.name in job.task.encoder_prompts):
            fields |= job.options.signed(job.task, Affects.LABELS)
        if self._evens_classes(job):
            fields["classes"] = "even"
        if plugin.counts_words and has_unspaced_script(job.corpus):
            fields["features"] = "characters"
        description = describe_run(job.task, job.corpus, job.options, job.items, fields)
        named = tuple((f"wording {n}", each.words) for n, each in enumerate(wordings, 1))
        return replace(description, templates=named) if len(named) > 1 else description

    def _wordings(self, job: Job) -> tuple[EncoderPrompt, ...]:
        """Returns an encoder's wordings, which take turns by block. Other baselines have none."""
        return _as_shown(job).wordings(self._plugin.name, bool(job.shots and job.shots.blocks))

    def _evens_classes(self, job: Job) -> bool:
        """Whether it weighs the classes alike, because a balanced sampler could not draw them so.

        That one class has a shot more says nothing of the items, yet a classifier would lean to it.
        """
        can_weigh = self._plugin.is_builtin and self._settings.get("class_weights") is False
        return bool(can_weigh and job.shots and job.shots.are_uneven_by_chance)

    def _signed_reading(self, job: Job, shots: Shots) -> dict[str, Any]:
        plugin, task = self._plugin, job.task
        only_ranks = plugin.name in task.encoder_prompts and plugin.name not in ANSWER_EACH_LABEL
        if only_ranks and task.labels.multilabel and not shots.count:
            raise TextclfError(
                f"at 0 shots {plugin.name} only ranks the labels, and {task.name} is "
                "multi-label; use nli, or embedding with shots"
            )
        limits = job.options.limits(task)
        # One that is not meant for whole texts signs alike on every task.
        is_altered = ALL not in plugin.learns_from or prompts_alter_texts(job.corpus, limits)
        if not (plugin.reads_text and is_altered):
            return {}
        return {"reads": "prompt"} | job.options.signed(task, Affects.TEXTS)

    def predict(self, job: Job) -> Predictions:
        """Trains a model for each fold. A run that is killed goes on from its finished folds."""
        folds = self._rows_by_fold(job)
        folder = None if job.is_part or len(folds) == 1 else self._folds_folder(job)
        parts = []
        for number, (fold, rows) in enumerate(folds.items()):
            saved = folder and folder / f"{number}.npz"
            if not (part := saved and _read_fold(saved)):
                part = self._predict_fold(job, fold, [job.items[row] for row in rows])
                self.check_weights()
                if saved:
                    _write_fold(part, saved)
            parts.append(part)
        predictions = self._joined(parts, list(folds.values()))
        if folder:
            shutil.rmtree(folder, ignore_errors=True)
        return predictions

    def release(self) -> None:
        self._trained.clear()

    def _rows_by_fold(self, job: Job) -> dict[_Fold, list[int]]:
        shots, turns = job.shots, len(self._wordings(job)) or 1

        def fold_of(row: int) -> _Fold:
            item = job.items[row]
            if shots is None:
                return _Fold(None, item.fold, 0)
            return _Fold(shots.for_item(item), None, shots.blocks.get(item.id, 0) % turns)

        return grouped(range(len(job.items)), fold_of)

    def _folds_folder(self, job: Job) -> Path:
        # With the code's digest, so that mending a plug-in that failed mixes no old fold with new.
        code = list(map(code_digest, [self._plugin, *job.options.plugins().values()]))
        key = digest([*self.identity.key, str(self.describe(job).signature), code], 20)
        return job.output / folder_name(self.identity) / f".{key}"

    def _predict_fold(self, job: Job, fold: _Fold, items: Sequence[Item]) -> Predictions:
        plugin, meter = self._plugin, Meter()
        texts = [item.original for item in items]
        if job.shots:  # It reads what a prompt would show.
            texts = [shorten(item.text, job.options.limits(job.task)) for item in items]
        if plugin.fits:
            classify = self._trained.pop(fold, None) or self._train(job, fold, texts, meter)
            if not callable(classify):
                raise TextclfError(f"{plugin} has fits=True, so it must return classify(texts)")
            if job.is_part:
                self._trained = dict([*self._trained.items(), (fold, classify)][-_MODELS_KEPT:])
            meter.ready()
            returned = self._call(classify, texts)
        else:
            returned = self._train(job, fold, texts, meter)
        predictions = checked(returned, len(items), job.task.labels, plugin.scores, str(plugin))
        return replace(predictions, details=meter.details(len(items)))

    def _train(self, job: Job, fold: _Fold, texts: list[str], meter: Meter) -> Any:
        """Returns what the function gives for a fold: predictions, or if it `fits` a classifier."""
        plugin, task, options = self._plugin, _as_shown(job), job.options
        if fold.shots is None:
            examples = training_and_dev(
                task, job.corpus, fold.number, options.split, plugin.needs_dev
            )
        else:
            limits = options.limits(task)
            examples = [e._replace(original=shorten(e.text, limits)) for e in fold.shots], []
        train, dev = (LabelledTexts.of(each, task.labels) for each in examples)
        seed = job.seed if plugin.seeded else DEFAULT_SEED  # Another would go unsigned.
        settings = {
            **self._settings,
            **({"class_weights": True} if self._evens_classes(job) else {}),
        }
        given = TrainingJob(
            task, train, dev, [*texts], seed, settings, self._device, fold.turn, meter
        )
        return self._call(plugin.function, given)

    def _call(self, function: Callable[[Any], Any], argument: Any) -> Any:
        try:
            return self._plugin.call(function, argument)
        except TextclfError as error:
            raise TextclfError(scrubbed(str(error), self._settings)) from None

    def _joined(self, parts: list[Predictions], rows: list[list[int]]) -> Predictions:
        """Returns the folds' predictions as one, in the order of the job's items."""
        arrays = list(map(_as_arrays, parts))
        if len({frozenset((key, each.shape[1:]) for key, each in a.items()) for a in arrays}) > 1:
            raise TextclfError(f"{self._plugin} must give the same columns for every fold")
        order = np.argsort(np.concatenate(rows))
        whole = {key: np.concatenate([each[key] for each in arrays])[order] for key in arrays[0]}
        costs = [part.details for part in parts]
        size = max(cost.parameters or 0 for cost in costs)
        details = RunDetails(size or None, hub_names=self._hub_names)
        if len({cost.device for cost in costs}) == 1 and costs[0].device:
            seconds = np.average(
                [c.seconds_per_item or 0 for c in costs], weights=[*map(len, rows)]
            )
            details |= RunDetails(seconds_per_item=float(seconds), device=costs[0].device)
        return _from_arrays(whole, details)


def _as_shown(job: Job) -> TaskSpec:
    """Returns the job's task. Under shuffled numbers it has no wording that names a class."""
    return replace(job.task, encoder_prompts={}) if job.options.hides_classes else job.task


def _as_arrays(predictions: Predictions) -> Arrays:
    arrays = {f"{_COLUMN_PREFIX}{name}": values for name, values in predictions.columns.items()}
    arrays |= {"scores": predictions.scores, "answers": predictions.answers}
    return {key: values for key, values in arrays.items() if values is not None}


def _from_arrays(arrays: Arrays, details: RunDetails) -> Predictions:
    scores, answers = arrays.pop("scores", None), arrays.pop("answers", None)
    columns = {key.removeprefix(_COLUMN_PREFIX): values for key, values in arrays.items()}
    return Predictions(scores, answers, columns, details=details)


def _read_fold(path: Path) -> Predictions | None:
    try:
        with np.load(path, allow_pickle=False) as stored:
            arrays = dict(stored)
    except (OSError, ValueError, EOFError, BadZipFile):
        return None
    return _from_arrays(arrays, RunDetails.from_json(json.loads(str(arrays.pop("details")))))


def _write_fold(part: Predictions, path: Path) -> None:
    buffer, details = io.BytesIO(), json.dumps(part.details.to_json())
    np.savez(buffer, **_as_arrays(part), details=details)  # type: ignore[arg-type]
    # An equal command that finishes first removes the folder.
    with suppress(OSError):
        write_atomically(path, buffer.getvalue())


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
