"""Runs one `PromptPlan` through lm-eval's `evaluate`."""

import inspect
import logging
import random
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from lm_eval.evaluator import evaluate

from textclf_tasks.corpora.corpus import Item
from textclf_tasks.harness.cuts import Cuts
from textclf_tasks.harness.plan_task import PlanTask
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.spec.credentials import scrubbed


@dataclass(frozen=True)
class Evaluation:
    rows: list[dict[str, Any]]
    cuts: Cuts


def run_plan(
    lm: Any, plan: PromptPlan, items: Sequence[Item], probes_only: bool = False
) -> Evaluation:
    """What `lm_eval` asks of the model with the plan's options."""
    task = PlanTask(plan, items, probes_only)
    _seed_as_lm_eval_does()
    tasks = {"tasks": {plan.task.name: task}, "groups": {}}
    evaluate(lm=_WithoutBars(lm), task_dict=tasks, bootstrap_iters=0, log_samples=False)
    return Evaluation(task.rows, Cuts() if probes_only else task.cuts(lm))


@contextmanager
def discreet_logs(arguments: Mapping[str, Any]) -> Iterator[None]:
    """lm-eval's API backends log their URL and headers, and ours logs cuts that a sweep flags."""

    def without_credentials(record: logging.LogRecord) -> bool:
        record.msg, record.args = scrubbed(record.getMessage(), arguments), ()
        return True

    filters = {
        "lm_eval.models.api_models": without_credentials,
        "lm_eval.models.openai_completions": without_credentials,
        "lm_eval.textclf.cuts": lambda record: False,
        # It foretells indexing errors for a long prompt, which is in fact cut.
        "transformers.tokenization_utils_base": lambda record: (
            record.funcName != "_eventual_warn_about_too_long_sequence"
        ),
    }
    for name, each in filters.items():
        logging.getLogger(name).addFilter(each)
    try:
        yield
    finally:
        for name, each in filters.items():
            logging.getLogger(name).removeFilter(each)


def _seed_as_lm_eval_does() -> None:
    """So that sampled answers do not depend on the runs before."""
    random.seed(0)
    np.random.seed(1234)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(1234)


class _WithoutBars:
    """A backend without its progress bars: a sweep has one for all its cells."""

    def __init__(self, lm: Any) -> None:
        self._lm = lm

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lm, name)

    def loglikelihood(self, requests: list[Any]) -> Any:
        return _quietly(self._lm.loglikelihood, requests)

    def generate_until(self, requests: list[Any]) -> Any:
        return _quietly(self._lm.generate_until, requests)


def _quietly(method: Any, requests: list[Any]) -> Any:
    silenced = "disable_tqdm" in inspect.signature(method).parameters
    return method(requests, disable_tqdm=True) if silenced else method(requests)
