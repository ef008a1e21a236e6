"""Logs the suite's scores while transformers' `Trainer` trains."""

import tempfile
import warnings
from operator import itemgetter
from pathlib import Path
from statistics import fmean
from typing import Any

from textclf_tasks.errors import TextclfError, require_extra

require_extra("hf", "The Trainer's callback", "torch", "transformers", "accelerate")

from transformers import TrainerCallback

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.runs.naming import variant_tags
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.lab.sweeps.evaluate import evaluate, refuse_unusable
from textclf_tasks.lab.sweeps.grid import build_grid
from textclf_tasks.lab.sweeps.study import read_study


class EvaluationCallback(TrainerCallback):
    """Logs scores, given the settings of `evaluate`. Add it with `trainer.add_callback`."""

    def __init__(self, trainer: Any, tokenizer: Any = None, **settings: Any) -> None:
        if trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled:
            raise TextclfError("the callback cannot run a sharded model; sweep its checkpoints")
        if "baselines" in settings:
            raise TextclfError(
                "baselines do not change in training; run them with textclf baseline"
            )
        refuse_unusable(settings, step="the Trainer gives the step")
        self._trainer, self._tokenizer = trainer, tokenizer or trainer.processing_class
        name = Path(trainer.args.output_dir).resolve().name
        # Scores that are watched during training guide choices, so they are not the test split's.
        self._settings: dict[str, Any] = {"split": "dev", "name": name} | settings
        self._scratch, self._is_training = tempfile.TemporaryDirectory(), False
        # A mistake should show now, and not hours into the training.
        arguments = {"pretrained": trainer.model, "tokenizer": self._tokenizer}
        build_grid(read_study(None, **self._settings | {"model_args": arguments}))

    def on_train_begin(self, args: Any, *_: Any, **__: Any) -> None:
        self._is_training = True
        if args.eval_strategy == "no":
            warnings.warn("Training will log no textclf score; set eval_strategy.", stacklevel=1)
        # Early stopping must find the scores. A new list, because the old one is being read.
        handler = self._trainer.callback_handler
        handler.callbacks = sorted(handler.callbacks, key=lambda each: each is not self)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._is_training = False

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any, **_: Any) -> None:
        # The Trainer calls this for each of several evaluation sets, and the last is enough.
        sets = self._trainer.eval_dataset
        if isinstance(sets, dict) and any(f"eval_{e}_runtime" in metrics for e in list(sets)[:-1]):
            return
        # After training, the best checkpoint may have been loaded in place of the last.
        is_reloaded = not self._is_training and args.load_best_model_at_end and state.global_step
        settings = self._settings | {"step": None if is_reloaded else state.global_step}
        if not state.is_world_process_zero or not settings.get("output"):
            settings["output"] = self._scratch.name
        runs = evaluate(self._trainer.model, self._tokenizer, **settings).runs
        scores = {
            key: fmean(run.headline[0] for run in logged) for key, logged in _by_key(runs).items()
        }
        for key in scores.keys() & metrics.keys():
            raise TextclfError(f"two callbacks log {key}; give one callback both their settings")
        metrics.update(scores)  # for `metric_for_best_model`
        self._trainer.log(scores)


def _by_key(runs: list[Run]) -> dict[str, list[Run]]:
    """Groups runs by log key. The Trainer picks checkpoints only by keys that start `eval_`."""
    templates = grouped({(run.signature.task, run.template_name) for run in runs}, itemgetter(0))

    def key(run: Run) -> str:
        signature = run.signature
        split = "eval" if signature.split == "dev" else signature.split
        template = [run.template_name] if len(templates[signature.task]) > 1 else []
        parts = [split, signature.task, f"{signature.shots}shot", *template, *variant_tags(run)]
        return "_".join(parts).replace(" ", "_")

    return grouped(runs, key)
