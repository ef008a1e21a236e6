"""Predictions made elsewhere: the items to hand out, and a file of predictions as a `System`."""

import ast
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from textclf_tasks.corpora.corpus import Example, Item, normalise
from textclf_tasks.corpora.tables.files import open_table, table_query
from textclf_tasks.corpora.tables.labels import Classes, labels_in
from textclf_tasks.corpora.tables.table import check_row_count, normalise_name
from textclf_tasks.errors import TextclfError, unknown
from textclf_tasks.lab.runs.identity import Model
from textclf_tasks.lab.runs.run import RunDetails
from textclf_tasks.lab.systems.interface import Job, Predictions, System
from textclf_tasks.lab.systems.predictions import MARGINS, checked
from textclf_tasks.prompting.blocks import BLOCK_COLUMN
from textclf_tasks.prompting.plan import describe_run
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.seams import IMPORTED
from textclf_tasks.spec.signature import Description
from textclf_tasks.spec.table_source import FileLayout
from textclf_tasks.spec.task import TaskSpec

ID, SCORES, TEXT, SHOTS = "id", "scores", "text", "shots"
_PREDICTION_COLUMN = re.compile(r"labels?|(.*[_ ])?pred(icted|ictions?|s)?([_ ](label|class))?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)


class PredictionRow(NamedTuple):
    where: str
    value: Any  # a class, a list of labels, None for no prediction, or a row of scores
    # What the row still holds of the item that `textclf items` wrote.
    text: Any
    shots: Any


class PredictionFile:
    """A table of predictions, read into `rows` by item id."""

    def __init__(self, path: Path, task: TaskSpec, column: str | None, layout: FileLayout) -> None:
        key = "1" if layout.no_header else ID
        self.path, self._task = path, task
        names, words = task.labels.names, task.templates[task.default_template].words
        # A label word counts only where it is no class's name.
        by_name = Classes(zip(names, names, strict=True))
        spare = (pair for pair in zip(words, names, strict=True) if pair[0] not in by_name)
        self._classes = Classes([*spare, *zip(names, names, strict=True)])
        with open_table(table_query(path, [key], layout)) as table:
            header = table.names
        if layout.no_header and header[1:] == ["2"]:
            column = column or "2"
        self.columns = (
            [column] if column else self._prediction_columns(header, not layout.no_header)
        )
        self.has_scores = len(self.columns) > 1 or normalise_name(self.columns[0]) == SCORES
        echoed = [name for name in (TEXT, SHOTS) if name in map(normalise_name, header)]
        echoed = [name for name in echoed if name not in map(normalise_name, self.columns)]
        self.rows: dict[str, PredictionRow] = {}
        with open_table(table_query(path, [key, *self.columns, *echoed], layout)) as table:
            for number, values, _ in table.rows:
                self._add(f"{path}, {table.unit} {number}", values, echoed)
        if not self.rows:
            raise TextclfError(f"{path} has no rows of predictions")

    def match(self, items: Sequence[Example], split: str) -> None:
        """Puts the rows under a record's ids. They must be the first items: a fair sample."""
        public = public_ids(items)
        known = {given: item for item, shown in public.items() for given in (item, shown)}
        rows: dict[str, PredictionRow] = {}
        for given, row in self.rows.items():
            if given not in known:
                raise TextclfError(
                    f"{row.where}: {given!r} is not the id of a {split} item, such as "
                    f"{public[items[0].id]!r}; check --task and --split"
                )
            if rows.setdefault(known[given], row) is not row:
                raise TextclfError(f"{row.where}: {given!r} comes twice, under two ids")
        if missing := [item.id for item in items[: len(rows)] if item.id not in rows]:
            first = missing[0] if self.rows.keys() <= public.keys() else public[missing[0]]
            raise TextclfError(
                f"{self.path} skips items, first {first!r}. Predict them all, or the N that "
                "`textclf items --limit N` lists; leave a prediction empty to count it as wrong"
            )
        self.rows = rows

    def _add(self, where: str, values: Sequence[Any], echoed: Sequence[str]) -> None:
        item = str(values[0] or "").strip()
        check_row_count(len(self.rows), self.path)
        if item in self.rows:
            raise TextclfError(f"{where}: {item!r} comes twice; keep one prediction an item")
        end = 1 + len(self.columns)
        cells, echo = list(values[1:end]), dict(zip(echoed, values[end:], strict=True))
        value = self._scores(cells, where) if self.has_scores else self._prediction(cells[0], where)
        self.rows[item] = PredictionRow(where, value, echo.get(TEXT), echo.get(SHOTS))

    def _prediction_columns(self, header: Sequence[str], has_header: bool) -> list[str]:
        """Returns the columns that hold predictions. It never guesses: one may hold gold labels."""
        present = {normalise_name(name): name.strip() for name in header}
        found = [
            [present[key]] for key in present if key == SCORES or _PREDICTION_COLUMN.fullmatch(key)
        ]
        names = self._task.labels.names
        if has_header and all(normalise_name(name) in present for name in names):
            found.append(list(names))
        if len(found) == 1:
            return found[0]
        if found:
            kinds = (repr(each[0]) if len(each) == 1 else "a column per class" for each in found)
            raise TextclfError(
                f"{self.path} has {' and '.join(kinds)}; name the one that holds the predictions "
                "with --column, or remove the others"
            )
        raise TextclfError(
            f"{self.path} needs a column `prediction`, a column `scores`, or a column for each "
            f"class ({', '.join(names[:30])}); it has {', '.join(header) or 'none'}. "
            "Name another with --column; answers to `items --prompts` need that flag here too"
        )

    def _class(self, label: str, where: str) -> str:
        if name := self._classes.of(label):
            return name
        place = f"at {where} (leave it empty to count as wrong; for a model's prose, see --prompts)"
        raise unknown("class", label, self._task.labels.names, place)

    def _prediction(self, cell: Any, where: str) -> Any:
        multilabel = self._task.labels.multilabel
        if isinstance(cell, Mapping) or (isinstance(cell, list) and not multilabel):
            raise TextclfError(f"{where}: a prediction must name a class; scores go in `scores`")
        separators = getattr(self._task.dataset, "label_separator", "")
        labels = labels_in(separators, tuple(cell) if isinstance(cell, list) else cell)
        names = [self._class(label, where) for label in labels]
        return names if multilabel else next(iter(names), None)

    def _scores(self, cells: Any, where: str) -> list[float]:
        names = self._task.labels.names
        if len(cells) == 1:
            # NumPy prints an array with no commas, and Python would read [1 -2] as [-1].
            is_array = isinstance(cells[0], str) and not set(cells[0]) & set(",{")
            cells = cells[0].strip("[] ").split() if is_array else _decoded(cells[0])
        if isinstance(cells, Mapping):
            by_class = {self._class(str(key), where): value for key, value in cells.items()}
            cells = [by_class[name] for name in names if name in by_class]
        if not isinstance(cells, list) or len(cells) != len(names):
            raise TextclfError(f"{where}: it needs a score for each of {', '.join(names[:30])}")
        return [_number(cell, where) for cell in cells]


def _decoded(cell: Any) -> Any:
    """Returns the list or dict that a cell holds as JSON or, from pandas, as Python."""
    for read in (json.loads, ast.literal_eval) if isinstance(cell, str) else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return read(cell)
    return cell


def _number(cell: Any, where: str) -> float:
    text = str(cell).strip()
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if math.isnan(number):
        advice = "; write a decimal point, not a comma" if _DECIMAL_COMMA.fullmatch(text) else ""
        raise TextclfError(f"{where}: the score {text[:40]!r} is not a number{advice}")
    return number


def public_ids(examples: Sequence[Example]) -> dict[str, str]:
    """Maps each id, which may name a class, to one that is made from the item's text alone."""
    seen: Counter[str] = Counter()
    ids = {}
    for each in examples:
        seen[each.text] += 1
        ids[each.id] = f"item-{digest([each.text, seen[each.text]], 16)}"
    return ids


def item_rows(examples: Sequence[Example], shots: Shots) -> Iterator[dict[str, Any]]:
    """Yields the rows of `textclf items`: each item without its label, and its shots."""
    ids, blocks = public_ids(examples), dict[int, int]()
    for item in shots.shuffled(examples):
        row: dict[str, Any] = {ID: ids[item.id], TEXT: item.text}
        if item.fold is not None:
            row["fold"] = item.fold
        if shots.blocks:  # numbered anew, or small blocks would give the order away
            row[BLOCK_COLUMN] = blocks.setdefault(shots.blocks[item.id], len(blocks))
        if shots.count:
            row[SHOTS] = list(map(_shot, shots.for_item(item)))
        yield row


def _shot(shot: Example) -> dict[str, Any]:
    label = shot.label if isinstance(shot.label, str) else list(shot.label)
    return {ID: shot.id, TEXT: shot.text, "label": label}


class ImportedPredictions(System):
    def __init__(self, name: str, file: PredictionFile, kind: str, shots_unknown: bool) -> None:
        self._file, self._kind, self._shots_unknown = file, kind, shots_unknown
        self.identity = Model(name.strip(), IMPORTED, display_name=name.strip())

    def describe(self, job: Job) -> Description:
        fields = job.shots.signed() if job.shots else {}
        # Whatever made them may be random in itself, so that each seed is a run of its own.
        fields |= {"mode": IMPORTED, "seed": job.seed}
        return describe_run(job.task, job.corpus, job.options, job.items, fields)

    def predict(self, job: Job) -> Predictions:
        file = self._file
        for item in job.items:
            self._check_text_and_shots(item, job)
        values = [file.rows[item.id].value for item in job.items]
        given = Predictions(values) if file.has_scores else Predictions(answers=values)
        predictions = checked(given, len(values), job.task.labels, self._kind, str(file.path))
        # Not signed: the same predictions, declared otherwise, must not become a second run.
        details = RunDetails(margins=self._kind == MARGINS, shots_unknown=self._shots_unknown)
        return replace(predictions, details=details)

    def _check_text_and_shots(self, item: Item, job: Job) -> None:
        """Refuses a row whose text or shots, if it still has them, are not this run's."""
        row = self._file.rows[item.id]
        if row.text and normalise(str(row.text)) not in map(normalise, (item.text, item.original)):
            raise TextclfError(
                f"{row.where}: the text is not that of the item with its id. If the data has "
                "changed since `textclf items`, predict again; if you only edited texts, drop "
                "that column"
            )
        shots = list(map(_shot, job.shots.for_item(item))) if job.shots else []
        if row.shots not in (None, "") and _decoded(row.shots) not in (
            shots,
            len(shots),
            str(len(shots)),
        ):
            raise TextclfError(
                f"{row.where}: its shots are not this run's. Give `import` the --shots, --seed and "
                "other options that you gave `items`; if you only edited them, drop that column"
            )
