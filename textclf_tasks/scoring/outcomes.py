"""What a harness logs of each item, and the metrics that follow from those logs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from textclf_tasks.corpora.corpus import Example
from textclf_tasks.corpora.splits import COPY_COLUMN
from textclf_tasks.prompting.blocks import BLOCK_COLUMN, Blocks
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.prompting.replies import Reason
from textclf_tasks.scoring.decisions import Decision
from textclf_tasks.scoring.estimates import Estimate, numbered_copies
from textclf_tasks.scoring.metrics import AUC_MU, has_auc_mu, measure, metric_names
from textclf_tasks.spec.signature import Description


@dataclass
class LoggedRun:
    """The rows that a harness has logged of a run's items."""

    description: Description
    rows: Sequence[dict[str, Any]]

    def column(self, key: str) -> Any:
        """Returns an array of each row's value, or None if the rows have none."""
        if key == "pred" and self.rows[0].get(key) is None:
            self._decide()
        if self.rows[0].get(key) is None:
            return None
        return np.array([row[key] for row in self.rows])

    @cached_property
    def blocks(self) -> Blocks | None:
        return Blocks.of(self.description, self.column(BLOCK_COLUMN))

    @cached_property
    def decision(self) -> Decision:
        return Decision.of(self.description, self.blocks)

    def estimate(self, metric: str) -> Estimate:
        answers = self.column("scores" if metric == AUC_MU else "pred")
        labels, copies = self.description.labels, self.column(COPY_COLUMN)
        return measure(metric, self.column("gold"), answers, labels, self.blocks, copies)

    def _decide(self) -> None:
        """Adds the decision's columns to the rows themselves, which lm-eval logs as samples."""
        decided = self.decision.columns(self.column("scores"), self.column("prior"))
        for name, values in decided.items():
            for row, value in zip(self.rows, values.tolist(), strict=True):
                row[name] = value


def logged_row(
    description: Description, item: Example, row: Mapping[str, Any], plan: PromptPlan
) -> dict[str, Any]:
    """Joins an item's row to its label. `pred` is None where it depends on the other items."""
    labels = description.labels
    gold: Any = [int(name in item.labels) for name in labels.names]
    gold = gold if labels.multilabel else gold.index(1)
    joined = {"id": item.id, "gold": gold, "pred": None, **row}
    if plan.shots.blocks:
        joined[BLOCK_COLUMN] = plan.shots.blocks[item.id]
    if copies := plan.copies([item]):
        joined[COPY_COLUMN] = copies[0]
    alone = LoggedRun(description, [joined])
    if joined["pred"] is None and not alone.decision.needs_all_items:
        alone._decide()
    return joined


def summary_of(repeats: Sequence[LoggedRun]) -> dict[str, float]:
    """Returns each metric, the headline first, and its error: a mean over repeats of one run.

    An item's repeats are one unit of the error. Each reason for invalid answers gets its share.
    """
    rows = [row for repeat in repeats for row in repeat.rows]
    reasons = np.array([row["invalid"] for row in rows])
    if np.isin(reasons, (Reason.REFUSED, Reason.TOO_LONG)).all():
        return {}
    if (reasons == Reason.TOO_LONG).any():  # The model never saw those items, so there is no score.
        return {"too_long_rate": float((reasons == Reason.TOO_LONG).mean())}
    description = repeats[0].description
    labels, mode = description.labels, description.signature.mode
    names = [description.metric, *metric_names(labels, mode)]
    names += [AUC_MU] if has_auc_mu(labels, mode) else []
    _, first, item = np.unique([row["id"] for row in rows], return_index=True, return_inverse=True)
    once = LoggedRun(description, [rows[number] for number in first])
    copies = numbered_copies(once.column(COPY_COLUMN))
    summary: dict[str, float] = {}
    for name in dict.fromkeys(names):
        shares = [repeat.estimate(name) * (len(repeat.rows) / len(rows)) for repeat in repeats]
        influence = np.bincount(item, np.concatenate([each.influence for each in shares]))
        mean = Estimate(sum(each.value for each in shares), influence, once.blocks, copies=copies)
        summary |= {name: mean.value, f"{name}_stderr": mean.stderr}
    rates = {
        f"{reason.name.lower()}_rate": (reasons == reason).mean() for reason in Reason if reason
    }
    return summary | {name: float(rate) for name, rate in rates.items() if rate}
