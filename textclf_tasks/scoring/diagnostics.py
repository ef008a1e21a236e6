"""Signs that a score says more about the set-up than about the model."""

from collections.abc import Sequence

import numpy as np

from textclf_tasks.errors import TextclfError
from textclf_tasks.prompting.blocks import ROUGH_BELOW
from textclf_tasks.prompting.replies import Reason
from textclf_tasks.spec.labels import LabelSpace
from textclf_tasks.spec.options import DEFAULTS
from textclf_tasks.spec.signature import Description

MIN_ITEMS = 10
RARELY_PREDICTED_BELOW = 0.1  # of a class's true frequency
COLLAPSED_ABOVE = 0.25  # of the items belong to such classes
TIES_ABOVE = 0.05
LABEL_MASS_BELOW = 1e-4
INVALID_ABOVE = 0.1
CUT_OFF_ABOVE = 0.02


def is_collapsed(gold: np.ndarray, pred: np.ndarray, labels: LabelSpace) -> bool:
    """Whether classes that hold a good part of the items are almost never predicted."""
    if labels.multilabel or len(gold) < MIN_ITEMS or (pred < 0).all():
        return False
    return bool(_rarely_predicted(gold, pred, labels)[gold].mean() >= COLLAPSED_ABOVE)


def _rarely_predicted(gold: np.ndarray, pred: np.ndarray, labels: LabelSpace) -> np.ndarray:
    actual = np.bincount(gold, minlength=len(labels)) / len(gold)
    predicted = np.bincount(pred[pred >= 0], minlength=len(labels)) / (pred >= 0).sum()
    return predicted < RARELY_PREDICTED_BELOW * actual


def unlikely_labels(description: Description, scores: np.ndarray | None) -> float | None:
    """Returns the labels' median log-probability together, if a prompted model's is very low."""
    signature = description.signature
    are_labels = signature.mode_info.prompted and not signature.scoring_info.label_first
    if scores is None or description.labels.multilabel or not are_labels:
        return None
    if not len(scores := _answered(scores)):
        return None
    mass = float(np.median(np.logaddexp.reduce(scores, axis=1)))
    return mass if mass < np.log(LABEL_MASS_BELOW) else None


def _answered(scores: np.ndarray) -> np.ndarray:
    return np.asfortranarray(scores[~np.isneginf(scores).all(axis=1)])  # Rows then reduce faster.


def share_of_ties(scores: np.ndarray) -> float:
    """Returns the share of the answered items on which several classes have the top score."""
    scores = _answered(scores)
    is_tied = (scores == scores.max(axis=1, keepdims=True)).sum(axis=1) > 1
    return float(is_tied.mean()) if len(scores) else 0.0


def check_some_were_answered(reasons: np.ndarray | None) -> None:
    if reasons is not None and np.isin(reasons, (Reason.REFUSED, Reason.TOO_LONG)).all():
        raise TextclfError(
            "the server refused every request, so there is no score. Check the account and the "
            "prompts; a sweep then asks again with --retry_refused"
        )


def check_answers(reasons: np.ndarray | None) -> None:
    """Refuses a run in which the server did not read every prompt whole, or answered none."""
    if reasons is not None and (count := int((reasons == Reason.TOO_LONG).sum())):
        raise TextclfError(
            f"the prompts of {count:,} of the {len(reasons):,} items are too long for the server, "
            "which refused them or read only a part. Use fewer shots or a lower max_words, or give "
            "the server a longer context; a sweep then asks again with --retry_refused"
        )
    check_some_were_answered(reasons)


def rough_error(blocks: int, unreached: Sequence[str]) -> str:
    """Returns what to say of a run with few blocks, or with too few for all its templates."""
    said = []
    if blocks == 1:
        said.append("rough error from the items of 1 block alone")
    elif blocks < ROUGH_BELOW:
        said.append(f"rough error from {blocks} blocks")
    if unreached:
        said.append(f"templates not reached: {', '.join(unreached)}")
    return ", ".join(said)


def warnings_for(
    description: Description,
    gold: np.ndarray,
    pred: np.ndarray,
    scores: np.ndarray | None,
    invalid: np.ndarray | None = None,
    unlisted: np.ndarray | None = None,
) -> list[str]:
    labels, signature = description.labels, description.signature
    found = []
    if is_collapsed(gold, pred, labels):
        counts = np.bincount(pred[pred >= 0])
        top = [index for index in np.argsort(-counts)[:3] if counts[index]]
        shares = ", ".join(f"{labels.names[i]} {counts[i] / len(pred):.0%}" for i in top)
        missed = np.flatnonzero(_rarely_predicted(gold, pred, labels))
        rare = ", ".join(labels.names[index] for index in missed[:3]) + (
            " and others" if missed[3:].size else ""
        )
        is_raw = signature.calibration == DEFAULTS["calibration"]
        also = ", or calibration=batch or log_batch" if is_raw else ""
        found.append(
            f"predictions collapse onto some of the classes ({shares}), and almost never give "
            f"{rare}. The model probably prefers some label words whatever the text; "
            f"try {'more shots' if signature.per_class else 'another template'}{also}."
        )
    found += _reply_warnings(description, pred, invalid, unlisted)
    if scores is None or labels.multilabel or not len(scores := _answered(scores)):
        return found
    if (ties := share_of_ties(scores)) > TIES_ABOVE:
        found.append(
            f"the model gives several labels the same top score on {ties:.0%} of the items, and "
            "the first of them wins."
        )
    if mass := unlikely_labels(description, scores):
        untried = {
            "shots": not signature.shots,
            "a chat model's --apply_chat_template": not signature.chat,
            "another template": True,
        }
        found.append(
            f"the model gives every label almost no probability (median log-probability "
            f"{mass:.1f} together), so the prompt may not suit it. Try "
            f"{', or '.join(advice for advice, is_untried in untried.items() if is_untried)}."
        )
    return found


def _reply_warnings(
    description: Description,
    pred: np.ndarray,
    reasons: np.ndarray | None,
    unlisted: np.ndarray | None,
) -> list[str]:
    found = []
    share = (pred < 0).reshape(len(pred), -1).any(axis=1).mean()
    cut_off, refused = (
        0 if reasons is None else (reasons == each).mean()
        for each in (Reason.CUT_OFF, Reason.REFUSED)
    )
    if refused:
        found.append(f"the server refused {refused:.1%} of the items, which count as wrong.")
    if cut_off > CUT_OFF_ABOVE:
        found.append(
            f"{cut_off:.0%} of the answers were cut off before a label, and count as wrong. Raise "
            "the limit with --gen_kwargs max_tokens=N."
        )
    if (unread := share - cut_off - refused) > INVALID_ABOVE:
        signature = description.signature
        can_ask = signature.mode_info.lists_tokens and "ask_for" not in signature.as_dict()
        found.append(
            f"{unread:.0%} of the answers name no label or several, and count as wrong. "
            + ("Try more shots, or the option ask_for." if can_ask else "Try more shots.")
        )
    if unlisted is not None and unlisted.any():
        found.append(
            f"{unlisted.mean():.0%} of the labels' scores are upper bounds, because the server did "
            "not list their tokens. That leaves the top label as it is, but not a calibrated one."
        )
    return found
