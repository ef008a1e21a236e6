"""Runs one `PromptPlan` through lm-eval's `evaluate`, so that a sweep equals the command."""

import random
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from lm_eval.evaluator import evaluate

from textclf_tasks.corpora.corpus import Item
from textclf_tasks.harness.plan_task import PlanTask
from textclf_tasks.lm_eval_workarounds import without_progress_bar
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.prompting.replies import Reply
from textclf_tasks.spec.options import DEFAULT_SEED


class SweepTask(PlanTask):
    """A task with no metrics, which keeps each item's row and replies."""

    def __init__(self, plan: PromptPlan, lm: Any, items: Sequence[Item], probes_only: bool) -> None:
        super().__init__(plan.task, plan.options, plan.corpus.digest, items)
        self.rows: list[dict[str, Any]] = []
        self.replies: list[list[Reply]] = []
        self.plan, self._lm, self._probes_only = plan, lm, probes_only

    def run(self) -> None:
        # As lm-eval seeds by default, so that sampled answers do not depend on the runs before.
        seed = self.plan.seed if self.plan.is_random else DEFAULT_SEED
        random.seed(0)
        np.random.seed(seed)
        if "torch" in sys.modules:
            sys.modules["torch"].manual_seed(seed)
        tasks = {"tasks": {self.spec.name: self}, "groups": {}}
        evaluate(lm=_WithoutBars(self._lm), task_dict=tasks, bootstrap_iters=0, log_samples=False)

    def build_all_requests(self, *, rank: int = 0, world_size: int = 1, **_: Any) -> None:
        docs = self.doc_iterator(rank=rank, world_size=world_size)
        self.build_instances(
            self.plan, self._lm, list(self._items.values()), docs, self._probes_only
        )

    def process_results(self, doc: dict[str, Any], results: list[Any]) -> dict[str, Any]:
        replies = self.replies_in(results)
        self.rows.append(self.row(doc, replies))
        if self.options.mode_info.model_writes:
            self.replies.append(replies)
        return {}


class _WithoutBars:
    """A backend without its progress bars: a sweep has one for all its cells."""

    def __init__(self, lm: Any) -> None:
        self._lm = lm

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lm, name)

    def loglikelihood(self, requests: list[Any]) -> Any:
        return without_progress_bar(self._lm.loglikelihood, requests)

    def generate_until(self, requests: list[Any]) -> Any:
        return without_progress_bar(self._lm.generate_until, requests)
