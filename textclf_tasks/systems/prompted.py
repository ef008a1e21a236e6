"""A language model behind any lm-eval backend, as a `System`."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from textclf_tasks.errors import LimitReached, TextclfError, described
from textclf_tasks.harness import models
from textclf_tasks.harness.backends import Backend
from textclf_tasks.harness.cuts import Cuts, cuts_of
from textclf_tasks.harness.discovery import BACKEND
from textclf_tasks.harness.hosted.budget import Budget
from textclf_tasks.harness.loaded import check_is_a_language_model, framing_for, signed_by
from textclf_tasks.harness.logs import discreet_logs
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.runs.answers import ANSWER, AnswerStore, key_of, reply_columns
from textclf_tasks.runs.identity import Model, Weights, identify
from textclf_tasks.runs.paths import folder_name
from textclf_tasks.runs.run import Run
from textclf_tasks.runs.stage import Stage, stage_in
from textclf_tasks.spec.checkpoints import Checkpoint, checkpoints_in
from textclf_tasks.spec.credentials import scrubbed, storable
from textclf_tasks.spec.fit import ShotsFit
from textclf_tasks.spec.plugins import Piece
from textclf_tasks.spec.prices import Prices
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
    output: Path
    prices: Prices | None
    budget: Budget
    stage: Stage | None = None


class Answered(NamedTuple):
    rows: list[dict[str, Any]]
    cuts: Cuts
    warnings: Sequence[str] = ()


class _Loaded(NamedTuple):
    lm: Any
    framing: Framing


class Prompted(System):
    """It loads when a job first needs it, and at most once."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings, backend = settings, settings.backend
        self.needs = Needs()
        self.pieces: Sequence[Piece] = ()
        self.checkpoints: Sequence[Checkpoint] = ()
        self.identity = self._identify()
        self.stage = settings.stage or stage_in(settings.arguments)
        self._awaited = Framing(
            None,
            settings.multiturn,
            settings.system,
            settings.chat,
            sends_as_given=backend.sends_as_given,
        )
        self._loaded: _Loaded | None = None
        self._weightless: _Loaded | None = None
        self._failure = ""

    def _identify(self) -> Model:
        settings, backend = self._settings, self._settings.backend
        if backend.in_process and "pretrained" not in settings.arguments:
            raise TextclfError(f"--model {backend.name} needs --model_args pretrained=NAME")
        found = checkpoints_in(settings.arguments)
        if "pretrained" in found:
            check_is_a_language_model(found["pretrained"].name, found["pretrained"].config())
        self.checkpoints = list(found.values())
        weights = {key: Weights(each.name, each.revision) for key, each in found.items()}
        dtype = str(settings.arguments.get("dtype", ""))
        return identify(backend.name, settings.spelt, weights, dtype)

    def keep_answers_in(self, output: Path) -> None:
        self._settings = replace(self._settings, output=output)

    def signed(self, job: Job) -> dict[str, Any]:
        self._settings.backend.check(job.options)
        if self._settings.arguments.get("enable_thinking") and not job.options.generates:
            raise TextclfError(
                "a label is scored with no reasoning before it; drop enable_thinking=True, or "
                "have the model write its answers with --mode generate"
            )
        lm, framing = self._loaded or (None, self._awaited)
        return self._plan(job, framing).signed() | signed_by(lm, job.options)

    def predict(self, job: Job) -> Predictions:
        with self._discreetly():
            lm, framing = self._load()
            rows, cuts, warnings = self._answer(lm, self._plan(job, framing), job)
        replies = job.options.answers.replies
        details: dict[str, Any] = {"prompting": PROMPTING}
        if count := models.parameters_of(lm):
            details["parameters"] = count
        if cuts.shots_fit:
            details["shots_fit"] = cuts.shots_fit._asdict()
        if replies and self._settings.generation:
            details["gen_kwargs"] = storable(self._settings.generation)
        scores, pred, prior = (
            np.array([row[key] for row in rows]) if key in rows[0] else None
            for key in ("scores", "pred", "prior")
        )
        warnings = [*warnings, *framing.warnings(replies)]
        return Predictions(
            scores,
            pred,
            reply_columns(rows),
            prior,
            cuts.share,
            details,
            [f"{self.identity.name}: {each}" for each in warnings],
        )

    def _answer(self, lm: Any, plan: PromptPlan, job: Job) -> Answered:
        from textclf_tasks.harness.evaluation import run_plan

        done = run_plan(lm, plan, job.items, job.probes_only)
        if not done.replies:
            return Answered(done.rows, done.cuts)
        # By what they say, and only to be listed: asking a local model again costs no money.
        keys = [[key_of(reply.text, reply.finish) for reply in each] for each in done.replies]
        with closing(self._store()) as store:
            store.update(dict(zip(chain(*keys), chain(*done.replies), strict=True)))
        rows = [with_keys(row, own, plan) for row, own in zip(done.rows, keys, strict=True)]
        return Answered(rows, done.cuts)

    def _store(self) -> AnswerStore:
        return AnswerStore(self._settings.output / folder_name(self.identity))

    def release(self) -> None:
        had_weights = self._loaded is not None and not self._settings.backend.remote
        self._loaded = self._weightless = None
        if had_weights:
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
        with self._discreetly():
            if not job.shots or not job.shots.count or not (light := self._without_weights()):
                return None
            plan = self._plan(job, light.framing)
            asked = [
                (item, plan.arguments(request))
                for item in job.items[:ITEMS_FORESEEN]
                for request in plan.requests(item)
            ]
            return cuts_of(light.lm, plan, asked).shots_fit

    def _plan(self, job: Job, framing: Framing) -> PromptPlan:
        assert job.shots
        generation = self._settings.generation
        return PromptPlan(job.task, job.options, job.shots, job.seed, framing, generation)

    @contextmanager
    def _discreetly(self) -> Iterator[None]:
        arguments = self._settings.arguments
        try:
            with discreet_logs(arguments):
                yield
        except LimitReached:
            raise
        except Exception as error:  # noqa: BLE001  Any backend's error may quote its URL or key.
            raise TextclfError(scrubbed(described(error), arguments)) from None

    def _load(self) -> _Loaded:
        if self._loaded is None and not self._failure:
            try:
                lm = self._open()
                self._loaded = self._framed(lm)
            except Exception as error:  # noqa: BLE001  Every cell reports it; none tries again.
                self._failure = f"the model did not load: {described(error)}"
            else:
                dtype = models.loaded_dtype(lm) or self.identity.dtype
                self.identity = replace(self.identity, dtype=dtype)
        if self._loaded is None:
            raise TextclfError(self._failure)
        return self._loaded

    def _open(self) -> Any:
        own = self._settings
        return models.load_model(own.backend.name, own.arguments, own.batch_size, own.device)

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


def with_keys(row: dict[str, Any], keys: Sequence[int], plan: PromptPlan) -> dict[str, Any]:
    """The row, with the way to the item's stored answers. Probes come after those."""
    if "invalid" not in row:
        return row
    return row | {ANSWER: keys if plan.task.labels.multilabel else keys[0]}
