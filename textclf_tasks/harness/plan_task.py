"""An lm-eval task that asks a model what a `PromptPlan` asks. It needs no labels."""

from collections.abc import Sequence
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
from lm_eval.api.instance import Instance
from lm_eval.api.task import ConfigurableTask

from textclf_tasks.corpora.corpus import Example, Item
from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.cuts import Cuts, cuts_of
from textclf_tasks.harness.models import CHAT_ONLY
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.scoring.calibrations import prior_from_probes


class PlanTask(ConfigurableTask):
    DOC_FIELDS: tuple[str, ...] = ("id", "text")

    def __init__(
        self,
        plan: PromptPlan,
        items: Sequence[Example | Item],
        probes_only: bool = False,
        **config: Any,
    ) -> None:
        self.plan, self._probes_only = plan, probes_only
        self._items = {item.id: item for item in items}
        self.rows: list[dict[str, Any]] = []  # `pred`, or `scores` and `prior`, of each item
        own = {"task": plan.task.name, "test_split": plan.options.split, "metric_list": []}
        super().__init__(config=own | {"output_type": "loglikelihood"} | config)
        if plan.options.generates:
            # Set late, or lm-eval would fill in its own stop strings.
            self.OUTPUT_TYPE = self.config.output_type = "generate_until"
            self.config.generation_kwargs = {}

    def download(self, *_: Any, **__: Any) -> None:
        items, split = self._items.values(), self.plan.options.split
        table = pa.table({key: [getattr(item, key) for item in items] for key in self.DOC_FIELDS})
        docs = datasets.Dataset(table, fingerprint=f"{self.plan.corpus.digest}-{split}")
        self.dataset = datasets.DatasetDict({split: docs})

    def fewshot_docs(self) -> None:
        """None, so that lm-eval builds no sampler of its own."""

    def doc_to_text(self, doc: dict[str, Any], *_: Any) -> str:
        return self.plan.method.wording.query(doc["text"])

    def doc_to_target(self, doc: dict[str, Any], *_: Any) -> Any:
        return ""

    def build_all_requests(
        self,
        *,
        limit: int | None = None,
        samples: list[int] | None = None,
        rank: int = 0,
        world_size: int = 1,
        **_: Any,  # The request cache is ignored: its key knows no seed and no option.
    ) -> None:
        plan = self.plan
        if not plan.options.generates and plan.framing.chat and not plan.framing.chat.gives_text:
            raise TextclfError(CHAT_ONLY)
        self._probe_keys: dict[str, str] = {}
        self._priors: dict[str, list[float] | None] = {}
        docs = self.doc_iterator(rank=rank, limit=limit, samples=samples, world_size=world_size)
        self._instances = [each for doc_id, doc in docs for each in self._instances_of(doc_id, doc)]

    def _instances_of(self, doc_id: int, doc: dict[str, Any]) -> list[Instance]:
        item = self._items[doc["id"]]
        requests = [] if self._probes_only else self.plan.requests(item)
        if self.plan.calibration.is_probed:
            # The first item to need a set of probes carries it for the rest.
            key = self._probe_keys[item.id] = self.plan.probe_key(item)
            if key not in self._priors:
                self._priors[key] = None
                requests += self.plan.probes(item)
        return [
            Instance(
                request_type=self.OUTPUT_TYPE,
                doc=doc,
                arguments=(context, dict(self.plan.generation) if ending is None else ending),
                idx=index,
                metadata=(self.config.task, doc_id, 1),
            )
            for index, (context, ending) in enumerate(requests)
        ]

    def process_results(self, doc: dict[str, Any], results: list[Any]) -> dict[str, Any]:
        self.rows.append(self.row(doc["id"], results))
        return {}

    def row(self, item: str, results: list[Any]) -> dict[str, Any]:
        plan = self.plan
        if plan.options.generates:
            return {"pred": plan.method.read(results)}
        responses, row = [score for score, _ in results], {}
        if plan.calibration.is_probed:
            key, classes = self._probe_keys[item], len(plan.task.labels)
            own = 0 if self._probes_only else classes
            responses, probes = responses[:own], np.reshape(responses[own:], (-1, classes))
            if len(probes):
                self._checked(probes, item)
                self._priors[key] = self._checked(prior_from_probes(plan.calibration, probes), item)
            row["prior"] = self._priors[key]
        if not self._probes_only:
            row["scores"] = self._checked(plan.method.read(responses), item)
        return row

    def cuts(self, lm: Any) -> Cuts:
        """Call it once `lm` has answered."""
        counted = getattr(lm, "cut_by_task", {}).get(self.plan.task.name)
        if counted == 0 and not self.plan.options.generates and lm.cache_hook.dbdict is None:
            return Cuts(0.0)  # Our backend has just tokenised them all.
        asked = [(self._items[each.doc["id"]], each.args) for each in self.instances]
        return cuts_of(lm, self.plan, asked)

    def _checked(self, scores: Any, item: str) -> list[float]:
        """As float32, which run records keep, so that deciding again gives the same answer."""
        row = np.asarray(scores, dtype=np.float32)
        if np.isnan(row).any() or np.isinf(row).all():
            raise TextclfError(
                f"the model's scores for item {item} of {self.plan.task.name} are {row.tolist()}; "
                "half precision has probably overflowed, so use dtype=float32"
            )
        return row.tolist()
