"""What models wrote. It may quote private text, so it lies beside the records and not in them."""

import json
import math
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.records.run import Run
from textclf_tasks.prompting.blocks import BLOCK_COLUMN
from textclf_tasks.prompting.replies import USAGE, Reason, Reply
from textclf_tasks.prompting.shots import ORDER_COLUMN
from textclf_tasks.spec.digest import digest

ANSWERS_FILE = "answers.sqlite"
ANSWERS_FORMAT = 1
ANSWER_COLUMN = "answer"  # a record's column of keys
_COLUMNS = {
    "invalid": np.int8,
    **dict.fromkeys(("unlisted", *USAGE), np.float32),
    ANSWER_COLUMN: np.int64,
    ORDER_COLUMN: np.int16,
    BLOCK_COLUMN: np.int32,
}
_TOKENS_SHOWN = 5
_REASONS = {int(reason): str(reason) for reason in Reason if reason}


def answer_key(*parts: object) -> int:
    """Returns the signed 64-bit key under which an answer is stored."""
    return int(digest(parts, 16), 16) - 2**63


def reply_columns(rows: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """Returns the columns that a record keeps of each item's replies, with NaN for unknowns."""
    return {
        name: np.array([row.get(name, np.nan) for row in rows], dtype=dtype)
        for name, dtype in _COLUMNS.items()
        if any(name in row for row in rows)
    }


class AnswerStore:
    """A folder's answers, in an SQLite file that the first one creates. Processes may share it."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / ANSWERS_FILE
        self._database: sqlite3.Connection | None = None

    def __contains__(self, key: int) -> bool:
        return self._stored(key) is not None

    def get(self, key: int) -> Reply | None:
        if (stored := self._stored(key)) is None:
            return None
        values = json.loads(stored)
        return Reply(**values | {"top": tuple(map(tuple, values.get("top", ())))})

    def update(self, replies: Mapping[int, Reply]) -> None:
        if not replies:
            return
        rows = [(key, json.dumps(_without_defaults(reply))) for key, reply in replies.items()]
        with self._opened() as database, database:
            # The first answer stands: a record may already rest on it.
            database.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?)", rows)

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def _stored(self, key: int) -> str | None:
        if not self._database and not self.path.exists():
            return None
        with self._opened() as database:
            row = database.execute("SELECT reply FROM answers WHERE key = ?", (key,)).fetchone()
        return row and row[0]

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            self._database = self._database or self._connect()
            yield self._database
        except sqlite3.Error as error:
            raise TextclfError(
                f"cannot use the answers in {self.path}: {error}. If the file is damaged, move it "
                "away, and they will be asked for again"
            ) from error

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self.path, timeout=60)
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > ANSWERS_FORMAT:
            raise TextclfError(f"a newer textclf-tasks wrote {self.path}; upgrade to read it")
        if not version:
            database.executescript(
                "CREATE TABLE IF NOT EXISTS answers (key INTEGER PRIMARY KEY, reply TEXT NOT NULL);"
                f"PRAGMA user_version = {ANSWERS_FORMAT};"
            )
        return database


def _without_defaults(reply: Reply) -> dict[str, Any]:
    values = ((each, getattr(reply, each.name)) for each in fields(Reply))
    return {field.name: value for field, value in values if value != field.default}


def answers_of(runs: Sequence[Run], notes: list[str]) -> dict[Run, list[dict[str, Any]]]:
    """Returns each run's stored answers: a row per item, or per label of a multi-label item."""
    found = {}
    for run in sorted(runs, key=lambda run: str(run.path)):
        if not run.path or run.reply_column(ANSWER_COLUMN) is None:
            continue
        with closing(AnswerStore(run.path.parent)) as store:
            if store.path.exists():
                found[run] = list(_rows(run, store))
            else:
                notes.append(f"The answers of {run.path} are in {store.path}, which is missing.")
    if not found:
        message = (
            "these runs have no stored answers. A sweep keeps them in the modes generate "
            "and top_logprobs; lm_eval --log_samples writes its own to samples_*.jsonl"
        )
        raise TextclfError("\n".join([message, *notes]))
    return found


def _rows(run: Run, store: AnswerStore) -> Iterator[dict[str, Any]]:
    labels = run.description.labels
    names = ("no", "yes") if labels.multilabel else labels.names
    columns = run.gold, run.pred, run.columns[ANSWER_COLUMN]
    for row, item in enumerate(run.ids):
        reason = _REASONS.get(int(run.columns["invalid"][row]), "invalid")
        questions = zip(*(column[row].reshape(-1).tolist() for column in columns), strict=True)
        for index, (gold, pred, key) in enumerate(questions):
            yield {
                "id": f"{item} {labels.names[index]}" if labels.multilabel else item,
                "gold": names[gold],
                "predicted": names[pred] if pred >= 0 else "",
                "invalid": reason if pred < 0 else "",
                **_answer_fields(store.get(key) or Reply("(not in the file)")),
            }


def _answer_fields(reply: Reply) -> dict[str, Any]:
    top = (f"{token!r} {math.exp(logprob):.1%}" for token, logprob in reply.top[:_TOKENS_SHOWN])
    return {
        "answer": reply.text,
        "reasoning": reply.reasoning,
        "first_tokens": ", ".join(top),
        "finish": reply.finish,
        **{name: getattr(reply, name) for name in USAGE},
    }
