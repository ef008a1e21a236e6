"""Turns a language model's rows, one for each item, into its predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from textclf_tasks.lab.records.answers import ANSWER_COLUMN, reply_columns
from textclf_tasks.lab.systems.interface import Predictions
from textclf_tasks.prompting.plan import PromptPlan


def with_answer_keys(row: dict[str, Any], keys: Sequence[int], plan: PromptPlan) -> dict[str, Any]:
    """Returns the row with the keys of the item's stored answers. Those of probes come last."""
    if "invalid" not in row:
        return row
    return row | {ANSWER_COLUMN: keys if plan.task.labels.multilabel else keys[0]}


def predictions_from(rows: Sequence[dict[str, Any]], **others: Any) -> Predictions:
    scores, pred, prior = (
        np.array([row[key] for row in rows]) if key in rows[0] else None
        for key in ("scores", "pred", "prior")
    )
    return Predictions(scores, pred, reply_columns(rows), prior, **others)
