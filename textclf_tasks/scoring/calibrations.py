"""Our calibrations, and the checks on what any calibration returns.

A report shows a calibration's docstring to its reader.
"""

from collections.abc import Callable, Sequence
from random import Random

import numpy as np

from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.seams import Calibration, register_calibration

_TINY = 1e-300


def log_normalise(scores: np.ndarray) -> np.ndarray:
    return scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True)


@register_calibration("none", per_item=True)
def unchanged(scores: np.ndarray, prior: None) -> np.ndarray:
    return scores


def pooled(scores: np.ndarray) -> np.ndarray:
    """Averages the probes' probabilities and then normalises them, as both papers' code does."""
    return log_normalise(np.logaddexp.reduce(scores, axis=0))


def in_domain_words(texts: Sequence[str], rng: Random) -> list[str]:
    """Returns texts of the usual length, made of the task's words as often as they occur."""
    words = [word for text in texts for word in text.lower().split()]
    length = len(words) // len(texts) + 1
    drawn = ([words[int(rng.random() * len(words))] for _ in range(length)] for _ in range(20))
    return [" ".join([*each, "."]) for each in drawn]


@register_calibration("pmi", probes_cue=True, per_item=True)  # Holtzman et al. 2021
def pmi(scores: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The model's liking for each label word, with no text before it, was taken out."""
    return scores - prior


@register_calibration("contextual", 2, probes=("N/A", "[MASK]", ""), combine=pooled, per_item=True)
def contextual(scores: np.ndarray, prior: np.ndarray) -> np.ndarray:  # Zhao et al. 2021
    """The model's bias was measured on texts with no content, and taken out."""
    return scores - prior


@register_calibration("domain", probes=in_domain_words, combine=pooled, per_item=True)
def domain(scores: np.ndarray, prior: np.ndarray) -> np.ndarray:  # Fei et al. 2023
    """The model's bias was measured on random words of the task, and taken out."""
    return scores - prior


def less_the_mean_of(scores: np.ndarray, prior: None) -> Callable[[np.ndarray, None], np.ndarray]:
    # Zhou et al. 2024 take the argmax of p - mean(p). Adding 1/classes changes no
    # prediction, and makes each row sum to one again.
    mean, even = np.exp(log_normalise(scores)).mean(axis=0), 1 / scores.shape[1]
    return lambda rows, _: np.log(np.maximum(np.exp(log_normalise(rows)) - mean + even, _TINY))


@register_calibration("batch", freeze=less_the_mean_of)
def batch(scores: np.ndarray, prior: None) -> np.ndarray:
    """Each class's scores were lowered by how much the model favoured it over all items."""
    return less_the_mean_of(scores, prior)(scores, prior)


def less_the_mean_log_of(
    scores: np.ndarray, prior: None
) -> Callable[[np.ndarray, None], np.ndarray]:
    mean = log_normalise(scores).mean(axis=0)
    return lambda rows, _: rows - mean


@register_calibration("log_batch", freeze=less_the_mean_log_of)
def log_batch(scores: np.ndarray, prior: None) -> np.ndarray:
    """Each class's mean log score over the items was subtracted from its scores."""
    return less_the_mean_log_of(scores, prior)(scores, prior)


def prior_from_probes(calibration: Calibration, scores: np.ndarray) -> np.ndarray:
    """Combines the probes' rows of scores into one: by default the log of their mean."""
    if calibration.combine:
        row = calibration.call(calibration.combine, scores)
        return _checked(row, scores.shape[1:], f"`combine` of {calibration}")
    return np.logaddexp.reduce(log_normalise(scores), axis=0) - np.log(len(scores))


def calibrated(
    calibration: Calibration, scores: np.ndarray, prior: np.ndarray | None
) -> np.ndarray:
    if calibration.is_probed and prior is None:
        raise TextclfError(f"{calibration} needs the prior of each item")
    if calibration.is_builtin:
        return calibration(scores, prior)

    def adjusted(rows: slice) -> np.ndarray:
        # Copies, because a function may well work in place.
        priors = np.array(prior, dtype=float)[rows] if calibration.is_probed else None
        return _checked(
            calibration(scores[rows].copy(), priors), scores[rows].shape, str(calibration)
        )

    whole = adjusted(slice(None))
    is_checkable = calibration.per_item and len(scores) > 1
    if is_checkable and not np.allclose(whole[:1], adjusted(slice(1)), atol=1e-5):
        raise TextclfError(f"{calibration} reads the other items' rows; drop per_item=True")
    return whole


def _checked(returned: object, shape: tuple[int, ...], source: str) -> np.ndarray:
    """Checks a plugin's result, and rounds it to a record's float32 so that decisions repeat."""
    try:
        values = np.asarray(returned, dtype=np.float32)
    except (TypeError, ValueError):
        values = np.zeros((), dtype=np.float32)
    if values.shape != shape:
        found = f"the shape {values.shape}" if values.ndim else type(returned).__name__
        raise TextclfError(f"{source} returned {found}, not numbers in the shape {shape}")
    if not np.isfinite(values.max(axis=-1)).all():
        raise TextclfError(f"{source} returned NaN, or a row whose best score is infinite")
    return values.astype(float)
