"""The lm-eval task: a thin adapter over a `PromptPlan` and a `Decision`."""

import logging
from collections.abc import Sequence
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
from lm_eval.api.instance import Instance
from lm_eval.api.task import ConfigurableTask

from textclf_tasks.corpora.corpus import Example, normalise
from textclf_tasks.corpora.registry import load_corpus
from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.config import spec_from
from textclf_tasks.harness.metrics import (
    HEADLINE,
    Aggregation,
    Outcome,
    column,
    gold_and_predictions,
    metric_entry,
)
from textclf_tasks.harness.models import CHAT_ONLY
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.prompting.wording import Wording
from textclf_tasks.scoring.decisions import Decision, prior_from_probes
from textclf_tasks.scoring.diagnostics import warnings_for
from textclf_tasks.scoring.metrics import Estimate, metric_names
from textclf_tasks.spec.options import DEFAULT_SEED, PROBED_CALIBRATIONS, Options, near_misses
from textclf_tasks.spec.task import TaskSpec

# Under lm-eval's name, so that its handler and --verbosity apply.
logger = logging.getLogger("lm_eval.textclf.task")


class ClassificationTask(ConfigurableTask):
    def __init__(self, config: dict[str, Any], spec: TaskSpec | None = None) -> None:
        self.spec = spec or spec_from(config)
        metadata = {**config.get("metadata", {}), "version": self.spec.version}
        for key, option in near_misses(metadata).items():
            logger.warning("%s ignores %r; did you mean %r?", self.spec.name, key, option)
        self.options = Options.parse(self.spec, metadata)
        self._generates = self.options.mode == "generate"
        if "chat/completions" in str(metadata.get("base_url")) and not self._generates:
            raise TextclfError(CHAT_ONLY)
        self._seed = DEFAULT_SEED
        self._class_index = {name: index for index, name in enumerate(self.spec.labels.names)}
        self.headline_influence: tuple[np.ndarray, list[str]] | None = None
        super().__init__(
            config={
                "task_alias": config.get("task_alias"),
                "num_fewshot": config.get("num_fewshot"),
                "task": self.spec.name,
                "test_split": self.options.split,
                "output_type": "loglikelihood",
                "metric_list": self._metric_list(),
                "metadata": metadata,
            }
        )
        if self._generates:
            # Set late, or lm-eval would fill in its own stop strings.
            self.OUTPUT_TYPE = self.config.output_type = "generate_until"
            self.config.generation_kwargs = {}

    def _metric_list(self) -> list[dict[str, Any]]:
        names = metric_names(self.spec.labels, self.options.mode)
        entries = {name: metric_entry(name, name) for name in names}
        if "acc" in entries and self.options.calibration != "batch":
            entries["acc"]["aggregation"] = "mean"  # so a logged sample has the usual 0 or 1
        return [*entries.values(), metric_entry(HEADLINE, self.spec.metric)]

    def download(self, *_: Any, **__: Any) -> None:
        corpus = load_corpus(self.spec)
        items = corpus.items(self.options.split)
        self._items = {item.id: item for item in items}
        fields = ("id", "text", "label", "original")
        table = pa.table({field: [getattr(item, field) for item in items] for field in fields})
        docs = datasets.Dataset(table, fingerprint=f"{corpus.digest}-{self.options.split}")
        self.dataset = datasets.DatasetDict({self.options.split: docs})

    def fewshot_docs(self) -> None:
        """None, so that lm-eval builds no sampler of its own."""

    def set_fewshot_seed(self, seed: int | None = None) -> None:
        self._seed = DEFAULT_SEED if seed is None else seed

    def doc_to_text(self, doc: dict[str, Any], *_: Any) -> str:
        return Wording(self.spec, self.options.template, self._generates).query(doc["text"])

    def doc_to_target(self, doc: dict[str, Any], *_: Any) -> int | list[int]:
        if self.spec.labels.multilabel:
            return [self._class_index[name] for name in doc["label"]]
        return self._class_index[doc["label"]]

    def build_all_requests(
        self,
        *,
        limit: int | None = None,
        samples: list[int] | None = None,
        rank: int = 0,
        world_size: int = 1,
        system_instruction: str | None = None,
        apply_chat_template: bool = False,
        fewshot_as_multiturn: bool = False,
        chat_template: Any = None,
        **_: Any,  # The request cache is ignored: its key knows no seed and no option.
    ) -> None:
        framing = Framing(
            chat_template if apply_chat_template else None, fewshot_as_multiturn, system_instruction
        )
        if not self._generates and not isinstance(framing.context("", [], "a"), str):
            raise TextclfError(CHAT_ONLY)
        shots, generation = self.config.num_fewshot or 0, self.config.generation_kwargs
        self._plan = PromptPlan(self.spec, self.options, shots, self._seed, framing, generation)
        items = self._plan.items
        if samples:  # lm-eval reads the items in order, and would log them under the wrong numbers.
            samples[:] = sorted(set(samples))
        self._sign([items[index] for index in samples] if samples else items[:limit])
        if shots and self.config.metadata.get("seed", self._seed) != self._seed:
            logger.warning("Shots follow --seed, now %d, and no seed in the metadata.", self._seed)
        self._priors: dict[str, list[float] | None] = {}
        docs = self.doc_iterator(rank=rank, limit=limit, samples=samples, world_size=world_size)
        self._instances = [each for doc_id, doc in docs for each in self._instances_of(doc_id, doc)]

    def _sign(self, items: Sequence[Example]) -> None:
        if not items:
            raise TextclfError(f"no items of {self.spec.name} are left to score; raise --limit")
        self._description = self._plan.describe(items)
        self._decision = Decision.of(self._description)
        self.config.metadata["signature"] = str(self._description.signature)
        self.config.metadata["textclf"] = self._description.to_json()
        if self._generates:
            self.config.metadata["generation"] = self._plan.generation
        logger.info("Signature: %s", self._description.signature)

    def _instances_of(self, doc_id: int, doc: dict[str, Any]) -> list[Instance]:
        item = self._items[doc["id"]]
        requests = self._plan.requests(item)
        if self.options.calibration in PROBED_CALIBRATIONS:
            # The first item to need a set of probes carries it for the rest.
            key = self._plan.probe_key(item)
            if key not in self._priors:
                self._priors[key] = None
                requests += self._plan.probes(item)
        return [
            Instance(
                request_type=self.OUTPUT_TYPE,
                doc=doc,
                arguments=(context, dict(self._plan.generation) if ending is None else ending),
                idx=index,
                metadata=(self.config.task, doc_id, 1),
            )
            for index, (context, ending) in enumerate(requests)
        ]

    def process_results(self, doc: dict[str, Any], results: list[Any]) -> dict[str, Any]:
        if "bypass" in self._metric_fn_list:  # --predict_only
            return {"bypass": None}
        gold: Any = self.doc_to_target(doc)
        if self.spec.labels.multilabel:
            gold = [int(index in gold) for index in range(len(self.spec.labels))]
        outcome = Outcome(id=doc["id"], gold=gold, pred=None)
        outcome.decision = self._decision
        if self._generates:
            outcome["pred"] = self._plan.method.read(results)
        else:
            outcome.update(self._scored(self._items[doc["id"]], [score for score, _ in results]))
        values: dict[str, Any] = dict.fromkeys(self._metric_fn_list, outcome)
        if "acc" in values and outcome["pred"] is not None:
            values["acc"] = float(outcome["pred"] == gold)
        return values

    def _scored(self, item: Example, responses: list[float]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if self.options.calibration in PROBED_CALIBRATIONS:
            key, classes = self._plan.probe_key(item), len(self.spec.labels)
            responses, probes = responses[:classes], responses[classes:]
            if probes:
                prior = prior_from_probes(np.reshape(probes, (-1, classes)))
                self._priors[key] = self._checked(prior, item)
            fields["prior"] = self._priors[key]
        fields["scores"] = self._checked(self._plan.method.read(responses), item)
        if not self._decision.needs_all_items:
            pred = self._decision.predict(np.array([fields["scores"]]), column([fields], "prior"))
            fields["pred"] = pred[0].tolist()
        return fields

    def _checked(self, scores: Any, item: Example) -> list[float]:
        """As float32, which run records keep, so that deciding again gives the same answer."""
        row = np.asarray(scores, dtype=np.float32)
        if np.isnan(row).any() or np.isinf(row).all():
            raise TextclfError(
                f"the model's scores for item {item.id} of {self.spec.name} are {row.tolist()}; "
                "half precision has probably overflowed, so use dtype=float32"
            )
        return row.tolist()

    def aggregation(self) -> dict[str, Any]:
        return {**super().aggregation(), HEADLINE: Aggregation(self.spec.metric, self._review)}

    def _review(self, outcomes: Sequence[Outcome], estimate: Estimate) -> None:
        texts = [normalise(self._items[outcome["id"]].text) for outcome in outcomes]
        self.headline_influence = (estimate.influence, texts)
        gold, pred = gold_and_predictions(outcomes, self._decision)
        for warning in warnings_for(self._description, gold, pred, column(outcomes, "scores")):
            logger.warning("%s: %s", self.spec.name, warning)
