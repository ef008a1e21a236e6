"""Logs the suite's scores while transformers' `Trainer` trains."""

import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any

from textclf_tasks.errors import TextclfError, require_extra

require_extra("hf", "The Trainer's callback", "torch", "transformers", "accelerate")

from transformers import TrainerCallback

from textclf_tasks.grouping import grouped
from textclf_tasks.runs.naming import variant
from textclf_tasks.runs.run import Run
from textclf_tasks.sweeps.evaluating import evaluate
from textclf_tasks.sweeps.grid import build_grid
from textclf_tasks.sweeps.study import read_study


class EvaluationCallback(TrainerCallback):
    """Add it with `trainer.add_callback`. The settings are those of `evaluate`."""

    def __init__(self, trainer: Any, tokenizer: Any = None, **settings: Any) -> None:
        if trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled:
            raise TextclfError("the callback cannot run a sharded model; sweep its checkpoints")
        if "baselines" in settings:
            raise TextclfError(
                "baselines do not change in training; run them with textclf baseline"
            )
        self._trainer, self._tokenizer = trainer, tokenizer or trainer.processing_class
        name = Path(trainer.args.output_dir).resolve().name
        # Scores that are watched during training guide choices, so they are not the test split's.
        self._settings: dict[str, Any] = {"split": "dev", "name": name} | settings
        self._scratch, self._is_training = tempfile.TemporaryDirectory(), False
        # A mistake should show now, and not hours into the training.
        arguments = {"pretrained": trainer.model, "tokenizer": self._tokenizer}
        build_grid(read_study(None, **self._settings | {"model_args": arguments}))

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self._is_training = True

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._is_training = False

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any, **_: Any) -> None:
        # After training, the best checkpoint may have been loaded in place of the last.
        is_at_its_step = self._is_training or not (
            args.load_best_model_at_end and state.global_step
        )
        settings = self._settings | {"step": state.global_step if is_at_its_step else None}
        if not state.is_world_process_zero or not settings.get("output"):
            settings["output"] = self._scratch.name
        runs = evaluate(self._trainer.model, self._tokenizer, **settings).runs
        scores = {key: fmean(run.headline[0] for run in own) for key, own in _by_key(runs).items()}
        metrics.update(scores)  # for `metric_for_best_model`
        self._trainer.log(scores)


def _by_key(runs: list[Run]) -> dict[str, list[Run]]:
    """Beyond the task and the shots, a key names only what varies."""

    def setting(run: Run) -> list[str]:
        return [run.signature.split, run.template_name, *variant(run)]

    found = {}
    for (task, shots), own in grouped(
        runs, lambda r: (r.signature.task, r.signature.shots)
    ).items():
        shared = set.intersection(*(set(setting(run)) for run in own))
        for words, seeds in grouped(own, lambda run: tuple(setting(run))).items():
            parts = ["eval", task, f"{shots}shot", *(w for w in words if w and w not in shared)]
            found["_".join(parts).replace(" ", "_")] = seeds
    return found
