"""`evaluate`, which scores a model in memory, and the results that it returns."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.analysis.summary import tidy_rows
from textclf_tasks.lab.runs.record import read_run
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.lab.sweeps.sweep import sweep
from textclf_tasks.lab.systems.language_models.in_memory import (
    is_loaded_model,
    preserve_random_state,
)
from textclf_tasks.lab.systems.language_models.loading import parse_arguments

_GROUP_BY = ["name", "task", "split", "shots", "template", "metric", "n"]
_UNUSABLE = {
    **dict.fromkeys(("device", "gpus", "cpus"), "a loaded model runs where it is"),
    "models": "it takes one model; call it again for another",
}


class Results:
    """The runs that `evaluate` made, which print as a table."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = list(runs)

    def to_pandas(self) -> pd.DataFrame:
        """Returns a row for each run, with the columns of `textclf summary --csv`."""
        return pd.DataFrame(tidy_rows(self.runs))

    def _table(self) -> Any:
        """Returns the scores in points, averaged over seeds and orders."""
        frame = self.to_pandas()
        frame[["score", "stderr", "majority"]] *= 100
        table = frame.groupby(_GROUP_BY, dropna=False, sort=False).agg(
            runs=("score", "size"),
            score=("score", "mean"),
            sd=("score", "std"),
            stderr=("stderr", "mean"),
            majority=("majority", "first"),
            flags=("flags", lambda flags: "; ".join(dict.fromkeys(filter(None, flags)))),
        )
        return table.round(1).reset_index()

    def __repr__(self) -> str:
        return str(self._table().to_string(index=False, na_rep=""))

    def _repr_html_(self) -> str:
        return str(self._table().to_html(index=False, na_rep=""))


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
    if not is_loaded_model(model):
        raise TextclfError("evaluate takes a loaded model; for a name or a path, use sweep")
    refuse_unusable(settings)
    arguments = parse_arguments("model_args", settings.pop("model_args", ""))
    arguments |= {"pretrained": model, "tokenizer": tokenizer}
    with preserve_random_state(), tempfile.TemporaryDirectory() as scratch:
        results = sweep(model_args=arguments, output=output or scratch, **settings)
        for result in results:
            if result.error:
                raise TextclfError(f"{result.cell}: {result.error}")
        runs = [read_run(result.path) for result in results]
    return Results(runs if output else [replace(run, path=None) for run in runs])
