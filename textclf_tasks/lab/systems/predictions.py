"""Puts what a system has predicted in a record's terms, and checks it if we did not write it."""

from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from textclf_tasks.corpora.splits import COPY_COLUMN
from textclf_tasks.errors import TextclfError, choose
from textclf_tasks.lab.runs.answers import ANSWER_COLUMN, reply_columns
from textclf_tasks.lab.runs.run import COLUMNS, as_stored
from textclf_tasks.lab.systems.interface import Predictions
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.prompting.replies import INVALID
from textclf_tasks.spec.labels import LabelSpace

MARGINS, LOG_PROBABILITIES, PROBABILITIES = "margins", "log_probabilities", "probabilities"
SCORE_KINDS = (MARGINS, LOG_PROBABILITIES, PROBABILITIES)
_LEAST_PROBABILITY = 1e-30

Fault = Callable[[str], TextclfError]


def checked(returned: Any, count: int, labels: LabelSpace, kind: str, source: str) -> Predictions:
    """Returns valid `Predictions`, given those, a row of scores for each item, or its class."""

    def fault(what: str) -> TextclfError:
        return TextclfError(f"{source} gave {what}")

    if not isinstance(returned, Predictions):
        if hasattr(returned, "columns") and len(returned.columns) == 1:
            returned = returned.squeeze("columns")
        numbers = _numbers(returned)
        is_matrix = numbers is not None and numbers.ndim == 2 and numbers.size
        returned = Predictions(returned) if is_matrix else Predictions(answers=returned)
    if (returned.scores is None) == (returned.answers is None):
        raise fault("neither scores nor classes" if returned.scores is None else "both; give one")
    for each in (returned.scores, returned.answers):
        _check_row_order(each, fault)
    columns = {name: _column(name, each, count, fault) for name, each in returned.columns.items()}
    if returned.scores is None:
        classes = _classes(returned.answers, count, labels, fault)
        return Predictions(answers=classes, columns=columns)
    return Predictions(_scores(returned.scores, count, labels, kind, fault), columns=columns)


def _check_row_order(rows: Any, fault: Fault) -> None:
    """Refuses a pandas table that has been sorted, since rows are read by position."""
    index = list(rows.index) if hasattr(rows, "iloc") else []
    if set(index) == set(range(len(index))) and index != sorted(index):
        raise fault("rows whose index is out of order; end with .sort_index(), or .to_numpy()")


def _numbers(values: Any) -> np.ndarray | None:
    try:
        array = np.asarray(values)
    except (TypeError, ValueError):
        return None
    return array if array.dtype.kind in "biuf" else None


def _in_class_order(frame: Any, labels: LabelSpace, fault: Fault) -> np.ndarray:
    """Returns a DataFrame's values, given columns named by the classes or by their indices."""
    given = list(frame.columns)
    indices = list(range(len(labels)))
    folded = [str(each).strip().casefold() for each in given], list(map(str.casefold, labels.names))
    namings: list[tuple[Any, Any]] = [(given, labels.names), (given, indices), folded]
    for offered, wanted in namings:
        if len(offered) == len(wanted) and set(offered) == set(wanted):
            return np.asarray(frame)[:, [offered.index(each) for each in wanted]]
    raise fault(
        f"scores in the columns {', '.join(map(str, given[:30]))}; name them "
        f"{', '.join(labels.names[:30])}, or return .to_numpy() if they are in that order"
    )


