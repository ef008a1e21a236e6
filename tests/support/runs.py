"""Run records made from chosen predictions."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np

from textclf_tasks import Options, PromptPlan, load_task
from textclf_tasks.lab.runs.identity import Model, folder_name
from textclf_tasks.lab.runs.record import write_run
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.lab.runs.store import RecordStore
from textclf_tasks.spec.config import RunConfig


def make_run(model, accuracy, task="textclf_demo", shots=0, seed=1, limit=None, **options):
    """Right on the first `accuracy` of the items."""
    spec = load_task(task)
    plan = PromptPlan(spec, Options.parse(spec, options), shots, seed)
    items, classes = plan.items[:limit], len(spec.labels)
    gold = np.array([spec.labels.names.index(item.label) for item in items])
    pred = np.where(np.arange(len(gold)) < round(accuracy * len(gold)), gold, (gold + 1) % classes)
    scores = -3 - np.random.default_rng(seed).random((len(gold), classes), dtype=np.float32)
    scores[np.arange(len(gold)), pred] += 2
    run = Run(plan.describe(items), Model(model, "fake"), [item.id for item in items], gold, pred)
    if blocks := plan.shots.blocks:
        run = replace(run, columns={"block": np.array([blocks[item.id] for item in items])})
    return run if options.get("mode") == "generate" else replace(run, scores=scores)


def save(folder, *runs):
    paths = [
        folder / folder_name(run.model) / RecordStore(folder, run.model).new_name(run.description)
        for run in runs
    ]
    for run, path in zip(runs, paths, strict=True):
        write_run(run, path)
    return paths


def trained_run(model, accuracy, **settings):
    """A baseline's, on all the data."""
    run = make_run(model, accuracy, **settings)
    unprompted = dict.fromkeys(("shots", "template", "prompt", "scoring", "calibration"))
    signature = replace(run.signature, mode="trained", **unprompted)
    config = RunConfig.of(signature.as_dict(), run.description.labels)
    description = replace(run.description, config=config, signature=signature)
    return replace(run, description=description, model=Model(model, "baseline"))


def save_as_of_0_3(run, path):
    """Writes a record whose description has the format of version 0.3.0."""
    stored = run.description.to_json() | {"format": 3}
    del stored["config"]
    with patch.object(type(run.description), "to_json", lambda _: stored):
        write_run(run, path)
