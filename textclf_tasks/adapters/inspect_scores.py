"""What our scorer logged in Inspect, and what a person then made of it with `edit_score`."""

from typing import Any

from textclf_tasks.errors import TextclfError, choose
from textclf_tasks.prompting.replies import INVALID, Reason
from textclf_tasks.spec.labels import LabelSpace

_RIGHT, _WRONG = ("C", 1), ("I", "N", 0)  # Inspect's values of a score


def as_scored(score: Any) -> dict[str, Any]:
    """Returns the scorer's own metadata, which an edit may have replaced."""
    metadata = (score.history[0] if score.history else score).metadata
    return metadata if isinstance(metadata, dict) else {}


def as_edited(score: Any, labels: LabelSpace) -> dict[str, Any]:
    """Returns the scorer's metadata with the prediction that any edit gives, and `is_edited`."""
    logged, first = as_scored(score), score.history[0] if score.history else score
    if (score.value, score.answer) == (first.value, first.answer):
        return logged | {"is_edited": False}
    outcome = logged["outcome"]
    where = f"the edited score of {outcome['id']}"
    if "scores" in outcome or labels.multilabel:
        raise TextclfError(f"{where} cannot count: only one written label can be edited; undo it")
    pred = outcome["gold"] if score.value in _RIGHT else INVALID
    if score.answer and score.answer != first.answer:
        pred = labels.names.index(choose("answer", score.answer, labels.names, f"in {where}"))
    allowed = _RIGHT if pred == outcome["gold"] else _WRONG
    if score.value not in (first.value, *allowed):
        raise TextclfError(f"{where} is {score.value!r}; make it C or I, as its answer is")
    reason = Reason.UNREADABLE if pred == INVALID else Reason.NONE
    return logged | {"outcome": outcome | {"pred": pred, "invalid": int(reason)}, "is_edited": True}
