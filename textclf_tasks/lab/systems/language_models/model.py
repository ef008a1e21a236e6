"""A language model behind any lm-eval backend, as a `System`."""

import gc
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

from textclf_tasks.backends.hosted.answer_store import AnswerStore, answer_key
from textclf_tasks.backends.hosted.budget import Budget, Prices
from textclf_tasks.corpora.corpus import Item
from textclf_tasks.errors import LimitReached, ShotsDoNotFit, TextclfError, described
from textclf_tasks.harness import fit
from textclf_tasks.harness.models import (
    Backend,
    backend_of,
    framing_for,
    model_fields,
)
from textclf_tasks.harness.patches import scrubbed_logs
from textclf_tasks.harness.scorer import check_ties
from textclf_tasks.lab.runs.identity import Model, Weights, folder_name, identify
from textclf_tasks.lab.runs.run import RunDetails
from textclf_tasks.lab.systems.interface import Job, Predictions, System
from textclf_tasks.lab.systems.language_models import loading
from textclf_tasks.lab.systems.meter import Meter
from textclf_tasks.lab.systems.predictions import predictions_from, with_answer_keys
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.spec.checkpoints import check_is_a_language_model, checkpoints_in
from textclf_tasks.spec.credentials import scrubbed, storable
from textclf_tasks.spec.signature import Description

_TORCH_NAMES = {"half": "float16", "float": "float32", "double": "float64"}


@dataclass(frozen=True)
class ModelSettings:
    """What a study or a record says of one language model."""

    backend: Backend
    arguments: Mapping[str, Any]
    raw_arguments: Mapping[str, Any]  # the arguments with their numbers as typed
    batch_size: str
    device: str
    generation: Mapping[str, Any]
    chat: bool
    multiturn: bool
    system: str | None
    prices: Prices | None
    budget: Budget


class _Loaded(NamedTuple):
    lm: Any
    framing: Framing


