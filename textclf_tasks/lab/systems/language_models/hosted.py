"""A language model behind a server. Each answer is stored as it arrives, and paid for once."""

from array import array
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from textclf_tasks.backends.hosted.answer_store import AnswerStore, answer_key
from textclf_tasks.backends.hosted.budget import Call, Endpoint
from textclf_tasks.backends.hosted.dispatch import Dispatcher, Unanswered
from textclf_tasks.backends.hosted.responses import objection_to
from textclf_tasks.backends.hosted.settings import ServerSettings
from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.fit import fewest_tokens, find_misfit, was_cut
from textclf_tasks.harness.request_builder import RequestBuilder
from textclf_tasks.lab.runs.identity import key_of_answers
from textclf_tasks.lab.runs.run import Run, RunDetails
from textclf_tasks.lab.systems.interface import Job, Predictions, Quote
from textclf_tasks.lab.systems.language_models.model import LanguageModel, ModelSettings
from textclf_tasks.lab.systems.predictions import with_answer_keys
from textclf_tasks.prompting.generation import LIMITS, token_limit
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.prompting.replies import FINISHED, Reason, Reply
from textclf_tasks.scoring.diagnostics import check_answers
from textclf_tasks.spec.signature import Description


class HostedModel(LanguageModel):
    def __init__(self, settings: ModelSettings) -> None:
        if settings.backend.sends_as_given:
            ServerSettings.of(settings.arguments)
        super().__init__(settings)
        self.prices, self._budget = settings.prices, settings.budget
        if self._budget.max_cost is not None and not self.prices:
            raise TextclfError(
                f"max_cost needs the prices of {self.identity.name}, for a million tokens in and "
                "out: add --prices 0.15,0.60"
            )
        self._endpoint: Endpoint | None = None
        self._answers_key = key_of_answers(self.identity, settings.raw_arguments)
        self._served_key = answer_key(self._answers_key, "served")
        self._halted: dict[object, str] = {}
        self._quoted: set[int] = set()
        self._asked_again: set[int] = set()

    def describe(self, job: Job) -> Description:
        description = super().describe(job)
        mode = job.options.mode_info
        is_capped = self._budget.max_cost is not None and mode.model_writes and not mode.decides
        if is_capped and not token_limit(self._plan(job, self._framing_before_loading).generation):
            raise TextclfError(
                "max_cost needs a limit on each answer's length: add --gen_kwargs "
                "max_tokens=N, or for OpenAI's reasoning models max_completion_tokens=N"
            )
        return description

    def predict(self, job: Job) -> Predictions:
        predictions = super().predict(job)
        with closing(self._store(job)) as store:
            served = (store.get(self._served_key) or Reply()).model
        return replace(predictions, details=predictions.details | RunDetails(served=served))

    def quote(self, job: Job) -> Quote:
        """Returns the size of the requests that have no stored answer, and were not yet quoted."""
        quote = Quote()
        with self._guarded(), closing(self._store(job)) as store:
            lm, framing = self._load()
            plan = self._plan(job, framing)
            builder = RequestBuilder(plan, job.probes_only, lm)
            for item in job.items:
                for key, call in self._calls(lm, plan, builder.arguments(item), store):
                    if key not in self._quoted and not self._usable(key, call, store.get(key)):
                        self._quoted.add(key)
                        quote = quote.plus(Quote(1, call.size.prompt, call.size.max_answer))
        return quote

    def would_ask_again(self, run: Run) -> bool:
        reasons = run.reply_column("invalid")
        if reasons is None:  # A server that ignored `echo` gave every label 0.
            return run.scores is not None and not run.scores.any()
        if (reasons == Reason.REFUSED).all() or (reasons == Reason.TOO_LONG).any():
            return True
        has_gaps = np.isin(reasons, (Reason.REFUSED, Reason.EMPTY)).any()
        return bool(has_gaps and self._budget.retry_refused)

    def _usable(self, key: int, call: Call, stored: Reply | None) -> bool:
        """Whether a stored reply stands, or must be asked for again."""
        if stored is None or objection_to(stored, call.body):
            return False
        if not self._budget.retry_refused or key in self._asked_again:
            return True
        return stored.is_answer and not was_cut(stored, fewest_tokens(call.body))

    def release(self) -> None:
        self._endpoint = None
        super().release()

    def _answer(self, lm: Any, plan: PromptPlan, job: Job) -> list[dict[str, Any]]:
        if error := find_misfit(lm, [plan], job.items):
            raise error
        builder, keys, counts = RequestBuilder(plan, job.probes_only, lm), array("q"), array("q")
        # A server's cache of prefixes is short-lived, and in MR and Subj blocks are interleaved.
        items = sorted(job.items, key=lambda item: plan.shots.blocks.get(item.id, 0))

        def calls() -> Iterator[tuple[int, Call]]:
            for item in items:
                arguments = builder.arguments(item)
                counts.append(len(arguments))
                for key, call in self._calls(lm, plan, arguments, store):
                    if (stored := store.get(key)) and not self._usable(key, call, stored):
                        store.forget(key)
                    if self._budget.retry_refused:
                        self._asked_again.add(key)
                    keys.append(key)
                    yield key, call
                self._budget.on_progress(1)

        # Jobs that may share a request wait for one another, so that it is bought once.
        seed = plan.seed if plan.is_random else plan.shots.signed_seed
        work = [self.identity.key, plan.corpus.digest, plan.options.mode, plan.shots.count, seed]
        with closing(self._store(job)) as store, store.locked(work):
            self._send_missing(lm, plan, calls(), store, job.is_part)
            rows, remaining = {}, iter(keys)
            for item, count in zip(items, counts, strict=True):
                item_keys = list(islice(remaining, count))
                row = builder.row(item, [store.get(key) for key in item_keys])  # type: ignore[misc]
                rows[item.id] = with_answer_keys(row, item_keys, plan)
        if plan.options.mode_info.model_writes and not (job.probes_only or job.is_part):
            check_answers(np.array([row["invalid"] for row in rows.values()]))
        return [rows[item.id] for item in job.items]

    def _send_missing(
        self, lm: Any, plan: PromptPlan, calls: Iterator[Any], store: AnswerStore, is_part: bool
    ) -> None:
        kind = plan.options.mode, plan.options.constrain
        if kind in self._halted:
            if any(not store.get(key) for key, _ in calls):
                raise TextclfError(self._halted[kind])
            return
        try:
            Dispatcher(
                self._connected(lm),
                store,
                self._budget,
                self.prices,
                keeps_refusals=plan.options.mode_info.model_writes,  # A score cannot be invalid.
                is_known_to_work=is_part,
                served_key=self._served_key,
            ).run(calls)
        except Unanswered as error:
            if error.affects_all_tasks:
                self._halted[kind] = str(error)
            raise

    def _connected(self, lm: Any) -> Endpoint:
        from textclf_tasks.backends.hosted.endpoints import endpoint_of, restrict_key

        if self._endpoint is None:
            arguments = self._settings.arguments
            self._endpoint = endpoint_of(lm, arguments, restrict_key(lm, arguments))
        return self._endpoint

    def _calls(
        self, lm: Any, plan: PromptPlan, arguments: Any, store: AnswerStore
    ) -> Iterator[tuple[int, Call]]:
        seed = plan.seed if plan.is_random else None
        for context, ending in arguments:
            call = self._connected(lm).call(context, ending, seed)
            key = answer_key(self._answers_key, call.body, seed)
            if call.size.max_answer and not store.get(key):
                # An answer that came with no limit, and ended within this one, is the same answer.
                unlimited = {name: each for name, each in call.body.items() if name not in LIMITS}
                earlier = store.get(other := answer_key(self._answers_key, unlimited, seed))
                if earlier and earlier.finish == FINISHED:
                    key = other if 0 < (earlier.tokens_out or 0) < call.size.max_answer else key
            yield key, call
