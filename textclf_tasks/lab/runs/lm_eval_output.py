"""Reads the folders that `lm_eval --output_path` writes."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np

from textclf_tasks.harness.patches import HF_BACKEND
from textclf_tasks.lab.runs.answers import run_from_logs
from textclf_tasks.lab.runs.identity import Model, Weights, identify
from textclf_tasks.lab.runs.record import DAMAGE, fields_of
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.scoring.metrics import AUC_MU, metric_names
from textclf_tasks.spec.checkpoints import needs_revision
from textclf_tasks.spec.credentials import storable

_UNKNOWN_WEIGHTS = "unknown weights"


def read_results(path: Path, results: Any, notes: list[str]) -> Iterator[Run]:
    """Yields a run for each of our tasks in a results file, with any samples that lie beside it."""
    if not isinstance(results, dict) or not {"configs", "results", "config"} <= results.keys():
        raise ValueError("it is not an lm-eval results file")
    metadata = {task: config.get("metadata") or {} for task, config in results["configs"].items()}
    ours = {task: each for task, each in metadata.items() if "textclf" in each}
    if not ours:
        raise ValueError("it holds no textclf task")
    created = datetime.fromtimestamp(results["date"], timezone.utc)
    model = _model(results, next(iter(ours.values())).get("textclf_model"))
    if model.doubt == _UNKNOWN_WEIGHTS:
        model = replace(model, doubt=f"run at {created:%Y-%m-%d %H:%M:%S.%f}"[:-3])
        notes.append(
            f"{path} does not say which weights {model.name} had, so it shares a row with no "
            "other run. A new run of the lm_eval command, or of a sweep, records them."
        )
    versions = {name: results.get(f"{name}_version") for name in ("lm_eval", "transformers")}
    for task, stored in ours.items():
        cuts = stored.get("textclf_cuts", {})
        by_backend = results["config"].get("textclf_prompts_cut", {}).get(task)
        header = {
            "description": stored["textclf"],
            "model": asdict(model),
            "share_cut": by_backend if cuts.get("share") is None else cuts["share"],
            "created": created.isoformat(),
            "packages": {name: version for name, version in versions.items() if version},
            "details": {
                "shots_fit": cuts.get("shots_fit") or {},
                "served": stored.get("textclf_model", {}).get("served", ""),
                "gen_kwargs": _gen_kwargs(results["config"], stored),
            },
        }
        fields, run = fields_of(header), None
        samples = path.with_name(f"samples_{task}_{path.stem.rpartition('_')[2]}.jsonl")
        if samples.is_file():
            try:
                run = run_from_logs(fields, _outcomes(samples), path)
            except DAMAGE as error:
                notes.append(f"Skipped {samples}: {error}.")
        yield run or _without_samples(fields, results["results"][task], path)


def _gen_kwargs(config: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, str]:
    """Returns the user's generation settings, if the model wrote. lm-eval makes None of `none`."""
    if "generation" not in stored["textclf"]["signature"]:
        return {}
    given, sent = config.get("gen_kwargs") or {}, stored.get("generation", {})
    return storable(given | {key: "none" for key in given if sent.get(key) == "none"})


def _without_samples(fields: Mapping[str, Any], scores: Mapping[str, Any], path: Path) -> Run:
    reported, description = {}, fields["description"]
    names = metric_names(description.labels, description.signature.mode)
    for name in (*names, AUC_MU) if f"{AUC_MU},none" in scores else names:
        error = scores.get(f"{name}_stderr,none")
        error = error if isinstance(error, float) else math.nan
        reported[name] = float(scores[f"{name},none"]), error
    return Run(**fields, ids=[], gold=np.zeros(0), pred=np.zeros(0), reported=reported, path=path)


def _outcomes(path: Path) -> list[dict[str, Any]]:
    with path.open("rb") as lines:
        samples = (json.loads(line) for line in lines if line.strip())
        by_position = {sample["doc_id"]: sample["score"] for sample in samples}
    return [by_position[position] for position in sorted(by_position)]


def _model(results: Mapping[str, Any], as_loaded: Mapping[str, Any] | None) -> Model:
    """Identifies the model by what the run wrote down, since its files may have changed since."""
    config = results["config"]
    arguments = config.get("model_args") or {}
    if isinstance(arguments, str):
        arguments = dict(pair.strip().split("=", 1) for pair in arguments.split(",") if "=" in pair)
    weights = {
        key: Weights(str(value), config.get("model_sha" if key == "pretrained" else f"{key}_sha"))
        for key, value in arguments.items()
    }
    if as_loaded:
        arguments = {key: as_loaded["spellings"].get(key, arguments[key]) for key in arguments}
        for key, each in as_loaded["checkpoints"].items():
            is_as_loaded = each["changed"] < results["date"]
            weights[key] = Weights(each["name"], each["revision"] if is_as_loaded else "")
    dtype = config.get("model_dtype") or arguments.get("dtype", "")
    backend = HF_BACKEND if (as_loaded or {}).get("has_our_scorer") else str(config["model"])
    model = identify(backend, arguments, weights, str(dtype))
    was_in_memory = config.get("model_args") is None
    needed = (key for key in arguments if needs_revision(arguments, key))
    if was_in_memory or not all(weights[key].revision for key in needed):
        return replace(model, doubt=_UNKNOWN_WEIGHTS)
    return model
