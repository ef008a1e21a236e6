"""A language model that is asked through files: its requests go out, and its answers come back."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

import numpy as np

from textclf_tasks.backends.hosted.answer_store import AnswerStore, answer_key
from textclf_tasks.corpora.corpus import Item
from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.request_builder import RequestBuilder
from textclf_tasks.lab.runs.identity import Model, folder_name
from textclf_tasks.lab.runs.run import RunDetails
from textclf_tasks.lab.systems.interface import Job, Predictions, System
from textclf_tasks.lab.systems.predictions import predictions_from, with_answer_keys
from textclf_tasks.prompting.chat_api import chat_api_framing, request_body
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.prompting.replies import Reply
from textclf_tasks.scoring.diagnostics import check_answers
from textclf_tasks.spec.credentials import storable
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.seams import IMPORTED
from textclf_tasks.spec.signature import Description

TEXT, MESSAGES, BATCH = FORMS = "text", "messages", "batch"
Lines = dict[str, dict[str, Any]]  # by the request's id


class OfflineModel(System):
    """Writes a job's requests as lines of JSON, and predicts once `replies` has them all."""

    def __init__(
        self,
        form: str,
        model: str,
        multiturn: bool,
        system: str | None,
        generation: Mapping[str, Any],
    ) -> None:
        self.form, self._generation = form, generation
        self.identity = Model(model, IMPORTED)
        self._framing = chat_api_framing(multiturn, system)
        if form == TEXT:
            self._framing = Framing(system=system)
        self.replies: Mapping[str, Reply] = {}

    def describe(self, job: Job) -> Description:
        return self._plan(job).describe(job.items)

    def requests(self, job: Job) -> Lines:
        asked = self._asked(RequestBuilder(self._plan(job)), job)
        return {request: line for _, lines in asked for request, line in lines.items()}

    def predict(self, job: Job) -> Predictions:
        plan = self._plan(job)
        builder, rows = RequestBuilder(plan), {}
        stored: dict[int, Reply] = {}
        for item, lines in self._asked(builder, job):
            replies = [self.replies[request] for request in lines]
            keys = [answer_key(repr(reply)) for reply in replies]
            stored |= dict(zip(keys, replies, strict=True))
            rows[item.id] = with_answer_keys(builder.row(item, replies), keys, plan)
        check_answers(np.array([row["invalid"] for row in rows.values()]))
        with closing(AnswerStore(job.output / folder_name(self.identity))) as store:
            store.update(stored)
        return predictions_from(
            [rows[item.id] for item in job.items],
            details=RunDetails(gen_kwargs=storable(self._generation)),
        )

    def _plan(self, job: Job) -> PromptPlan:
        assert job.shots
        if job.options.mode_info.lists_tokens and self.form != BATCH:
            raise TextclfError(f"top_logprobs needs whole responses; use --prompts {BATCH}")
        if job.options.constrain and self.form == TEXT:
            raise TextclfError(f"constrain needs --prompts {MESSAGES} or {BATCH}")
        return PromptPlan(
            job.task, job.options, job.shots, job.seed, self._framing, self._generation
        )

    def _asked(self, builder: RequestBuilder, job: Job) -> Iterator[tuple[Item, Lines]]:
        """Yields each item's requests. An id is a digest of its request, so no other can pass."""
        assert job.shots
        seed = job.seed if self._plan(job).is_random else None
        for item in job.shots.shuffled(job.items):
            lines = {}
            for number, (context, settings) in enumerate(builder.arguments(item)):
                line = self._line(context, settings)
                request = f"r{digest([item.id, number, seed, line], 24)}"
                lines[request] = {"custom_id" if self.form == BATCH else "id": request, **line}
            yield item, lines

    def _line(self, context: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
        if self.form == TEXT:
            return {"prompt": context, "settings": dict(settings)}
        body = request_body(self.identity.name, context, settings)
        if self.form == BATCH:
            return {"method": "POST", "url": "/v1/chat/completions", "body": body}
        del body["model"]
        return {"messages": body.pop("messages"), "settings": body}
