"""`evaluate`, for a model in memory."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.arguments import parse_arguments
from textclf_tasks.harness.held import generators_kept, is_held
from textclf_tasks.runs.record import read_run
from textclf_tasks.sweeps.api import sweep
from textclf_tasks.sweeps.results import Results

_UNUSABLE = {
    **dict.fromkeys(("device", "gpus", "cpus"), "a loaded model runs where it is"),
    "models": "it takes one model; call it again for another",
}


def refuse_unusable(settings: Mapping[str, Any], **others: str) -> None:
    for key, reason in (_UNUSABLE | others).items():
        if key in settings:
            raise TextclfError(f"drop {key}: {reason}")


def evaluate(
    model: Any, tokenizer: Any = None, *, output: str | Path | None = None, **settings: Any
) -> Results:
    """Scores a loaded transformers, PEFT or lm-eval model, and leaves it as it was.

    The settings are a study's keys. Records are saved only if `output` names a folder.
    """
    if not is_held(model):
        raise TextclfError("evaluate takes a loaded model; for a name or a path, use sweep")
    refuse_unusable(settings)
    arguments = parse_arguments("model_args", settings.pop("model_args", ""))
    arguments |= {"pretrained": model, "tokenizer": tokenizer}
    with generators_kept(), tempfile.TemporaryDirectory() as scratch:
        results = sweep(model_args=arguments, output=output or scratch, **settings)
        for result in results:
            if result.error:
                raise TextclfError(f"{result.cell}: {result.error}")
        runs = [read_run(result.path) for result in results]
    return Results(runs if output else [replace(run, path=None) for run in runs])
