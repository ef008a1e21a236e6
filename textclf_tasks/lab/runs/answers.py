"""A model's answers as a record's columns, and the stored answers as rows."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from textclf_tasks.backends.hosted.answer_store import AnswerStore
from textclf_tasks.corpora.splits import COPY_COLUMN
from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.runs.run import COLUMNS, Run, validated
from textclf_tasks.prompting.blocks import BLOCK_COLUMN
from textclf_tasks.prompting.replies import USAGE, Reason, Reply
from textclf_tasks.prompting.shots import ORDER_COLUMN
from textclf_tasks.scoring.outcomes import LoggedRun

ANSWER_COLUMN = "answer"  # a record's column of keys
_COLUMNS = {
    "invalid": np.int8,
    **dict.fromkeys(("unlisted", *USAGE), np.float32),
    ANSWER_COLUMN: np.int64,
    ORDER_COLUMN: np.int16,
    BLOCK_COLUMN: np.int32,
    COPY_COLUMN: np.int32,
}
_TOKENS_SHOWN = 5
_REASONS = {int(reason): str(reason) for reason in Reason if reason}


def reply_columns(rows: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """Returns the columns that a record keeps of each item's replies, with NaN for unknowns."""
    return {
        name: np.array([row.get(name, np.nan) for row in rows], dtype=dtype)
        for name, dtype in _COLUMNS.items()
        if any(name in row for row in rows)
    }


def run_from_logs(header: Mapping[str, Any], rows: list[dict[str, Any]], path: Path) -> Run:
    """Returns the run whose items a harness logged, given the `Run` fields of its header."""
    logged = LoggedRun(header["description"], rows)
    if rows[0].get("pred") is None and logged.decision.needs_plugin:
        raise ValueError(f"it was logged before {logged.decision.calibration} adjusted its scores")
    columns: dict[str, Any] = {
        name: values.astype(dtype)
        for name, dtype in COLUMNS.items()
        if (values := logged.column(name)) is not None
    }
    ids = [sys.intern(row["id"]) for row in rows]
    return validated(Run(**header, ids=ids, **columns, columns=reply_columns(rows), path=path))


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
            "and top_logprobs; lm_eval --log_samples writes its own to samples_*.jsonl, and "
            "`inspect view` shows Inspect's"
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
            reply = store.get(key) or Reply("(not in the file)")
            if labels.multilabel and run.signature.mode_info.decides:  # One reply has them all.
                words = {each[index] for each in run.description.words_by_template}
                reply = replace(reply, top=tuple(("yes", p) for w, p in reply.top if w in words))
            yield {
                "id": f"{item} {labels.names[index]}" if labels.multilabel else item,
                "gold": names[gold],
                "predicted": names[pred] if pred >= 0 else "",
                "invalid": reason if pred < 0 else "",
                **_answer_fields(reply),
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
