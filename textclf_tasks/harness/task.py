"""The task that a YAML file names: a `PlanTask` with gold labels, metrics and a signature."""

import logging
import sys
from collections.abc import Mapping, Sequence
from functools import wraps
from typing import Any

import lm_eval.evaluator
import numpy as np

from textclf_tasks.corpora.corpus import Example, normalise
from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.arguments import spelt
from textclf_tasks.harness.backends import backend_of
from textclf_tasks.harness.config import spec_from
from textclf_tasks.harness.hosted.under_lm_eval import guard
from textclf_tasks.harness.loaded import check_is_a_language_model, framing_for, is_hflm, signed_by
from textclf_tasks.harness.metrics import (
    HEADLINE,
    Aggregation,
    Outcome,
    column,
    decide,
    gold_and_predictions,
    metric_entry,
)
from textclf_tasks.harness.plan_task import PlanTask
from textclf_tasks.prompting.plan import PromptPlan, describe_run
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.scoring.decisions import Decision
from textclf_tasks.scoring.diagnostics import warnings_for
from textclf_tasks.scoring.metrics import Estimate, metric_names
from textclf_tasks.spec.checkpoints import checkpoints_in
from textclf_tasks.spec.credentials import scrubbed, without_credentials
from textclf_tasks.spec.options import DEFAULT_SEED, OPTIONS, PLUGIN_KEY, Options, near_misses
from textclf_tasks.spec.plugins import load_plugins

# Under lm-eval's name, so that its handler and --verbosity apply.
logger = logging.getLogger("lm_eval.textclf.task")