class LanguageModel(System):
    """A model behind one of lm-eval's backends. It loads once, when a job first needs it."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self.identity = self._identify()
        self._framing_before_loading = Framing(
            multiturn=settings.multiturn,
            system=settings.system,
            awaits_template=settings.chat,
            sends_as_given=settings.backend.sends_as_given,
            takes_seeds=settings.backend.takes_seeds,
        )
        self._loaded: _Loaded | None = None
        self._tokenizer_only: _Loaded | None = None
        self._failure = ""
        self._misfits: dict[object, TextclfError | None] = {}  # by all of a job but its seed

    def _identify(self) -> Model:
        settings, backend = self._settings, self._settings.backend
        if backend.in_process and "pretrained" not in settings.arguments:
            raise TextclfError(f"--model {backend.name} needs --model_args pretrained=NAME")
        found = checkpoints_in(settings.arguments)
        config = found["pretrained"].config() if "pretrained" in found else {}
        check_is_a_language_model(str(settings.arguments.get("pretrained")), config)
        self.checkpoints = list(found.values())
        weights = {key: Weights(each.name, each.revision) for key, each in found.items()}
        dtype = str(settings.arguments.get("dtype", ""))
        if backend.in_process:
            is_left_open = dtype in ("", "auto") and "pretrained" in found
            self.loads_as = (
                found["pretrained"].dtype() if is_left_open else _TORCH_NAMES.get(dtype, "")
            )
        return identify(backend.name, settings.raw_arguments, weights, dtype)

    def describe(self, job: Job) -> Description:
        self._settings.backend.check(job.options)
        if self._settings.arguments.get("enable_thinking") and not job.options.generates:
            raise TextclfError(
                "a label is scored with no reasoning before it; drop enable_thinking=True, or "
                "have the model write its answers with --mode generate"
            )
        lm, framing = self._loaded or (None, self._framing_before_loading)
        plan = self._plan(job, framing)
        return plan.describe(job.items, **model_fields(lm, plan))

    def predict(self, job: Job) -> Predictions:
        with self._guarded():
            lm, framing = self._load()
            plan, meter = self._plan(job, framing), Meter()
            if backend_of(lm).in_process:
                meter.ready(lm.model.num_parameters(), lm.device)  # Tied weights count once.
            rows = self._answer(lm, plan, job)
        self.check_weights()
        details = meter.details(len(rows))
        if job.options.mode_info.model_writes:
            details |= RunDetails(gen_kwargs=storable(self._settings.generation))
        predictions = predictions_from(rows, details=details)
        if not job.is_part:
            check_ties(lm, plan, predictions.scores)
        return predictions

    @abstractmethod
    def _answer(self, lm: Any, plan: PromptPlan, job: Job) -> list[dict[str, Any]]:
        """Returns a row for each of the job's items."""

    def _store(self, job: Job) -> AnswerStore:
        return AnswerStore(job.output / folder_name(self.identity))

    def release(self) -> None:
        had_weights = self._loaded is not None and not self._settings.backend.remote
        self._loaded = self._tokenizer_only = None
        if had_weights:
            gc.collect()  # frees the weights before the next model's load

    def check_fit(self, jobs: Sequence[Job], may_load: bool) -> None:
        """Without `may_load` it checks only if it can do so with no weights."""
        job = jobs[0]
        assert job.shots
        key = job.task.name, job.options, job.shots.count, len(job.items), len(jobs), may_load
        if key not in self._misfits and not job.shots.sampler.needs_model:
            with self._guarded():
                is_light = may_load or self._settings.backend.remote
                if not (loaded := self._load() if is_light else self._load_tokenizer()):
                    return
                plans = [self._plan(each, loaded.framing) for each in jobs]
                self._misfits[key] = fit.find_misfit(loaded.lm, plans, job.items)
        if error := self._misfits.get(key):
            raise error

    def overlong_items(self, job: Job) -> list[Item]:
        with self._guarded():
            lm, framing = self._load()
            plan = self._plan(job, framing)
            if plan.shots.needs_model:  # It chooses the shots, as it will for the predictions.
                from textclf_tasks.lab.systems.language_models.evaluation import SweepTask

                SweepTask(plan, lm, job.items, probes_only=False).bind_model(plan, lm, job.items)
            return list(fit.overlong_items(lm, plan, job.items))

    def _plan(self, job: Job, framing: Framing) -> PromptPlan:
        assert job.shots
        generation = self._settings.generation
        return PromptPlan(job.task, job.options, job.shots, job.seed, framing, generation)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Removes credentials from the logs and errors of the block."""
        arguments = self._settings.arguments
        try:
            with scrubbed_logs(arguments):
                yield
        except (LimitReached, ShotsDoNotFit):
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
                dtype = str(getattr(getattr(lm, "model", None), "dtype", "")).removeprefix("torch.")
                self.identity = replace(self.identity, dtype=dtype or self.identity.dtype)
        if self._loaded is None:
            raise TextclfError(self._failure)
        return self._loaded

    def _open(self) -> Any:
        settings = self._settings
        return loading.load_model(
            settings.backend.name, settings.arguments, settings.batch_size, settings.device
        )

    def _load_tokenizer(self) -> _Loaded | None:
        if self._tokenizer_only is None and self._settings.backend.in_process:
            from textclf_tasks.backends.local.model import TokenizerOnlyLM

            lm = TokenizerOnlyLM(**{**self._settings.arguments, "device": "cpu"})
            self._tokenizer_only = self._framed(lm)
        return self._tokenizer_only

    def _framed(self, lm: Any) -> _Loaded:
        settings = self._settings
        if settings.chat and settings.backend.in_process and not lm.tokenizer.chat_template:
            raise TextclfError(
                f"{self.identity.name} has no chat template; drop apply_chat_template"
            )
        template = lm.apply_chat_template if settings.chat else None
        return _Loaded(lm, framing_for(lm, template, settings.multiturn, settings.system))


class LocalModel(LanguageModel):
    """A model that costs nothing to ask, which lm-eval's own `evaluate` runs."""

    def _answer(self, lm: Any, plan: PromptPlan, job: Job) -> list[dict[str, Any]]:
        from textclf_tasks.lab.systems.language_models.evaluation import SweepTask

        task = SweepTask(plan, lm, job.items, job.probes_only)
        task.run()
        if not task.replies:
            return task.rows
        # Answers are keyed by their text, and not reused: asking a local model costs no money.
        keys = [[answer_key(reply.text, reply.finish) for reply in each] for each in task.replies]
        with closing(self._store(job)) as store:
            store.update(dict(zip(chain(*keys), chain(*task.replies), strict=True)))
        return [
            with_answer_keys(row, item_keys, plan)
            for row, item_keys in zip(task.rows, keys, strict=True)
        ]
