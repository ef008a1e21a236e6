"""The task that a YAML file names: a `PlanTask` with gold labels, metrics and a signature."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from textclf_tasks.corpora.corpus import Example, normalise
from textclf_tasks.corpora.registry import load_corpus
from textclf_tasks.corpora.splits import first_copies
from textclf_tasks.errors import ShotsDoNotFit, TextclfError
from textclf_tasks.harness.fit import find_misfit
from textclf_tasks.harness.metrics import Aggregation, is_a_plain_mean, metric_list
from textclf_tasks.harness.models import (
    MODE_CHOSEN,
    backend_of,
    framing_for,
    model_fields,
    raw_arguments,
)
from textclf_tasks.harness.patches import HEADLINE, supply_standard_errors
from textclf_tasks.harness.plan_task import PlanTask
from textclf_tasks.harness.scorer import check_ties
from textclf_tasks.lm_eval_workarounds import (
    Hit,
    Outcome,
    command_line,
    model_arguments,
    model_being_evaluated,
    task_file_of,
    tasks_being_evaluated,
)
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.scoring.diagnostics import (
    check_answers,
    rough_error,
    warnings_for,
)
from textclf_tasks.scoring.estimates import Estimate
from textclf_tasks.scoring.outcomes import LoggedRun, logged_row
from textclf_tasks.spec.catalog import load_task, task_from_config
from textclf_tasks.spec.checkpoints import checkpoints_in
from textclf_tasks.spec.credentials import scrubbed, without_credentials
from textclf_tasks.spec.fields import read_yaml
from textclf_tasks.spec.near_misses import refuse_near_misses
from textclf_tasks.spec.options import DEFAULT_SEED, OPTIONS, PLUGIN_KEY, Options
from textclf_tasks.spec.plugins import load_plugins
from textclf_tasks.spec.task import HARNESS_KEYS, TaskSpec

# Under lm-eval's name, so that its handler and --verbosity apply.
logger = logging.getLogger("lm_eval.textclf.task")
_OR_LM_EVAL = " A fault of lm-eval's own code may be the cause; compare with --model hf."


class ClassificationTask(PlanTask):
    """Runs a YAML task. lm-eval calls `build_all_requests`, `process_results` and `aggregation`."""

    DOC_FIELDS = ("id", "text", "label", "original")

    def __init__(self, config: dict[str, Any]) -> None:
        supply_standard_errors()
        spec = spec_from(config)
        metadata = {**config.get("metadata", {}), "version": spec.version}
        self._given = dict(metadata)
        load_plugins(metadata.get(PLUGIN_KEY))
        # `simple_evaluate` has loaded the model by now.
        needed = backend_of(model_being_evaluated()).default_options(spec)
        if needed and not metadata.get("mode"):
            metadata |= needed
            logger.info("%s: %s", spec.name, MODE_CHOSEN)
        options, self._corpus = Options.parse(spec, metadata), load_corpus(spec)
        self._seed = DEFAULT_SEED
        self._class_index = {name: index for index, name in enumerate(spec.labels.names)}
        super().__init__(
            spec,
            options,
            self._corpus.digest,
            self._corpus.items(options.split),
            task_alias=config.get("task_alias"),
            num_fewshot=config.get("num_fewshot", options.default_shots or None),
            metric_list=metric_list(spec, options),
            metadata=_storable_metadata(metadata) | {"textclf_model": _loaded_model_info(metadata)},
        )

    def dump_config(self) -> dict[str, Any]:
        """Returns the config, with the `output_type` that lm-eval's loggers will read rightly.

        They take a `loglikelihood` item's first request for its gold label, and a
        `multiple_choice` item's best request for its prediction, which may be another class.
        """
        config, options = super().dump_config(), self.options
        if not options.mode_info.model_writes:
            has_synonyms = any(turn.synonyms(self.spec) for turn in options.turns(self.spec))
            is_reordered = has_synonyms or options.hides_classes
            is_plain = not (is_reordered or options.is_rescored or self.spec.labels.multilabel)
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
        rank: int = 0,
        world_size: int = 1,
        system_instruction: str | None = None,
        apply_chat_template: bool = False,
        fewshot_as_multiturn: bool = False,
        chat_template: Any = None,
        **_: Any,  # The request cache is ignored: its key knows no seed and no option.
    ) -> None:
        """Builds the plan, now that the model, the number of shots and the seed are known."""
        lm = self._checked_model()
        template = chat_template if apply_chat_template else None
        if not template and backend_of(lm).sends_as_given:  # It takes only chats.
            template, fewshot_as_multiturn = lm.apply_chat_template, True
        framing = framing_for(lm, template, fewshot_as_multiturn, system_instruction)
        plan = self._plan(framing)
        if samples:  # lm-eval reads the items in order, and would log them under the wrong numbers.
            samples[:] = sorted(set(samples))
        items = [plan.items[index] for index in samples] if samples else plan.items[:limit]
        self._sign(plan, lm, items)
        if cost := plan.shots.cost_note(items):
            logger.info("%s", cost)
        docs = self.doc_iterator(rank=rank, limit=limit, samples=samples, world_size=world_size)
        try:
            self.build_instances(plan, lm, items, docs)
        except ShotsDoNotFit as error:
            raise self._tightest_misfit(error, framing) from None

    def _plan(self, framing: Framing) -> PromptPlan:
        count, generation = self.config.num_fewshot or 0, self.config.generation_kwargs
        options = self.options.with_shots(self.spec, count)
        shots = Shots(self.spec, self._corpus, options, count, self._seed)
        return PromptPlan(self.spec, options, shots, self._seed, framing, generation)

    def _tightest_misfit(self, error: ShotsDoNotFit, framing: Framing) -> TextclfError:
        """Returns the error of the task that fits the fewest shots, as one flag sets them all."""
        for task, limit in tasks_being_evaluated():
            if not isinstance(task, ClassificationTask) or hasattr(task, "plan"):  # It was checked.
                continue
            plan = task._plan(framing)
            if plan.shots.needs_model:
                continue
            other = find_misfit(self._lm, [plan], plan.items[:limit])
            if isinstance(other, ShotsDoNotFit):
                error = min(error, other, key=lambda each: each.most or 0)
            elif other:
                return other
        return error

    def _checked_model(self) -> Any:
        """Returns the model that is about to answer, unless it cannot run this task."""
        if (lm := model_being_evaluated()) is None:
            return None  # The requests can be read, but not scored.
        backend = backend_of(lm)
        ours = self._given.keys() - model_arguments(lm).keys() - {"model" if backend.remote else ""}
        refuse_near_misses({key: self._given[key] for key in ours}, self.spec, self._seed)
        self.config.metadata["textclf_model"]["has_our_scorer"] = backend.has_our_scorer
        backend.check(self.options)
        return lm

    def _sign(self, plan: PromptPlan, lm: Any, items: Sequence[Example]) -> None:
        if not items:
            raise TextclfError(f"no items of {self.spec.name} are left to score; raise --limit")
        self._description = plan.describe(items, **model_fields(lm, plan))
        self.config.metadata["signature"] = str(self._description.signature)
        self.config.metadata["textclf"] = self._description.to_json()
        if self.options.mode_info.model_writes and not self.options.mode_info.decides:
            self.config.metadata["generation"] = plan.generation_for(items[0])
        logger.info("Signature: %s", self._description.signature)

    def process_results(self, doc: dict[str, Any], results: list[Any]) -> dict[str, Any]:
        if "bypass" in self._metric_fn_list:  # --predict_only
            return {"bypass": None}
        if self._lm is None:
            raise TextclfError(
                f"{self.spec.name} has not seen the model, so nothing shows that its prompts fit; "
                "score it with lm_eval.evaluate or simple_evaluate, or through PromptPlan"
            )
        item: Any = self._items[doc["id"]]
        row = self.row(doc, self.replies_in(results))
        row = logged_row(self._description, item, row, self.plan)
        outcome = Outcome(self._description, row)
        values: dict[str, Any] = dict.fromkeys(self._metric_fn_list, outcome)
        if "acc" in values and is_a_plain_mean(self.plan.options):
            values["acc"] = hit = Hit(outcome["pred"] == outcome["gold"])
            hit.outcome = outcome
        return values

    def aggregation(self) -> dict[str, Any]:
        ours = {HEADLINE: Aggregation(self.spec.metric, self._finish)}
        aggregations = super().aggregation()
        options = self.options.with_shots(self.spec, self.config.num_fewshot or 0)
        has_copies = first_copies(self._corpus, options.split)
        if "acc" in aggregations and (has_copies or not is_a_plain_mean(options)):
            ours["acc"] = Aggregation("acc")
        return aggregations | ours

    def estimate_by_text(self, metric: str) -> tuple[Estimate, list[str]]:
        """Returns a metric's estimate and the items' texts, for the standard error of a group."""
        texts = [normalise(self._items[outcome["id"]].text) for outcome in self._logged.rows]
        name = self.spec.metric if metric == HEADLINE else metric
        return self._logged.estimate(name), texts

    def _finish(self, logged: LoggedRun) -> None:
        """Refuses a run whose score would be wrong, and says what the model did that is odd."""
        self._logged, name = logged, self.spec.name  # with the items of all the processes
        check_answers(logged.column("invalid"))
        gold, pred, scores = map(logged.column, ("gold", "pred", "scores"))
        check_ties(self._lm, self.plan, scores)
        if scores is not None and not logged.decision.needs_all_items:
            logged.decision.adjusted(scores, logged.column("prior"))  # checks `per_item`
        is_unmended = backend_of(self._lm).is_unmended
        others = {key: logged.column(key) for key in ("invalid", "unlisted")}
        for warning in warnings_for(self._description, gold, pred, scores, **others):
            logger.warning("%s: %s%s", name, warning, _OR_LM_EVAL if is_unmended else "")
        blocks = logged.blocks
        if rough := blocks and rough_error(blocks.count, blocks.unreached(self._description)):
            logger.info("%s: %s.", name, rough)


def _storable_metadata(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the metadata without the credentials that lm-eval merges in from `model_args`."""
    stored = {}
    for key, value in metadata.items():
        if key in OPTIONS:
            stored[key] = value
        elif key in (kept := without_credentials({key: value})):
            stored[key] = scrubbed(value) if isinstance(kept[key], str) else kept[key]
    return stored


def _loaded_model_info(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what lm-eval's results omit about the model, which it loaded just before the task."""
    numbers = {key: value for key, value in metadata.items() if type(value) in (int, float)}
    return {
        "checkpoints": {
            key: {"name": each.name, "revision": each.revision, "changed": each.last_changed()}
            for key, each in checkpoints_in(metadata, loaded=True).items()
            if each.revision
        },
        "spellings": {
            key: text
            for key, text in raw_arguments(without_credentials(numbers), command_line()).items()
            if str(text) != str(numbers[key])
        },
    }


def spec_from(config: Mapping[str, Any]) -> TaskSpec:
    """Reads the YAML file again, because lm-eval has made False of `no` and 1 of `01`."""
    path = task_file_of(config)
    if path is None:
        return task_from_config({key: config[key] for key in config if key != "metadata"}, None)
    in_file = read_yaml(path)
    for key in config.keys() - set(HARNESS_KEYS):
        if key not in in_file or (isinstance(config[key], str) and config[key] != in_file[key]):
            raise TextclfError(
                f"{key!r} cannot be set on {config.get('task')} from outside its YAML file; "
                "write a task that `extends` it, or set an option under `metadata`"
            )
    return load_task(path)
