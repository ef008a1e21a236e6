"""The columns that `predict` adds to a row."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from textclf_tasks.corpora.tables.table import normalise_name
from textclf_tasks.lab.own_data.predict.unlabelled import Cells, InputRow
from textclf_tasks.prompting.replies import Reason
from textclf_tasks.spec.table_source import TableSource
from textclf_tasks.spec.task import TaskSpec

AUTOMATIC, REVIEW = "automatic", "review"
NO_ANSWER = "the model gave no valid answer"
_REASONS: dict[int, str] = {
    Reason.CUT_OFF: "the answer was cut off at the limit on tokens",
    Reason.REFUSED: "the server refused it",
    Reason.TOO_LONG: "the prompt is too long for the model",
}


class Columns:
    def __init__(
        self, task: TaskSpec, has_scores: bool, threshold: float | None, has_lists: bool
    ) -> None:
        self._names, self._has_scores, self._threshold = task.labels.names, has_scores, threshold
        separators = task.dataset.label_separator if isinstance(task.dataset, TableSource) else ""
        self._separator = "" if has_lists else separators[:1]
        self.kinds: dict[str, type] = {"prediction": list if separators and has_lists else str}
        self.kinds |= {"confidence": float} if has_scores else {}
        self.kinds |= {"reason": str} if threshold is None else {"decision": str, "reason": str}
        self.reasons, self.automatic = Counter[str](), 0

    def named_apart_from(self, theirs: Sequence[str]) -> dict[str, type]:
        """Returns our columns' names and types. If the file has one, all of ours get a number."""
        taken = set(map(normalise_name, theirs))
        endings = (f"_{number}" if number > 1 else "" for number in count(1))
        ending = next(e for e in endings if taken.isdisjoint(name + e for name in self.kinds))
        return {name + ending: kind for name, kind in self.kinds.items()}

    def rows(
        self, lines: Iterable[InputRow], predictions: Iterable[tuple[Any, float, int]]
    ) -> Iterator[tuple[Cells, list[Any]]]:
        for line, (pred, confidence, why) in zip(lines, predictions, strict=True):
            row: list[Any] = [self._named(pred)]
            reason = line.reason or (_REASONS.get(why, NO_ANSWER) if row[0] is None else "")
            if self._has_scores:
                row.append(round(confidence, 6) if math.isfinite(confidence) else None)
            if self._threshold is not None:
                is_sure = confidence > self._threshold
                self.automatic += is_sure
                row.append(AUTOMATIC if is_sure else REVIEW)
            if reason:
                self.reasons[reason] += 1
            yield line.cells, [*row, reason or None]

    def _named(self, pred: int | list[int]) -> str | list[str] | None:
        if isinstance(pred, int):
            return self._names[pred] if pred >= 0 else None
        if min(pred) < 0:
            return None
        names = [name for name, applies in zip(self._names, pred, strict=True) if applies]
        return self._separator.join(names) if self._separator else names
