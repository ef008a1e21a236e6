"""Predictions made elsewhere: the items to hand out, and a file of answers as a `System`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from textclf_tasks.corpora.corpus import Example, Item, normalise
from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.records.identity import Model
from textclf_tasks.lab.systems.interface import Job, Predictions
from textclf_tasks.lab.systems.prediction_files import ID, SHOTS, TEXT, PredictionFile, decoded
from textclf_tasks.lab.systems.predictions import MARGINS, checked
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.spec.seams import IMPORTED


def item_rows(examples: Sequence[Example], shots: Shots) -> Iterator[dict[str, Any]]:
    for item in examples:
        row: dict[str, Any] = {ID: item.id, TEXT: item.text}
        if item.fold is not None:
            row["fold"] = item.fold
        if shots.count:
            row[SHOTS] = list(map(_shot, shots.for_item(item)))
        yield row


def _shot(shot: Example) -> dict[str, Any]:
    label = shot.label if isinstance(shot.label, str) else list(shot.label)
    return {ID: shot.id, TEXT: shot.text, "label": label}


class ImportedPredictions:
    def __init__(self, name: str, file: PredictionFile, kind: str) -> None:
        if not name.strip():
            raise TextclfError("--name must say whose predictions these are")
        self._file, self._kind = file, kind
        self.identity = Model(name.strip(), IMPORTED, display_name=name.strip())

    def signed(self, job: Job) -> dict[str, Any]:
        fields = job.shots.signed() if job.shots else {}
        # Whatever made them may be random in itself, so that each seed is a run of its own.
        return fields | {"mode": IMPORTED, "seed": job.seed}

    def predict(self, job: Job) -> Predictions:
        file = self._file
        for item in job.items:
            self._check_echo(item, job)
        values = [file.rows[item.id].value for item in job.items]
        given = Predictions(values) if file.has_scores else Predictions(answers=values)
        predictions = checked(given, len(values), job.labels, self._kind, str(file.path))
        # Not signed: the same predictions, declared otherwise, must not become a second run.
        return replace(predictions, details={"margins": self._kind == MARGINS})

    def _check_echo(self, item: Item, job: Job) -> None:
        """A row that still has its text or shots must have this run's."""
        row = self._file.rows[item.id]
        if row.text and normalise(str(row.text)) not in map(normalise, (item.text, item.original)):
            raise TextclfError(
                f"{row.where}: the text is not that of item {item.id}. If the data has changed "
                "since `textclf items`, predict again; if you only edited texts, drop that column"
            )
        own = list(map(_shot, job.shots.for_item(item))) if job.shots else []
        if row.shots not in (None, "") and decoded(row.shots) not in (own, len(own), str(len(own))):
            raise TextclfError(
                f"{row.where}: its shots are not this run's. Give `import` the --shots, --seed and "
                "other options that you gave `items`; if you only edited them, drop that column"
            )


def items_covered(file: PredictionFile, items: Sequence[Example], split: str) -> int:
    """How many items the file predicts. They must be the first so many, which are a fair sample."""
    known = {item.id for item in items}
    for item, row in file.rows.items():
        if item not in known:
            raise TextclfError(
                f"{row.where}: {item!r} is not the id of a {split} item, such as {items[0].id!r}; "
                "check --task and --split"
            )
    missing = [item.id for item in items[: len(file.rows)] if item.id not in file.rows]
    if missing:
        raise TextclfError(
            f"{file.path} skips items, first {missing[0]!r}. Predict them all, or the first N that "
            "`textclf items --limit N` lists; leave a prediction empty to count it as wrong"
        )
    return len(file.rows)
