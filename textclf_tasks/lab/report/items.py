"""Each item's gold label and each system's prediction: as a table, and packed for the page."""

import base64
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from textclf_tasks.corpora.corpus import Example
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.analysis.breakdown import Breakdown, in_words, shortened
from textclf_tasks.lab.report.contents import Report
from textclf_tasks.lab.runs.formatting import escape_formula
from textclf_tasks.lab.runs.naming import ItemSet
from textclf_tasks.lab.runs.run import Run

MOST_TEXTS = 50_000  # on the page; items.csv has them all
WITHHELD = "This report quotes none of these texts. To see them, make it with --texts."
_NEEDS_QUOTES = re.compile('[",\r\n]').search
_REPEATS = ("seed", "order", "epoch")


def repeat_names(run: Run) -> list[str]:
    signed = run.signature.as_dict()
    return [f"{key} {signed[key]}" for key in _REPEATS if key in signed]


def _numbered(answers: np.ndarray, run: Run, numbers: dict[str, int]) -> np.ndarray:
    """Returns each answer's number in `numbers`, to which it adds new answers in words."""
    distinct, inverse = np.unique(
        answers, axis=0 if answers.ndim > 1 else None, return_inverse=True
    )
    words = (in_words(each, run.description.labels.names) for each in distinct)
    return np.array([numbers.setdefault(w, len(numbers)) for w in words], int)[inverse.ravel()]


def _named_runs(report: Report) -> Iterator[tuple[str, Run]]:
    boards = (board for board in report.boards if not board.setting.chosen_on_dev)
    columns = (column for board in boards for column in board.tasks.values())
    runs = [
        (e.system, run) for c in columns for e in c.all_entries for run in e.runs if run.has_items
    ]
    templates = grouped(
        {(r.signature.task, r.template_name) for _, r in runs}, lambda pair: pair[0]
    )
    for system, run in runs:
        shots, names = run.signature.shots, templates[run.signature.task]
        template = run.template_name if sum(bool(name) for _, name in names) > 1 else ""
        parts = system, "all data" if shots is None else f"{shots}-shot", template
        yield ", ".join([*filter(None, parts), *repeat_names(run)]), run


def items_csv(report: Report) -> str:
    """Returns a row for each item, and a column for each run. An empty cell was not scored."""
    named = list(_named_runs(report))
    columns = {name: number for number, name in enumerate(dict(named), 1)}
    texts = ["text"] if any(report.quotes(run) for _, run in named) else []
    lines = [",".join(map(_quoted, ["task", "data", "split", "id", *texts, "gold", *columns]))]
    for items, runs_of_split in grouped(named, lambda pair: _whole_split(pair[1])).items():
        runs_of_split.sort(key=lambda pair: len(pair[1].ids))  # Of equal runs, the larger prevails.
        ids = {run.signature.items: run.ids for _, run in reversed(runs_of_split)}
        row_of = {item: row for row, item in enumerate(dict.fromkeys(chain(*ids.values())))}
        rows = {key: np.array([row_of[item] for item in each]) for key, each in ids.items()}
        numbers, table = {"": 0}, np.zeros((len(row_of), 1 + len(columns)), dtype=int)
        for name, run in runs_of_split:
            table[rows[run.signature.items], 0] = _numbered(run.gold, run, numbers)
            table[rows[run.signature.items], columns[name]] = _numbered(run.pred, run, numbers)
        cells = np.array(list(map(_quoted, numbers)), dtype=object)[table].tolist()
        known = _quoted_items(report, runs_of_split[-1][1])
        for item, answers in zip(row_of, cells, strict=True):
            shown = [known[item].text if item in known else ""] if texts else []
            start = items.task, items.data, items.split, item, *shown
            lines.append(",".join([*map(_quoted, start), *answers]))
    return "\r\n".join([*lines, ""])


def _quoted_items(report: Report, run: Run) -> dict[str, Example]:
    return report.lookup.items(run) if report.quotes(run) else {}


def _quoted(text: str) -> str:
    """Quotes a cell. `csv` would do so anew for each of a million cells that are mostly equal."""
    text = escape_formula(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES(text) else text


def _whole_split(run: Run) -> ItemSet:
    return ItemSet.of(run)._replace(version=0, n=0, items="", items_per_block=0)


def mistakes_data(report: Report, detailed: Sequence[Breakdown]) -> dict[str, Any]:
    """Returns each item set, and each run's mistakes in it, the most confident first."""
    sets: list[dict[str, Any]] = []
    runs: dict[Breakdown, dict[str, Any]] = {}
    room = MOST_TEXTS
    for breakdowns in grouped(detailed, lambda each: ItemSet.of(each.run)).values():
        first, numbers = breakdowns[0].run, dict[str, int]()
        for each in breakdowns:
            said = _numbered(each.run.pred[each.wrong], first, numbers)
            runs[each] = {"set": len(sets), "rows": _packed(each.wrong), "said": _packed(said)}
            if each.confidence is not None:
                runs[each]["sure"] = _packed(np.rint(100 * each.confidence).astype(int))
        known = _quoted_items(report, first)
        missed = np.unique(np.concatenate([each.wrong for each in breakdowns]))[
            : room if known else 0
        ]
        texts = {row: shortened(known[first.ids[row]].text) for row in missed.tolist()}
        gold, room = _packed(_numbered(first.gold, first, numbers)), room - len(texts)
        sets.append({"ids": list(first.ids), "texts": texts, "gold": gold, "answers": [*numbers]})
        if not report.quotes(first):
            sets[-1]["withheld"] = WITHHELD
    return {"sets": sets, "runs": [runs[each] for each in detailed]}


def _packed(numbers: np.ndarray) -> tuple[int, str]:
    """Returns the bytes that each number takes, and the numbers in base 64."""
    width = np.min_scalar_type(numbers.max(initial=0)).itemsize
    return width, base64.b64encode(numbers.astype(f"<u{width}").tobytes()).decode()
