"""A language model behind any lm-eval backend, as a `System`."""

import gc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from textclf_tasks.errors import TextclfError, described
from textclf_tasks.harness import models
from textclf_tasks.harness.backends import Backend
from textclf_tasks.harness.checkpoints import Checkpoint, checkpoints_in
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.runs.identity import Weights, identify
from textclf_tasks.spec.credentials import scrubbed
from textclf_tasks.spec.plugins import Piece
from textclf_tasks.systems.interface import Job, Needs, Predictions


@dataclass(frozen=True)
class ModelSettings:
    backend: Backend
    arguments: Mapping[str, Any]
    spelt: Mapping[str, Any]  # the arguments with their numbers as typed
    batch_size: str
    device: str
    generation: Mapping[str, Any]
    chat: bool
    multiturn: bool
    system: str | None


class Prompted:
    """It loads when a job first needs it, and at most once."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings, backend = settings, settings.backend
        if backend.in_process and "pretrained" not in settings.arguments:
            raise TextclfError(f"--model {backend.name} needs --model_args pretrained=NAME")
        self.needs = Needs()
        self.pieces: Sequence[Piece] = ()
        found = checkpoints_in(settings.arguments)
        self.checkpoints: Sequence[Checkpoint] = list(found.values())
        weights = {key: Weights(each.name, each.revision) for key, each in found.items()}
        dtype = str(settings.arguments.get("dtype", ""))
        self.identity = identify(backend.name, settings.spelt, weights, dtype)
        self._framing = Framing(None, settings.multiturn, settings.system, settings.chat)
        self._lm: Any = None
        self._failure = ""

    def signed(self, job: Job) -> dict[str, Any]:
        backend = self._settings.backend
        if backend.chat_only and not job.options.generates:
            raise TextclfError(f"{backend.name}: {models.CHAT_ONLY}")
        return self._plan(job).signed()

    def predict(self, job: Job) -> Predictions:
        from textclf_tasks.harness.evaluation import discreet_logs, run_plan

        arguments = self._settings.arguments
        try:
            with discreet_logs(arguments):
                self._load()
                plan = self._plan(job)
                done = run_plan(self._lm, self._settings.backend, plan, job.items, job.probes_only)
        except Exception as error:  # noqa: BLE001  Any backend's error may quote its URL or key.
            raise TextclfError(scrubbed(described(error), arguments)) from None
        columns = {key: np.array([row[key] for row in done.rows]) for key in done.rows[0]}
        return Predictions(
            columns.get("scores"),
            columns.get("pred"),
            prior=columns.get("prior"),
            share_cut=done.share_cut,
        )

    def release(self) -> None:
        if self._lm is not None:
            self._lm = None
            self._framing = replace(
                self._framing, chat_template=None, awaits_template=self._settings.chat
            )
            gc.collect()  # frees the weights before the next model's load

    def _plan(self, job: Job) -> PromptPlan:
        assert job.shots
        generation = self._settings.generation
        return PromptPlan(job.task, job.options, job.shots, job.seed, self._framing, generation)

    def _load(self) -> None:
        if self._lm is None and not self._failure:
            try:
                self._lm = self._loaded()
            except Exception as error:  # noqa: BLE001  Every cell reports it; none tries again.
                self._failure = f"the model did not load: {described(error)}"
        if self._failure:
            raise TextclfError(self._failure)

    def _loaded(self) -> Any:
        settings, backend = self._settings, self._settings.backend
        lm = models.load_model(
            backend.name, settings.arguments, settings.batch_size, settings.device
        )
        if settings.chat:
            if backend.in_process and not lm.tokenizer.chat_template:
                raise TextclfError(
                    f"{self.identity.name} has no chat template; drop apply_chat_template"
                )
            self._framing = Framing(lm.apply_chat_template, settings.multiturn, settings.system)
        self.identity = replace(self.identity, dtype=models.loaded_dtype(lm) or self.identity.dtype)
        return lm
