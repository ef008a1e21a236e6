"""Reads the folders that `lm_eval --output_path` writes."""

import json
import math
from collections.abc import Iterator, Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np

from textclf_tasks.runs.identity import CHECKPOINT_FILES, Model, files_digest, identify, local_files
from textclf_tasks.runs.record import DAMAGE, Run, run_from_outcomes
from textclf_tasks.scoring.metrics import metric_names
from textclf_tasks.spec.signature import Description


def read_results(path: Path, notes: list[str]) -> Iterator[Run]:
    """A run for each of our tasks in a results file, with its samples if they lie beside it."""
    results = json.loads(path.read_bytes())
    if not isinstance(results, dict) or not {"configs", "results", "config"} <= results.keys():
        raise ValueError("it is not an lm-eval results file")
    ours = {
        task: Description.from_json(config["metadata"]["textclf"])
        for task, config in results["configs"].items()
        if "textclf" in (config.get("metadata") or {})
    }
    if not ours:
        raise ValueError("it holds no textclf task")
    model = _model(results["config"], results["date"])
    versions = {name: results.get(f"{name}_version") for name in ("lm_eval", "transformers")}
    for task, description in ours.items():
        details: dict[str, Any] = {
            "share_cut": results["config"].get("textclf_prompts_cut", {}).get(task),
            "created": datetime.fromtimestamp(results["date"], timezone.utc).isoformat(),
            "packages": {name: version for name, version in versions.items() if version},
            "path": path,
        }
        samples = path.with_name(f"samples_{task}_{path.stem.rpartition('_')[2]}.jsonl")
        if samples.is_file():
            try:
                yield run_from_outcomes(description, model, _outcomes(samples), **details)
                continue
            except DAMAGE as error:
                notes.append(f"Skipped {samples}, which is damaged ({error}).")
        scores = results["results"][task]
        reported = {}
        for name in metric_names(description.labels, description.signature.mode):
            error_bar = scores.get(f"{name}_stderr,none")
            error_bar = error_bar if isinstance(error_bar, float) else math.nan
            reported[name] = (float(scores[f"{name},none"]), error_bar)
        yield Run(description, model, [], np.zeros(0), np.zeros(0), reported=reported, **details)


def _outcomes(path: Path) -> list[dict[str, Any]]:
    with path.open("rb") as lines:
        samples = (json.loads(line) for line in lines if line.strip())
        by_position = {sample["doc_id"]: sample["score"] for sample in samples}
    return [by_position[position] for position in sorted(by_position)]


def _model(config: Mapping[str, Any], date: float) -> Model:
    arguments = config.get("model_args") or {}
    if isinstance(arguments, str):
        arguments = dict(pair.strip().split("=", 1) for pair in arguments.split(",") if "=" in pair)
    revisions = {"pretrained": config.get("model_sha") or ""}
    for key in CHECKPOINT_FILES.keys() & arguments.keys():
        revisions.setdefault(key, config.get(f"{key}_sha") or "")
        files = local_files(arguments, key)
        # lm-eval keeps no digest of a local model. Files that predate the run are what it read.
        if files and all(file.stat().st_mtime < date for file in files):
            revisions[key] = files_digest(files)
    dtype = config.get("model_dtype") or arguments.get("dtype", "")
    return identify(str(config["model"]), arguments, revisions, str(dtype))
