"""What a harness logs of each item, and the metrics that follow from those logs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from textclf_tasks.corpora.corpus import Example
from textclf_tasks.prompting.blocks import BLOCK_COLUMN, Blocks
from textclf_tasks.prompting.replies import Reason
from textclf_tasks.scoring.decisions import Decision
from textclf_tasks.scoring.estimates import Estimate
from textclf_tasks.scoring.metrics import AUC_MU, has_auc_mu, measure, metric_names
from textclf_tasks.spec.signature import Description


class Outcome(dict[str, Any]):
    """An item's id, gold, pred, scores and prior. It knows its run."""

    def __init__(self, description: Description, values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self.description = description


def outcome_of(
    description: Description, item: Example, row: Mapping[str, Any], block: int | None
) -> Outcome:
    """Joins an item's row to its label. `pred` is None where it depends on the other items."""
    labels = description.labels
    gold: Any = [int(name in item.labels) for name in labels.names]
    gold = gold if labels.multilabel else gold.index(1)
    outcome = Outcome(description, {"id": item.id, "gold": gold, "pred": None, **row})
    if block is not None:
        outcome[BLOCK_COLUMN] = block
    if outcome["pred"] is None and not decision_for([outcome]).needs_all_items:
        _decide([outcome])
    return outcome


def column(outcomes: Sequence[Mapping[str, Any]], key: str) -> np.ndarray | None:
    if outcomes[0].get(key) is None:
        return None
    return np.array([outcome[key] for outcome in outcomes])


def blocks_of(outcomes: Sequence[Outcome]) -> Blocks | None:
    return Blocks.of(outcomes[0].description, column(outcomes, BLOCK_COLUMN))


def decision_for(outcomes: Sequence[Outcome]) -> Decision:
    return Decision.of(outcomes[0].description, blocks_of(outcomes))


def _decide(outcomes: Sequence[Outcome]) -> None:
    """Adds the decision's columns to the outcomes, which lm-eval also logs as samples."""
    scores = np.array([outcome["scores"] for outcome in outcomes])
    for name, values in decision_for(outcomes).columns(scores, column(outcomes, "prior")).items():
        for outcome, value in zip(outcomes, values.tolist(), strict=True):
            outcome[name] = value


def gold_and(key: str, outcomes: Sequence[Outcome]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the gold labels, and the column `pred` or `scores`."""
    if outcomes[0]["pred"] is None:
        _decide(outcomes)
    gold, other = (np.array([outcome[name] for outcome in outcomes]) for name in ("gold", key))
    return gold, other


def estimate_of(metric: str, outcomes: Sequence[Outcome]) -> Estimate:
    columns = gold_and("scores" if metric == AUC_MU else "pred", outcomes)
    return measure(metric, *columns, outcomes[0].description.labels, blocks_of(outcomes))


def summary_of(repeats: Sequence[Sequence[Outcome]]) -> dict[str, float]:
    """Returns each metric, the headline first, and its error: a mean over repeats of one run.

    An item's repeats are one unit of the error. Each reason for invalid answers gets its share.
    """
    outcomes = [outcome for repeat in repeats for outcome in repeat]
    reasons = column(outcomes, "invalid") if outcomes else None
    if reasons is None or np.isin(reasons, (Reason.REFUSED, Reason.TOO_LONG)).all():
        return {}
    if (reasons == Reason.TOO_LONG).any():  # The model never saw those items, so there is no score.
        return {"too_long_rate": float((reasons == Reason.TOO_LONG).mean())}
    description = outcomes[0].description
    labels, mode = description.labels, description.signature.mode
    names = [description.metric, *metric_names(labels, mode)]
    names += [AUC_MU] if has_auc_mu(labels, mode) else []
    _, first, item = np.unique([o["id"] for o in outcomes], return_index=True, return_inverse=True)
    blocks = blocks_of([outcomes[row] for row in first])
    summary: dict[str, float] = {}
    for name in dict.fromkeys(names):
        each = [estimate_of(name, repeat) * (len(repeat) / len(outcomes)) for repeat in repeats]
        influence = np.bincount(item, np.concatenate([own.influence for own in each]))
        mean = Estimate(sum(own.value for own in each), influence, blocks)
        summary |= {name: mean.value, f"{name}_stderr": mean.stderr}
    shares = {
        f"{reason.name.lower()}_rate": (reasons == reason).mean() for reason in Reason if reason
    }
    return summary | {name: float(share) for name, share in shares.items() if share}
