"""Reads the answers to an `OfflineModel`'s requests: a table of texts, or a batch's responses."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from textclf_tasks.backends.hosted.responses import (
    ABORTED,
    Failure,
    FailureKind,
    failure_in,
    finish_of,
    parse_reply,
)
from textclf_tasks.corpora.tables.files import file_digest, open_table, opened_text, table_query
from textclf_tasks.corpora.tables.table import check_row_count, normalise_name
from textclf_tasks.errors import TextclfError, unknown
from textclf_tasks.lab.systems.language_models.offline import Lines
from textclf_tasks.prompting.replies import Reply
from textclf_tasks.spec.credentials import long_keys, scrubbed
from textclf_tasks.spec.table_source import FileLayout

_FINISH = "finish_reason"
Result = tuple[str, str, Reply | Failure]  # where it stands, the request's id, and what came back


class AnswerFiles:
    """The `replies` to some requests, and the last of the `failures` of each one without."""

    def __init__(self, requests: Lines, layout: FileLayout) -> None:
        self._requests, self._layout, self._keys = requests, layout, long_keys({})
        self.replies: dict[str, Reply] = {}
        self.failures: dict[str, list[Failure]] = {}
        self.models: set[str] = set()  # as the responses name them
        self._failed_lines: set[str] = set()

    def read(self, paths: Sequence[Path], is_batch: bool, column: str) -> None:
        """Reads the files, in any order. A prompt that failed twice by its own fault is invalid."""
        # A copy of a file is no second try.
        for path in {file_digest(path) or path: path for path in paths}.values():
            results = self._responses(path) if is_batch else self._texts(path, column)
            for count, (where, request, result) in enumerate(results):
                check_row_count(count, path)
                if isinstance(result, Failure):
                    self.failures.setdefault(request, []).append(result)
                    continue
                reply = result.without(self._keys)
                if _said(self.replies.setdefault(request, reply)) != _said(reply):
                    raise TextclfError(f"{where}: {request} has two different answers; keep one")
        for request, failures in self.failures.items():
            lasting = [each for each in failures if each.finish or each.kind is FailureKind.BLANK]
            if len(lasting) > 1:
                self.replies.setdefault(request, min(lasting, key=str).as_reply())
        if not any(reply.is_answer for reply in self.replies.values()):  # so no prompt is at fault
            self.replies = {k: v for k, v in self.replies.items() if k not in self.failures}

    def _known(self, given: object, where: str) -> str:
        if (request := str(given or "").strip()) not in self._requests:
            raise TextclfError(
                f"{where}: {request[:40]!r} is not the id of a request of this run. Give `import` "
                "the --prompts, --shots, --limit and other options that you gave `items`"
            )
        return request

    def _texts(self, path: Path, column: str) -> Iterator[Result]:
        key = "1" if self._layout.no_header else "id"
        with open_table(table_query(path, [key], self._layout)) as table:
            names = list(map(normalise_name, table.names))
        if normalise_name(column.partition(".")[0]) not in names:
            raise unknown("column", column, names, f"in {path} (name the answers with --column)")
        more = [_FINISH] if _FINISH in names else []
        with open_table(table_query(path, [key, column, *more], self._layout)) as table:
            for number, (request, text, *finish), _ in table.rows:
                where = f"{path}, {table.unit} {number}"
                if not isinstance(text, str | None):
                    raise TextclfError(f"{where}: {column!r} must be the text that the model wrote")
                yield where, self._known(request, where), _written(text or "", *finish, where=where)

    def _responses(self, path: Path) -> Iterator[Result]:
        with opened_text(table_query(path, [], self._layout)) as stream:
            for number, text in ((n, text) for n, text in enumerate(stream, 1) if text.strip()):
                where = f"{path}, line {number}"
                try:
                    line = json.loads(text)
                    request, response = line["custom_id"], dict(line.get("response") or {})
                    body = response.get("body") or {"error": line["error"]}
                    status = int(response.get("status_code", 200))
                except (ValueError, LookupError, TypeError, RecursionError):
                    raise TextclfError(
                        f"{where} is not a line of a batch's output or error file, with "
                        "`custom_id` and a `response` or an `error`"
                    ) from None
                request = self._known(request, where)
                sent = self._requests[request]["body"]
                try:
                    if not response:
                        raise Failure(FailureKind.TRANSIENT, f"it was not run: {line['error']}")
                    if status != 200:
                        raise failure_in(status, body, {}, sent)
                    yield where, request, parse_reply(body, sent)
                    self.models.add(str(body.get("model") or sent["model"]))
                except Failure as failure:
                    if text.strip() not in self._failed_lines:  # Each try has an id of its own.
                        yield where, request, failure.reworded(scrubbed(str(failure)))
                    self._failed_lines.add(text.strip())


def _written(text: str, finish: object = None, *, where: str) -> Reply | Failure:
    said = str(finish or "").strip().lower()
    if said in ABORTED:
        return Failure(FailureKind.TRANSIENT, f"its {_FINISH} is {said}")
    if said and not finish_of(said):
        raise unknown(_FINISH, finish, ("stop", "length", "content_filter", "error"), f"at {where}")
    if said or text.strip():
        return Reply(text, finish_of(said))
    return Failure(FailureKind.BLANK, f"the answer is empty, and has no {_FINISH}")


def _said(reply: Reply) -> Reply:
    return replace(Reply(reply.text, reply.finish), top=reply.top)
