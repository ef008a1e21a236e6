"""Our metrics and a group's errors, in the form that lm-eval registers and calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import lm_eval.api.metrics  # noqa: F401  Its metrics must register before ours.
from lm_eval.api import registry

from textclf_tasks.harness.patches import HEADLINE
from textclf_tasks.lm_eval_workarounds import Hit, Outcome
from textclf_tasks.scoring.metrics import AUC_MU, METRICS, has_auc_mu, metric_names
from textclf_tasks.scoring.outcomes import LoggedRun
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.seams import CALIBRATIONS
from textclf_tasks.spec.task import TaskSpec


@dataclass(eq=False)  # hashable, because lm-eval inverts its registry
class Aggregation:
    """A metric over outcomes, in the form that lm-eval calls."""

    __name__: str
    check: Callable[[LoggedRun], None] | None = None

    def __call__(self, outcomes: Sequence[Outcome | Hit]) -> float:
        logged = _logged(outcomes)
        if self.check:
            self.check(logged)
        return logged.estimate(self.__name__).value

    def textclf_stderr(self, outcomes: Sequence[Outcome | Hit]) -> float:
        return _logged(outcomes).estimate(self.__name__).stderr


def _logged(values: Sequence[Outcome | Hit]) -> LoggedRun:
    outcomes = [each.outcome if isinstance(each, Hit) else each for each in values]
    return LoggedRun(outcomes[0].description, outcomes)


def is_a_plain_mean(options: Options) -> bool:
    """Whether lm-eval's own mean of the items gives the accuracy; and with no copies, its error."""
    return CALIBRATIONS.get(options.calibration).per_item and not options.items_per_block


def metric_list(task: TaskSpec, options: Options) -> list[dict[str, Any]]:
    """Returns a task's `metric_list`, which ends in its headline metric under a common name."""
    entries = {name: _entry(name, name) for name in metric_names(task.labels, options.mode)}
    if has_auc_mu(task.labels, options.mode):
        entries[AUC_MU] = _entry(AUC_MU, AUC_MU)
    if "acc" in entries and is_a_plain_mean(options):
        entries["acc"]["aggregation"] = "mean"  # so a logged sample has the usual 0 or 1
    return [*entries.values(), _entry(HEADLINE, task.metric)]


def _entry(name: str, metric: str) -> dict[str, Any]:
    """Registers `metric` under `name`, and returns its `metric_list` entry."""
    entry = {
        "metric": name,
        "aggregation": f"textclf_{metric}",
        "higher_is_better": metric == AUC_MU or METRICS[metric].higher_is_better,
    }
    if entry["aggregation"] not in registry.aggregation_registry:
        registry.register_aggregation(entry["aggregation"])(Aggregation(metric))
    if name not in registry.metric_registry:
        registry.register_metric(**entry)(lambda outcome: outcome)
    return entry
