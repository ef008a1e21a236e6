"""An lm-eval task that asks a model what a `PromptPlan` asks. It needs no labels."""

from collections.abc import Iterable, Sequence
from typing import Any

import datasets
import pyarrow as pa
from lm_eval.api.instance import Instance
from lm_eval.api.task import ConfigurableTask

from textclf_tasks.corpora.corpus import Example, Item
from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.fit import are_too_long, misfit
from textclf_tasks.harness.models import CHAT_ONLY, backend_of, reply_of
from textclf_tasks.harness.request_builder import RequestBuilder
from textclf_tasks.harness.scorer import prepare_model
from textclf_tasks.lm_eval_workarounds import TaskArguments, without_progress_bar
from textclf_tasks.prompting.methods import Request
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.prompting.replies import Reply
from textclf_tasks.prompting.wording import Wording
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.task import TaskSpec


class PlanTask(ConfigurableTask):
    """The base of the task that `lm_eval` runs, and of the one that a sweep runs."""

    DOC_FIELDS: tuple[str, ...] = ("id", "text")

    def __init__(
        self,
        spec: TaskSpec,
        options: Options,
        data_digest: str,
        items: Sequence[Example | Item],
        **config: Any,
    ) -> None:
        self.spec, self.options, self._data_digest = spec, options, data_digest
        self._items = {item.id: item for item in items}
        required = {"task": spec.name, "test_split": options.split, "metric_list": []}
        super().__init__(config=required | {"output_type": "loglikelihood"} | config)
        if options.mode_info.model_writes:
            # Set late, or lm-eval would fill in its own stop strings.
            self.OUTPUT_TYPE = self.config.output_type = "generate_until"
            self.config.generation_kwargs = {}

    def download(self, *_: Any, **__: Any) -> None:
        items, split = self._items.values(), self.options.split
        table = pa.table({key: [getattr(item, key) for item in items] for key in self.DOC_FIELDS})
        docs = datasets.Dataset(table, fingerprint=f"{self._data_digest}-{split}")
        self.dataset = datasets.DatasetDict({split: docs})

    def fewshot_docs(self) -> None:
        """Returns nothing, so that lm-eval builds no sampler of its own."""

    def doc_to_text(self, doc: dict[str, Any], *_: Any) -> str:
        return Wording(self.spec, self.options.turns(self.spec)[0]).query(doc["text"])

    def doc_to_target(self, doc: dict[str, Any], *_: Any) -> Any:
        return ""

    def build_instances(
        self,
        plan: PromptPlan,
        lm: Any,
        items: Sequence[Example | Item],
        docs: Iterable[tuple[int, dict[str, Any]]],
        probes_only: bool = False,
    ) -> None:
        """Builds the requests of `docs`, which are this process's share of the run's `items`."""
        chat = plan.framing.chat
        if not plan.options.mode_info.model_writes and chat and not chat.gives_text:
            raise TextclfError(CHAT_ONLY)
        self.bind_model(plan, lm, items)
        self._builder = RequestBuilder(plan, probes_only, lm)
        self._instances = [
            Instance(self.OUTPUT_TYPE, doc, arguments, index, (self.config.task, doc_id, 1))
            for doc_id, doc in docs
            for index, arguments in enumerate(
                self._marked(self._builder.arguments(self._items[doc["id"]]))
            )
        ]
        self._check_fit(self._instances)
        # A server's cache of prefixes is short-lived, and in MR and Subj blocks are interleaved.
        self._instances.sort(key=lambda each: plan.shots.blocks.get(each.doc["id"], 0))

    def bind_model(self, plan: PromptPlan, lm: Any, items: Sequence[Example | Item]) -> None:
        """Prepares the model for our requests, and has it choose the shots if it is to."""
        self.plan, self._lm, self._asked = plan, lm, items
        self._cache_key = "" if lm is None else prepare_model(lm, plan.options)
        if plan.shots.needs_model:
            if lm is None:
                raise TextclfError(f"{plan.options.chosen_by_model} runs only under `evaluate`")
            plan.bind_model(self._loglikelihood)
            for item in items:  # all of them, because processes must make the same calls
                plan.shots.for_item(item)

    def _marked(self, requests: Iterable[tuple[Any, Any]]) -> Sequence[tuple[Any, Any]]:
        """Marks requests as ours, if the model has other code for those."""
        if self._cache_key or backend_of(self._lm).remote:
            return TaskArguments.of(requests, self._cache_key)
        return [(context, ending) for context, ending in requests]

    def _check_fit(self, instances: list[Instance]) -> None:
        if any(are_too_long(self._lm, self.plan, [each.args for each in instances])):
            raise misfit(self._lm, [self.plan], self._asked)

    def _loglikelihood(self, requests: list[Request]) -> list[float]:
        task = self.config.task, 0, 1
        asked = [Instance("loglikelihood", {}, each, 0, task) for each in self._marked(requests)]
        self._check_fit(asked)
        return [score for score, _ in without_progress_bar(self._lm.loglikelihood, asked)]

    def replies_in(self, results: list[Any]) -> list[Reply]:
        """Returns what lm-eval's backend gave for an item's requests, in our one form."""
        if self.options.mode_info.model_writes:
            return [reply_of(self._lm, text, self.plan.generation) for text in results]
        return [Reply(score=score) for score, _ in results]

    def row(self, doc: dict[str, Any], replies: Sequence[Reply]) -> dict[str, Any]:
        return self._builder.row(self._items[doc["id"]], replies)
