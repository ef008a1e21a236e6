"""Registers our metrics with lm-eval, and gives them and the group their standard errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

import lm_eval.api.metrics  # noqa: F401  Its metrics must register before ours.
import numpy as np
from lm_eval import evaluator_utils
from lm_eval.api import registry
from lm_eval.api.group import Group

from textclf_tasks.scoring.decisions import Decision
from textclf_tasks.scoring.metrics import METRICS, Estimate, clustered_error, measure

HEADLINE = "score"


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

    def stderr(self, outcomes: Sequence[Outcome]) -> float:
        return self._estimate(outcomes).stderr

    def _estimate(self, outcomes: Sequence[Outcome]) -> Estimate:
        decision = outcomes[0].decision
        return measure(self.__name__, *gold_and_predictions(outcomes, decision), decision.labels)


def metric_entry(name: str, metric: str) -> dict[str, Any]:
    """The `metric_list` entry that reports `metric` under `name`, both registered."""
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


def _supply_standard_errors() -> None:
    """lm-eval knows the errors of its own aggregations only, and writes "N/A" for others."""
    stderr_for_metric = evaluator_utils.stderr_for_metric

    @wraps(stderr_for_metric)
    def including_ours(metric: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(metric, Aggregation):
            return metric.stderr
        return stderr_for_metric(metric, *args, **kwargs)

    evaluator_utils.stderr_for_metric = including_ours


def _cluster_group_errors() -> None:
    """lm-eval takes a group's tasks to be independent, but SST-1, SST-2 and MR share sentences."""
    aggregate = Group.aggregate

    @wraps(aggregate)
    def with_shared_items(group: Group, *args: Any, **kwargs: Any) -> Any:
        result = aggregate(group, *args, **kwargs)
        headlines = [getattr(task, "headline_influence", None) for task in group.get_all_tasks()]
        is_plain_mean = any(
            entry.metric == HEADLINE and not entry.weight_by_size
            for entry in group.aggregate_metric_list or ()
        )
        key = f"{HEADLINE}_stderr,none"
        if is_plain_mean and all(headlines) and isinstance(result.get(key), float):
            result[key] = clustered_error(*map(list, zip(*headlines, strict=True)))
        return result

    Group.aggregate = with_shared_items


_supply_standard_errors()
_cluster_group_errors()
