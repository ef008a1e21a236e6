"""Trains a baseline fold by fold, and writes its run records."""

import io
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from textclf_tasks.atomic_write import write_atomically
from textclf_tasks.corpora.corpus import Example
from textclf_tasks.corpora.registry import load_corpus
from textclf_tasks.errors import TextclfError, choose
from textclf_tasks.prompting.plan import describe_run
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.runs.identity import Model, files_digest, find_revisions
from textclf_tasks.runs.paths import record_path
from textclf_tasks.runs.record import Run, saved, write_run
from textclf_tasks.scoring.decisions import Decision
from textclf_tasks.spec.labels import LabelSpace
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.signature import Description
from textclf_tasks.spec.task import TaskSpec
from textclf_tasks.systems.baselines.catalog import BASELINES, BASELINES_VERSION, settings_for
from textclf_tasks.systems.baselines.interface import Job, Labelled
from textclf_tasks.systems.baselines.protocol import Fold, full_folds, shot_folds


@dataclass(frozen=True)
class Training:
    """One run of one baseline."""

    name: str
    settings: Mapping[str, Any]
    model: Model
    task: TaskSpec
    items: Sequence[Example]
    shots: Shots | None
    seed: int
    description: Description
    path: Path


def plan_trainings(
    name: str,
    tasks: Sequence[TaskSpec],
    options: Mapping[str, Any],
    shot_counts: Sequence[int | None],
    seeds: Sequence[int],
    task_options: Mapping[str, Any],
    limit: int | None,
    output: Path,
) -> list[Training]:
    """The distinct runs asked for, all checked before any trains. No count means all the data."""
    name = choose("baseline", name, BASELINES)
    baseline, settings = BASELINES[name], settings_for(name, options)
    baseline.load()
    model = _identity(name, settings)
    trainings: dict[Path, Training] = {}
    for task, count, seed in product(tasks, shot_counts, seeds):
        if settings.get("chains") and not task.labels.multilabel:
            raise TextclfError(f"--chains needs a multi-label task, and {task.name} is not one")
        chosen, corpus = Options.parse(task, task_options), load_corpus(task)
        items = corpus.items(chosen.split)[:limit]
        shots = None if count is None else Shots(task, corpus, chosen, count, seed)
        fields = (shots.signed() if shots else {}) | ({"seed": seed} if baseline.is_neural else {})
        fields |= {"mode": "trained", "scoring": "margin" if baseline.gives_margins else None}
        description = describe_run(task, chosen.split, items, task.labels.names, fields)
        path = record_path(output, model, description)
        training = Training(name, settings, model, task, items, shots, seed, description, path)
        trainings.setdefault(path, training)
    return list(trainings.values())


def _identity(name: str, settings: Mapping[str, Any]) -> Model:
    arguments = {key: str(value) for key, value in settings.items()}
    defaults = settings_for(name, {})
    shown = [
        key if value is True else value if isinstance(value, str) else f"{key}={value}"
        for key, value in settings.items()
        if value != defaults[key] and key not in ("vectors", "encoder")
    ]
    if vectors := settings.get("vectors"):
        if not Path(vectors).is_file():
            raise TextclfError(f"--vectors {vectors} is not a file")
        arguments["vectors"] = f"{Path(vectors).name}@{files_digest([Path(vectors)])}"
    if encoder := settings.get("encoder"):
        revision = find_revisions({"pretrained": encoder})["pretrained"]
        arguments["encoder"] = f"{Path(encoder).name}@{revision}"
        shown.insert(0, Path(encoder).name)
    return Model(name, "baseline", BASELINES_VERSION, "", arguments, " ".join([name, *shown]))


def train(training: Training, device: str = "") -> Run:
    """The run, from its record if there is one. Finished folds survive an interruption."""
    if run := saved(training.path):
        return run
    labels, trainer = training.task.labels, BASELINES[training.name].load()
    folder = training.path.with_name(f".{training.path.stem}")
    row_of = {item.id: row for row, item in enumerate(training.items)}
    scores = np.zeros((len(row_of), len(labels)), dtype=np.float32)
    for number, fold in enumerate(_folds(training)):
        path = folder / f"fold-{number}.npy"
        if not path.is_file():
            job = Job(
                train=_labelled(fold.train, labels),
                dev=_labelled(fold.dev, labels),
                test=[item.original for item in fold.test],
                labels=labels,
                metric=training.task.metric,
                seed=training.seed,
                settings=training.settings,
                device=device,
            )
            buffer = io.BytesIO()
            np.save(buffer, trainer(job).astype(np.float32))
            write_atomically(path, buffer.getvalue())
        scores[[row_of[item.id] for item in fold.test]] = np.load(path, allow_pickle=False)
    gold, pred = _labelled(training.items, labels).gold, Decision(labels).predict(scores)
    run = Run(training.description, training.model, list(row_of), gold, pred, scores)
    write_run(run, training.path)
    shutil.rmtree(folder)
    return run


def _folds(training: Training) -> Iterator[Fold]:
    if training.shots:
        return shot_folds(training.shots, training.items)
    task, split = training.task, training.description.signature.split
    needs_dev = BASELINES[training.name].is_neural
    return full_folds(task, load_corpus(task), training.items, split, needs_dev)


def _labelled(examples: Sequence[Example], labels: LabelSpace) -> Labelled:
    index = {name: number for number, name in enumerate(labels.names)}
    gold = [
        [name in each.labels for name in index] if labels.multilabel else index[each.labels[0]]
        for each in examples
    ]
    return Labelled([example.original for example in examples], np.array(gold, dtype=np.int64))
