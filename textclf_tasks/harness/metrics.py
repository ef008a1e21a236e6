"""Our metrics, in the form that lm-eval registers and calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import lm_eval.api.metrics  # noqa: F401  Its metrics must register before ours.
import numpy as np
from lm_eval.api import registry

from textclf_tasks.harness.patches import HEADLINE
from textclf_tasks.scoring.decisions import Decision
from textclf_tasks.scoring.metrics import METRICS, Estimate, measure, metric_names
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.seams import CALIBRATIONS
from textclf_tasks.spec.task import TaskSpec


class Outcome(dict[str, Any]):
    """What a task logs of an item: id, gold, pred, scores and prior. It knows its decision."""

    decision: Decision


def column(outcomes: Sequence[dict[str, Any]], key: str) -> np.ndarray | None:
    if outcomes[0].get(key) is None:
        return None
    return np.array([outcome[key] for outcome in outcomes])


def decide(outcomes: Sequence[dict[str, Any]], decision: Decision) -> None:
    """Adds the decision's columns to the outcomes, which lm-eval also logs as samples."""
    scores = np.array([outcome["scores"] for outcome in outcomes])
    for name, values in decision.columns(scores, column(outcomes, "prior")).items():
        for outcome, value in zip(outcomes, values.tolist(), strict=True):
            outcome[name] = value


def gold_and_predictions(
    outcomes: Sequence[dict[str, Any]], decision: Decision
) -> tuple[np.ndarray, np.ndarray]:
    if outcomes[0]["pred"] is None:
        decide(outcomes, decision)
    gold, pred = (np.array([outcome[key] for outcome in outcomes]) for key in ("gold", "pred"))
    return gold, pred


@dataclass(eq=False)  # hashable, because lm-eval inverts its registry
class Aggregation:
    """A metric over outcomes, in the form that lm-eval calls."""

    __name__: str
    on_estimate: Callable[[Sequence[Outcome], Estimate], None] | None = None

    def __call__(self, outcomes: Sequence[Outcome]) -> float:
        estimate = self._estimate(outcomes)
        if self.on_estimate:
            self.on_estimate(outcomes, estimate)
        return estimate.value

    def textclf_stderr(self, outcomes: Sequence[Outcome]) -> float:
        return self._estimate(outcomes).stderr

    def _estimate(self, outcomes: Sequence[Outcome]) -> Estimate:
        decision = outcomes[0].decision
        return measure(self.__name__, *gold_and_predictions(outcomes, decision), decision.labels)


def metric_list(task: TaskSpec, options: Options) -> list[dict[str, Any]]:
    """Returns a task's `metric_list`, which ends in its headline metric under a common name."""
    entries = {name: _entry(name, name) for name in metric_names(task.labels, options.mode)}
    if "acc" in entries and CALIBRATIONS.get(options.calibration).per_item:
        entries["acc"]["aggregation"] = "mean"  # so a logged sample has the usual 0 or 1
    return [*entries.values(), _entry(HEADLINE, task.metric)]


def _entry(name: str, metric: str) -> dict[str, Any]:
    """Registers `metric` under `name`, and returns its `metric_list` entry."""
    entry = {
        "metric": name,
        "aggregation": f"textclf_{metric}",
        "higher_is_better": METRICS[metric].higher_is_better,
    }
    if entry["aggregation"] not in registry.aggregation_registry:
        registry.register_aggregation(entry["aggregation"])(Aggregation(metric))
    if name not in registry.metric_registry:
        registry.register_metric(**entry)(lambda outcome: outcome)
    return entry