def _scores(given: Any, count: int, labels: LabelSpace, kind: str, fault: Fault) -> np.ndarray:
    if hasattr(given, "columns"):
        given = _in_class_order(given, labels, fault)
    numbers, shape = _numbers(given), (count, len(labels))
    if numbers is None or numbers.shape != shape:
        found = "that are no table of numbers"
        if numbers is not None:
            found = f"in the shape {numbers.shape}"
        raise fault(
            f"scores {found}; it needs {shape}: a row for each item of the job, and a column "
            "for each class, even one that the training examples lack"
        )
    scores = numbers.astype(float)
    if np.isnan(scores).any():
        raise fault(f"a score that is NaN, in row {np.isnan(scores).any(axis=1).argmax() + 1}")
    are_shares = scores.min() >= 0 and scores.max() <= 1
    if kind == PROBABILITIES:
        if not are_shares:
            raise fault("probabilities that are not from 0 to 1")
        # A probability of 0 needs a finite logarithm, below that of any other.
        least = min(_LEAST_PROBABILITY, scores[scores > 0].min(initial=1) / 2) or np.nextafter(0, 1)
        against = np.maximum(1 - scores, _LEAST_PROBABILITY) if labels.multilabel else 1
        scores = np.log(scores.clip(least) / against)
    elif kind == LOG_PROBABILITIES and are_shares and np.allclose(scores.sum(axis=1), 1, atol=0.01):
        raise fault(f"{kind} whose rows sum to 1; declare them as {PROBABILITIES}")
    elif labels.multilabel and are_shares and not np.isin(scores, (0, 1)).all():
        raise fault(
            f"{kind} that all lie from 0 to 1, which would turn every label on; "
            f"if they are {PROBABILITIES}, declare them so"
        )
    scores = as_stored(scores)
    if not labels.multilabel and not np.isfinite(scores.max(axis=1)).all():
        raise fault("a row whose best score is infinite")
    return scores


def _classes(given: Any, count: int, labels: LabelSpace, fault: Fault) -> np.ndarray:
    if isinstance(given, str | dict) or not isinstance(given, Iterable):
        raise fault(f"a {type(given).__name__}, and not a class or a row of scores for each item")
    predicted = list(given)
    if len(predicted) != count:
        raise fault(f"{len(predicted):,} predictions for {count:,} items")
    positions = {name: index for index, name in enumerate(labels.names)}

    def index(value: Any) -> int:
        if isinstance(value, str):
            if value not in positions:
                try:
                    positions[value] = positions[choose("class", str(value), labels.names)]
                except TextclfError as error:
                    raise fault(f"an {error}") from None
            return positions[value]
        if isinstance(value, Integral | np.bool_) and 0 <= int(value) < len(labels):
            return int(value)
        raise fault(f"{value!r}, which is no class's name, nor an index under {len(labels)}")

    def row(value: Any) -> list[int]:
        if isinstance(value, str) or not isinstance(value, Iterable):
            raise fault(f"{value!r}, and not a list of the labels that apply")
        names = list(value)
        if not all(isinstance(name, str) for name in names):
            raise fault(f"{value!r}; name the labels that apply, or give a score for each label")
        chosen = set(map(index, names))
        return [int(number in chosen) for number in range(len(labels))]

    if labels.multilabel:
        invalid = [INVALID] * len(labels)
        return np.array([invalid if each is None else row(each) for each in predicted])
    return np.array([INVALID if each is None else index(each) for each in predicted])


def _column(name: str, values: Any, count: int, fault: Fault) -> np.ndarray:
    if not str(name).isidentifier() or name in ("id", COPY_COLUMN, *COLUMNS):
        raise fault(f"a column named {name!r}; choose a plain name that records do not use")
    numbers = _numbers(values)  # and no text, because records are shared
    if numbers is None or numbers.ndim not in (1, 2) or len(numbers) != count or not numbers.size:
        raise fault(f"a column {name!r} that is not a number, or a row of them, for each item")
    return numbers


def with_answer_keys(row: dict[str, Any], keys: Sequence[int], plan: PromptPlan) -> dict[str, Any]:
    """Returns the row with the keys of the item's stored answers. Those of probes come last."""
    if "invalid" not in row:
        return row
    if not plan.task.labels.multilabel:
        return row | {ANSWER_COLUMN: keys[0]}
    return row | {ANSWER_COLUMN: np.broadcast_to(keys, len(plan.task.labels))}  # or one for all


def predictions_from(rows: Sequence[dict[str, Any]], **others: Any) -> Predictions:
    scores, pred, prior = (
        np.array([row[key] for row in rows]) if key in rows[0] else None
        for key in ("scores", "pred", "prior")
    )
    return Predictions(scores, pred, reply_columns(rows), prior, **others)
