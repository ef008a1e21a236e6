"""Loads any lm-eval backend, and runs one `PromptPlan` through lm-eval's `evaluate`."""

import inspect
import logging
import random
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import lm_eval.models  # noqa: F401  Registers the backends.
import numpy as np
from lm_eval.api.registry import get_model, model_registry
from lm_eval.evaluator import evaluate
from lm_eval.utils import simple_parse_args_string

from textclf_tasks.errors import TextclfError, require_extra, unknown
from textclf_tasks.harness.discovery import BACKEND, add_backend
from textclf_tasks.harness.task import CHAT_ONLY, ClassificationTask
from textclf_tasks.prompting.plan import PromptPlan

_SPECIAL_TOKENS = 8  # more than any tokenizer adds to a prompt


@dataclass(frozen=True)
class Evaluation:
    description: dict[str, Any]  # as in a results file
    samples: list[dict[str, Any]]  # as in a samples file
    share_cut: float | None  # None where the backend cannot count tokens


def parse_arguments(arguments: str | Mapping[str, Any]) -> dict[str, Any]:
    """`a=1,b=true` as lm-eval reads it."""
    return simple_parse_args_string(arguments) if isinstance(arguments, str) else dict(arguments)


def check_backend(name: str, modes: set[str]) -> None:
    """Refuses, before anything loads, a backend that cannot serve these modes."""
    add_backend()
    if name not in model_registry:
        raise unknown(
            "model", name, model_registry, "(a backend; the checkpoint goes in model_args)"
        )
    if name in ("hf", "hf-auto", "huggingface", BACKEND):
        require_extra("hf", f"--model {name}", "torch", "transformers", "accelerate")
    if "completions" in name:
        require_extra("api", f"--model {name}", "aiohttp", "tenacity")
    if "chat" in name and "logprob" in modes:
        raise TextclfError(f"{name}: {CHAT_ONLY} (in a sweep: --mode generate)")


def load_model(name: str, arguments: Mapping[str, Any], batch_size: str, device: str | None) -> Any:
    add_backend()
    settings = {"batch_size": batch_size, "device": device or "cuda:0"}
    return get_model(name).create_from_arg_obj(
        dict(arguments), {key: value for key, value in settings.items() if key not in arguments}
    )


def run_plan(lm: Any, plan: PromptPlan, limit: int | None = None) -> Evaluation | None:
    """The run that `lm_eval` makes with the plan's options; None in all but the first process."""
    options = asdict(plan.options)
    if plan.options.thresholds:
        options["thresholds"] = dict(
            zip(plan.task.labels.names, options["thresholds"], strict=True)
        )
    task = ClassificationTask({"num_fewshot": plan.shots.asked, "metadata": options}, plan.task)
    task.set_fewshot_seed(plan.shots.seed)
    if plan.options.mode == "generate":
        task.set_config("generation_kwargs", plan.generation)
    _seed_as_lm_eval_does()
    watched = _Watched(lm)
    quiet = logging.getLogger("lm_eval.textclf")
    level = quiet.level
    quiet.setLevel(logging.ERROR)  # The caller reports collapse and cuts once, for all its runs.
    try:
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
        quiet.setLevel(level)
    if results is None:
        return None
    samples = results["samples"][plan.task.name]
    return Evaluation(task.config.metadata["textclf"], samples, watched.share_cut)


def _seed_as_lm_eval_does() -> None:
    """So that sampled answers do not depend on the runs before."""
    random.seed(0)
    np.random.seed(1234)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(1234)


class _Watched:
    """A backend without its progress bars, which notes how many prompts overflow its context."""

    def __init__(self, lm: Any) -> None:
        self._lm = lm
        self.share_cut: float | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lm, name)

    def loglikelihood(self, requests: list[Any]) -> Any:
        answers = self._call(self._lm.loglikelihood, requests)
        counted = getattr(self._lm, "cut_by_task", None)
        if counted:
            self.share_cut = float(np.mean(list(counted[requests[0].task_name].values())))
        else:
            self._count_cuts(requests)
        return answers

    def generate_until(self, requests: list[Any]) -> Any:
        self._count_cuts(requests)
        return self._call(self._lm.generate_until, requests)

    @staticmethod
    def _call(method: Any, requests: list[Any]) -> Any:
        silenced = "disable_tqdm" in inspect.signature(method).parameters
        return method(requests, disable_tqdm=True) if silenced else method(requests)

    def _count_cuts(self, requests: list[Any]) -> None:
        lm = self._lm
        if getattr(lm, "tokenizer", None) is None or not isinstance(requests[0].args[0], str):
            return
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
        self.share_cut = float(np.mean(list(cut.values())))
