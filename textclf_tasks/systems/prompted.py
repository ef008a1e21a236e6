"""A language model behind any lm-eval backend, as a `System`."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from textclf_tasks.errors import TextclfError, described
from textclf_tasks.harness import models
from textclf_tasks.harness.backends import Backend
from textclf_tasks.harness.checkpoints import Checkpoint, checkpoints_in
from textclf_tasks.harness.discovery import BACKEND
from textclf_tasks.harness.loaded import check_is_a_language_model, framing_for, signed_by
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.runs.identity import Weights, identify
from textclf_tasks.runs.run import Run
from textclf_tasks.spec.credentials import scrubbed
from textclf_tasks.spec.fit import ShotsFit
from textclf_tasks.spec.plugins import Piece
from textclf_tasks.systems.interface import Job, Needs, Predictions, System

# Raise it with a correction that only the loaded model can show to apply; see `stands_by`.
PROMPTING = 2
ITEMS_FORESEEN = 200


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


class _Loaded(NamedTuple):
    lm: Any
    framing: Framing


class Prompted(System):
    """It loads when a job first needs it, and at most once."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings, backend = settings, settings.backend
        if backend.in_process and "pretrained" not in settings.arguments:
            raise TextclfError(f"--model {backend.name} needs --model_args pretrained=NAME")
        self.needs = Needs()
        self.pieces: Sequence[Piece] = ()
        found = checkpoints_in(settings.arguments)
        if "pretrained" in found:
            check_is_a_language_model(found["pretrained"].name, found["pretrained"].config())
        self.checkpoints: Sequence[Checkpoint] = list(found.values())
        weights = {key: Weights(each.name, each.revision) for key, each in found.items()}
        dtype = str(settings.arguments.get("dtype", ""))
        self.identity = identify(backend.name, settings.spelt, weights, dtype)
        self._awaited = Framing(None, settings.multiturn, settings.system, settings.chat)
        self._loaded: _Loaded | None = None
        self._weightless: _Loaded | None = None
        self._failure = ""

    def signed(self, job: Job) -> dict[str, Any]:
        backend = self._settings.backend
        if backend.chat_only and not job.options.generates:
            raise TextclfError(f"{backend.name}: {models.CHAT_ONLY}")
        if self._settings.arguments.get("enable_thinking") and not job.options.generates:
            raise TextclfError(
                "a label is scored with no reasoning before it; drop enable_thinking=True, or "
                "have the model write its answers with --mode generate"
            )
        lm, framing = self._loaded or (None, self._awaited)
        return self._plan(job, framing).signed() | signed_by(lm, job.options)

    def predict(self, job: Job) -> Predictions:
        from textclf_tasks.harness.evaluation import run_plan

        with self._discreetly():
            lm, framing = self._load()
            done = run_plan(lm, self._plan(job, framing), job.items, job.probes_only)
        columns = {key: np.array([row[key] for row in done.rows]) for key in done.rows[0]}
        details: dict[str, Any] = {"prompting": PROMPTING}
        if done.cuts.shots_fit:
            details["shots_fit"] = done.cuts.shots_fit._asdict()
        return Predictions(
            columns.get("scores"),
            columns.get("pred"),
            prior=columns.get("prior"),
            share_cut=done.cuts.share,
            details=details,
            warnings=[
                f"{self.identity.name}: {each}" for each in framing.warnings(job.options.generates)
            ],
        )

    def release(self) -> None:
        was_loaded = self._loaded is not None
        self._loaded = self._weightless = None
        if was_loaded:
            gc.collect()  # frees the weights before the next model's load

    def stands_by(self, run: Run, job: Job) -> bool:
        """Corrections change only some models' runs, which a record's name cannot show."""
        settings = self._settings
        if run.details.get("prompting") == PROMPTING:
            return True
        if settings.backend.name == BACKEND and not job.options.generates:
            precisions = run.model.dtype, str(settings.arguments.get("mixed_precision_dtype"))
            if any("16" in each or each == "half" for each in precisions):
                return False  # Its labels were not read through a float32 head.
        if not settings.chat or settings.backend.chat_only:
            return True
        with self._discreetly():
            _, framing = self._without_weights() or self._load()
            return self._plan(job, framing).signed()["chat"] == run.signature.chat

    def foresee(self, job: Job) -> ShotsFit | None:
        from textclf_tasks.harness.cuts import cuts_of

        with self._discreetly():
            if not job.shots or not job.shots.count or not (light := self._without_weights()):
                return None
            plan = self._plan(job, light.framing)
            asked = [
                (item, (context, plan.generation if ending is None else ending))
                for item in job.items[:ITEMS_FORESEEN]
                for context, ending in plan.requests(item)
            ]
            return cuts_of(light.lm, plan, asked).shots_fit

    def _plan(self, job: Job, framing: Framing) -> PromptPlan:
        assert job.shots
        generation = self._settings.generation
        return PromptPlan(job.task, job.options, job.shots, job.seed, framing, generation)

    @contextmanager
    def _discreetly(self) -> Iterator[None]:
        from textclf_tasks.harness.evaluation import discreet_logs

        arguments = self._settings.arguments
        try:
            with discreet_logs(arguments):
                yield
        except Exception as error:  # noqa: BLE001  Any backend's error may quote its URL or key.
            raise TextclfError(scrubbed(described(error), arguments)) from None

    def _load(self) -> _Loaded:
        settings = self._settings
        if self._loaded is None and not self._failure:
            try:
                lm = models.load_model(
                    settings.backend.name, settings.arguments, settings.batch_size, settings.device
                )
                self._loaded = self._framed(lm)
            except Exception as error:  # noqa: BLE001  Every cell reports it; none tries again.
                self._failure = f"the model did not load: {described(error)}"
            else:
                dtype = models.loaded_dtype(lm) or self.identity.dtype
                self.identity = replace(self.identity, dtype=dtype)
        if self._loaded is None:
            raise TextclfError(self._failure)
        return self._loaded

    def _without_weights(self) -> _Loaded | None:
        if self._weightless is None and self._settings.backend.in_process:
            from textclf_tasks.harness.weightless import Weightless

            self._weightless = self._framed(
                Weightless(**{**self._settings.arguments, "device": "cpu"})
            )
        return self._weightless

    def _framed(self, lm: Any) -> _Loaded:
        settings = self._settings
        if settings.chat and settings.backend.in_process and not lm.tokenizer.chat_template:
            raise TextclfError(
                f"{self.identity.name} has no chat template; drop apply_chat_template"
            )
        template = lm.apply_chat_template if settings.chat else None
        return _Loaded(lm, framing_for(lm, template, settings.multiturn, settings.system))
