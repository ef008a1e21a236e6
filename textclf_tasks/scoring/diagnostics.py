"""Signs that a score says more about the set-up than about the model."""

from collections.abc import Iterable, Sequence

import numpy as np

from textclf_tasks.errors import TextclfError
from textclf_tasks.prompting.blocks import ROUGH_BELOW
from textclf_tasks.prompting.replies import Reason
from textclf_tasks.spec.catalog import GROUP, ROBUST, ROBUST_GROUP, builtin_paths, suite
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
    actual = np.bincount(gold, minlength=len(labels)) / len(gold)
    predicted = np.bincount(pred[pred >= 0], minlength=len(labels)) / (pred >= 0).sum()
    return bool(actual[predicted < RARELY_PREDICTED_BELOW * actual].sum() >= COLLAPSED_ABOVE)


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


def check_some_were_answered(reasons: np.ndarray | None) -> None:
    if reasons is not None and np.isin(reasons, (Reason.REFUSED, Reason.TOO_LONG)).all():
        raise TextclfError(
            "the server refused every request, so there is no score. Check the account and the "
            "prompts; a sweep then asks again with --retry_refused"
        )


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


def one_draw_warning(tasks: Iterable[str]) -> str:
    """Returns what to say after a few-shot run of these tasks, with one set of shots."""
    plain = list(dict.fromkeys(tasks))
    robust = [f"{name}{ROBUST}" for name in plain]
    if set(robust) == set(suite(ROBUST_GROUP)):
        plain, way = [GROUP], ROBUST_GROUP
    else:
        way = ", ".join(robust) if set(robust) <= set(builtin_paths()) else "items_per_block=20"
    lead = f"The standard error of {', '.join(plain)} leaves out the choice of shots"
    return f"{lead}; to include it, use {way}."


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
        is_raw = signature.calibration == DEFAULTS["calibration"]
        also = ", or calibration=batch or log_batch" if is_raw else ""
        found.append(
            f"predictions collapse onto some of the classes ({shares}). The model probably "
            f"prefers those label words whatever the text; try another template{also}."
        )
    found += _reply_warnings(description, pred, invalid, unlisted)
    if scores is None or labels.multilabel or not len(scores := _answered(scores)):
        return found
    ties = ((scores == scores.max(axis=1, keepdims=True)).sum(axis=1) > 1).mean()
    if ties > TIES_ABOVE:
        found.append(
            f"{ties:.0%} of the items tie for the top label, and the first one wins. The likely "
            "cause is half precision (use dtype=float32), or label words that tokenise alike."
        )
    if mass := unlikely_labels(description, scores):
        found.append(
            f"the model gives every label almost no probability (median log-probability "
            f"{mass:.1f} together). The prompt may not suit it (try shots or "
            "--apply_chat_template), or its weights are damaged, as flan-t5's are by "
            "--model hf (use --model textclf_hf)."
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
    cut_off = 0 if reasons is None else (reasons == Reason.CUT_OFF).mean()
    if cut_off > CUT_OFF_ABOVE:
        found.append(
            f"{cut_off:.0%} of the answers were cut off before a label, and count as wrong. Raise "
            "the limit, as with --gen_kwargs max_tokens=512."
        )
    if share - cut_off > INVALID_ABOVE:
        lists_tokens = description.signature.mode_info.lists_tokens
        found.append(
            f"{share - cut_off:.0%} of the answers name no label or several, and count as wrong. "
            + ("Try more shots, or the option ask_for." if lists_tokens else "Try more shots.")
        )
    if unlisted is not None and unlisted.any():
        found.append(
            f"{unlisted.mean():.0%} of the labels' scores are upper bounds, because the server did "
            "not list their tokens. That leaves the top label as it is, but not a calibrated one."
        )
    return found