class ClassificationTask(PlanTask):
    DOC_FIELDS = ("id", "text", "label", "original")

    def __init__(self, config: dict[str, Any]) -> None:
        self.spec = spec_from(config)
        metadata = {**config.get("metadata", {}), "version": self.spec.version}
        for key, option in near_misses(metadata).items():
            logger.warning("%s ignores %r; did you mean %r?", self.spec.name, key, option)
        load_plugins(metadata.get(PLUGIN_KEY))
        self.options = Options.parse(self.spec, metadata)
        self._seed = DEFAULT_SEED
        self._class_index = {name: index for index, name in enumerate(self.spec.labels.names)}
        self.headline_influence: tuple[np.ndarray, list[str]] | None = None
        # lm-eval gives the shots, the seed and the chat template later, and then it is made anew.
        plan = PromptPlan(self.spec, self.options)
        super().__init__(
            plan,
            plan.items,
            task_alias=config.get("task_alias"),
            num_fewshot=config.get("num_fewshot"),
            metric_list=self._metric_list(plan),
            metadata=_stored(metadata) | {"textclf_model": _as_loaded(metadata)},
        )

    def _metric_list(self, plan: PromptPlan) -> list[dict[str, Any]]:
        names = metric_names(self.spec.labels, self.options.mode)
        entries = {name: metric_entry(name, name) for name in names}
        if "acc" in entries and plan.calibration.per_item:
            entries["acc"]["aggregation"] = "mean"  # so a logged sample has the usual 0 or 1
        return [*entries.values(), metric_entry(HEADLINE, self.spec.metric)]

    def meet(self, lm: Any) -> None:
        super().meet(lm)
        backend = backend_of(type(self._lm))
        backend.check(self.options)
        if backend.remote:
            guard(self._lm)
        if is_hflm(self._lm):
            config = self._lm.config
            check_is_a_language_model(config.name_or_path or "the model", config.to_dict())

    def dump_config(self) -> dict[str, Any]:
        """Loggers take a `loglikelihood` item's first request for its gold label.

        They take a `multiple_choice` item's best request for its prediction, so where that may be
        another class, they get a type of which they assume nothing.
        """
        config, options = super().dump_config(), self.options
        if not options.answers.replies:
            has_a_word_a_class = len(self.plan.method.wording.scored) == len(self.spec.labels)
            is_rescored = any(map(options.departs_in, ("scoring", "calibration", "decoding")))
            is_plain = has_a_word_a_class and not (is_rescored or self.spec.labels.multilabel)
            config["output_type"] = "multiple_choice" if is_plain else "classification"
        return config

    def set_fewshot_seed(self, seed: int | None = None) -> None:
        self._seed = DEFAULT_SEED if seed is None else seed

    def doc_to_target(self, doc: dict[str, Any], *_: Any) -> int | list[int]:
        if self.spec.labels.multilabel:
            return [self._class_index[name] for name in doc["label"]]
        return self._class_index[doc["label"]]

    def build_all_requests(
        self,
        *,
        limit: int | None = None,
        samples: list[int] | None = None,
        system_instruction: str | None = None,
        apply_chat_template: bool = False,
        fewshot_as_multiturn: bool = False,
        chat_template: Any = None,
        **others: Any,
    ) -> None:
        template = chat_template if apply_chat_template else None
        if not template and backend_of(type(self._lm)).sends_as_given:  # It takes only chats.
            template, fewshot_as_multiturn = self._lm.apply_chat_template, True
        framing = framing_for(self._lm, template, fewshot_as_multiturn, system_instruction)
        for warning in framing.warnings(self.options.answers.replies):
            logger.warning("%s: %s", self.spec.name, warning)
        count, generation = self.config.num_fewshot or 0, self.config.generation_kwargs
        shots = Shots(self.spec, self.plan.corpus, self.options, count, self._seed)
        self.plan = PromptPlan(self.spec, self.options, shots, self._seed, framing, generation)
        items = self.plan.items
        if samples:  # lm-eval reads the items in order, and would log them under the wrong numbers.
            samples[:] = sorted(set(samples))
        self._sign([items[index] for index in samples] if samples else items[:limit])
        if count and self.config.metadata.get("seed", self._seed) != self._seed:
            logger.warning("Shots follow --seed, now %d, and no seed in the metadata.", self._seed)
        super().build_all_requests(limit=limit, samples=samples, **others)

    def _sign(self, items: Sequence[Example]) -> None:
        if not items:
            raise TextclfError(f"no items of {self.spec.name} are left to score; raise --limit")
        signed = self.plan.signed() | signed_by(self._lm, self.options)
        self._description = describe_run(self.spec, self.plan.corpus, self.options, items, signed)
        self._decision = Decision.of(self._description)
        self.config.metadata["signature"] = str(self._description.signature)
        self.config.metadata["textclf"] = self._description.to_json()
        if self.options.answers.replies:
            self.config.metadata["generation"] = self.plan.generation
        logger.info("Signature: %s", self._description.signature)

    def process_results(self, doc: dict[str, Any], results: list[Any]) -> dict[str, Any]:
        if "bypass" in self._metric_fn_list:  # --predict_only
            return {"bypass": None}
        gold: Any = self.doc_to_target(doc)
        if self.spec.labels.multilabel:
            gold = [int(index in gold) for index in range(len(self.spec.labels))]
        outcome = Outcome(
            {"id": doc["id"], "gold": gold, "pred": None} | self.row(doc["id"], results)
        )
        outcome.decision = self._decision
        if outcome["pred"] is None and not self._decision.needs_all_items:
            decide([outcome], self._decision)
        values: dict[str, Any] = dict.fromkeys(self._metric_fn_list, outcome)
        if "acc" in values and outcome["pred"] is not None:
            values["acc"] = float(outcome["pred"] == gold)
        return values

    def aggregation(self) -> dict[str, Any]:
        return {**super().aggregation(), HEADLINE: Aggregation(self.spec.metric, self._review)}

    def _review(self, outcomes: Sequence[Outcome], estimate: Estimate) -> None:
        texts = [normalise(self._items[outcome["id"]].text) for outcome in outcomes]
        self.headline_influence = (estimate.influence, texts)
        gold, pred = gold_and_predictions(outcomes, self._decision)
        scores = column(outcomes, "scores")
        if scores is not None and not self._decision.needs_all_items:
            self._decision.adjusted(scores, column(outcomes, "prior"))  # checks that promise
        others = {name: column(outcomes, name) for name in ("invalid", "unlisted")}
        for warning in warnings_for(self._description, gold, pred, scores, **others):
            logger.warning("%s: %s", self.spec.name, warning)
        self._note_cuts()

    def _note_cuts(self) -> None:
        try:
            share, fit = self.cuts()
        except Exception as error:  # noqa: BLE001  It must not lose a finished run.
            logger.warning(
                "%s: cut prompts were not counted: %s", self.spec.name, type(error).__name__
            )
            return
        self.config.metadata["textclf_cuts"] = {"share": share, "shots_fit": fit and fit._asdict()}
        if fit and fit.share_short:
            logger.warning(
                "%s: only %s of the %d shots fit the model's context.",
                *(self.spec.name, fit, self.plan.shots.count),
            )


def _stored(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """lm-eval merges the model's arguments into the metadata, credentials and all."""
    stored = {}
    for key, value in metadata.items():
        if key in OPTIONS:
            stored[key] = value
        elif key in (kept := without_credentials({key: value})):
            stored[key] = scrubbed(value) if isinstance(kept[key], str) else kept[key]
    return stored


def _as_loaded(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """What lm-eval's results do not say of the model, which it loaded just before the task."""
    numbers = {key: value for key, value in metadata.items() if type(value) in (int, float)}
    return {
        "checkpoints": {
            key: {"name": each.name, "revision": each.revision, "changed": each.last_changed()}
            for key, each in checkpoints_in(metadata, loaded=True).items()
            if each.revision
        },
        "spellings": {
            key: text
            for key, text in spelt(without_credentials(numbers), " ".join(sys.argv)).items()
            if str(text) != str(numbers[key])
        },
    }


def _introduce_models() -> None:
    """lm-eval shows a task nothing of the model, on which its prompts and signature depend."""
    evaluate = lm_eval.evaluator.evaluate

    @wraps(evaluate)
    def after_introductions(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(("lm", "task_dict"), args, strict=False)) | kwargs
        tasks = given.get("task_dict", {})
        for task in tasks.get("tasks", tasks).values():
            if isinstance(task, ClassificationTask):
                task.meet(given.get("lm"))
        return evaluate(*args, **kwargs)

    lm_eval.evaluator.evaluate = after_introductions


_introduce_models()
