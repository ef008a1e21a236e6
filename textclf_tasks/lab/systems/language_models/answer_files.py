"""Reads the answers to an `OfflineModel`'s requests: a table of texts, or a batch's responses."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from textclf_tasks.corpora.tables.files import open_table, opened_text, table_query
from textclf_tasks.corpora.tables.table import check_row_count, normalise_name
from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.failures import Failure, FailureKind, failure_in
from textclf_tasks.harness.responses import finish_of, parse_reply
from textclf_tasks.lab.systems.language_models.offline import Lines
from textclf_tasks.prompting.replies import Reply
from textclf_tasks.spec.credentials import scrubbed
from textclf_tasks.spec.table_source import FileLayout

_FINISH = "finish_reason"
Result = tuple[str, str, Reply | Failure]  # where it stands, the request's id, and what came back


class AnswerFiles:
    """The `replies` to some requests, and the last of the `failures` of each one without."""

    def __init__(self, requests: Lines, encoding: str) -> None:
        self._requests, self._layout = requests, FileLayout(encoding=encoding)
        self.replies: dict[str, Reply] = {}
        self.failures: dict[str, list[Failure]] = {}

    def read(self, paths: Sequence[Path], is_batch: bool, column: str) -> None:
        """Reads the files, in any order. A prompt that failed twice by its own fault is invalid."""
        for path in {path.resolve(): path for path in paths}.values():
            results = self._responses(path) if is_batch else self._texts(path, column)
            for count, (where, request, result) in enumerate(results):
                check_row_count(count, path)
                if isinstance(result, Failure):
                    self.failures.setdefault(request, []).append(result)
                elif _said(self.replies.setdefault(request, result)) != _said(result):
                    raise TextclfError(f"{where}: {request} has two different answers; keep one")
        for request, failures in self.failures.items():
            lasting = [each for each in failures if each.finish or each.kind is FailureKind.BLANK]
            if len(lasting) > 1:
                self.replies.setdefault(request, min(lasting, key=str).as_reply())

    def _known(self, given: object, where: str) -> str:
        if (request := str(given or "").strip()) not in self._requests:
            raise TextclfError(
                f"{where}: {request[:40]!r} is not the id of a request of this run. Give `import` "
                "the --prompts, --shots, --limit and other options that you gave `items`"
            )
        return request

    def _texts(self, path: Path, column: str) -> Iterator[Result]:
        with open_table(table_query(path, ["id"], self._layout)) as table:
            more = [_FINISH] if _FINISH in map(normalise_name, table.names) else []
        with open_table(table_query(path, ["id", column, *more], self._layout)) as table:
            for number, (request, text, *finish), _ in table.rows:
                where = f"{path}, {table.unit} {number}"
                if not isinstance(text, str | None):
                    raise TextclfError(f"{where}: {column!r} must be the text that the model wrote")
                reply = Reply(text or "", finish_of(finish[0]) if finish else "")
                blank = Failure(FailureKind.BLANK, f"the answer is empty, and has no {_FINISH}")
                is_answer = reply.text.strip() or reply.finish
                yield where, self._known(request, where), reply if is_answer else blank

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
                    if status != 200:
                        raise failure_in(status, body, {}, sent)
                    yield where, request, parse_reply(body, sent)
                except Failure as failure:
                    yield where, request, failure.reworded(scrubbed(str(failure)))


def _said(reply: Reply) -> Reply:
    return replace(Reply(reply.text, reply.finish), top=reply.top)
