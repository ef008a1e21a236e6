"""Runs one `PromptPlan` through lm-eval's `evaluate`."""

import inspect
import logging
import random
import sys
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from lm_eval.evaluator import evaluate

from textclf_tasks.harness.metrics import HEADLINE
from textclf_tasks.harness.task import ClassificationTask
from textclf_tasks.prompting.plan import PromptPlan

_SPECIAL_TOKENS = 8  # more than any tokenizer adds to a prompt


@dataclass(frozen=True)
class Evaluation:
    description: dict[str, Any]  # as in a results file
    outcomes: list[dict[str, Any]]  # as under `score` in a samples file
    share_cut: float | None  # None where the backend cannot count tokens


def run_plan(
    lm: Any, plan: PromptPlan, limit: int | None = None, known_scores: np.ndarray | None = None
) -> Evaluation:
    """The run that `lm_eval` makes with the plan's options.

    With `known_scores`, the model sees only the calibration probes.
    """
    options = asdict(plan.options)
    if plan.options.thresholds:
        names = plan.task.labels.names
        options["thresholds"] = dict(zip(names, plan.options.thresholds, strict=True))
    task = ClassificationTask({"num_fewshot": plan.shots.asked, "metadata": options}, plan.task)
    task.set_fewshot_seed(plan.shots.seed)
    if plan.options.mode == "generate":
        task.set_config("generation_kwargs", plan.generation)
    _seed_as_lm_eval_does()
    watched = _Watched(lm, known_scores)
    # The caller reports collapse and cuts once, for all its runs.
    hushed = {
        name: logging.getLogger(name).level
        for name in ("lm_eval.textclf.task", "lm_eval.textclf.cuts")
    }
    try:
        for name in hushed:
            logging.getLogger(name).setLevel(logging.ERROR)
        results = evaluate(
            lm=watched,
            task_dict={"tasks": {plan.task.name: task}, "groups": {}},
            limit=limit,
            bootstrap_iters=0,
            log_samples=True,
            system_instruction=plan.framing.system,
            apply_chat_template=plan.framing.chat_template is not None,
            fewshot_as_multiturn=plan.framing.multiturn,
        )
    finally:
        for name, level in hushed.items():
            logging.getLogger(name).setLevel(level)
    outcomes = [sample[HEADLINE] for sample in results["samples"][plan.task.name]]
    return Evaluation(task.config.metadata["textclf"], outcomes, watched.share_cut)


def _seed_as_lm_eval_does() -> None:
    """So that sampled answers do not depend on the runs before."""
    random.seed(0)
    np.random.seed(1234)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(1234)


class _Watched:
    """A backend without its progress bars, which notes how many prompts overflow its context."""

    def __init__(self, lm: Any, known_scores: np.ndarray | None) -> None:
        self._lm, self._known = lm, known_scores
        self.share_cut: float | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lm, name)

    def loglikelihood(self, requests: list[Any]) -> Any:
        if self._known is not None:
            classes = self._known.shape[1]
            probes = [request for request in requests if request.idx >= classes]
            fresh = iter(_quietly(self._lm.loglikelihood, probes))
            return [
                next(fresh) if each.idx >= classes else (self._known[each.doc_id, each.idx], False)
                for each in requests
            ]
        answers = _quietly(self._lm.loglikelihood, requests)
        if counted := getattr(self._lm, "cut_by_task", None):
            self.share_cut = counted[requests[0].task_name]
        else:
            self.share_cut = _share_cut(self._lm, requests)
        return answers

    def generate_until(self, requests: list[Any]) -> Any:
        self.share_cut = _share_cut(self._lm, requests)
        return _quietly(self._lm.generate_until, requests)


def _quietly(method: Any, requests: list[Any]) -> Any:
    silenced = "disable_tqdm" in inspect.signature(method).parameters
    return method(requests, disable_tqdm=True) if silenced else method(requests)


def _share_cut(lm: Any, requests: list[Any]) -> float | None:
    counts_tokens = hasattr(lm, "tok_encode") and getattr(lm, "tokenizer", None) is not None
    if not counts_tokens or not isinstance(requests[0].args[0], str):
        return None
    causal = getattr(lm, "backend", "causal") == "causal"
    cut: dict[int, bool] = {}
    for request in requests:
        text, ending = request.args
        room = lm.max_length
        if causal and isinstance(ending, str):
            # `hf` never feeds the last token; other backends do.
            text, room = text + ending, room + hasattr(lm, "AUTO_MODEL_CLASS")
        elif causal:
            room -= ending["max_gen_toks"]
        # A token is at least a byte, so short prompts need no tokenising.
        may_overflow = len(text.encode()) + _SPECIAL_TOKENS > room
        if not cut.get(request.doc_id):
            cut[request.doc_id] = may_overflow and len(lm.tok_encode(text)) > room
    return float(np.mean(list(cut.values())))
