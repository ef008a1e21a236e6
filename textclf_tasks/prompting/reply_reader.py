"""Turns the replies about one item into its row, in the modes in which a model writes."""

import math
from collections.abc import Sequence
from typing import Any

from textclf_tasks.prompting.answer_parser import AnswerParser
from textclf_tasks.prompting.first_token import FirstToken
from textclf_tasks.prompting.replies import INVALID, Reason, Reply
from textclf_tasks.prompting.wording import Wording
from textclf_tasks.spec.options import OptionConflict, Options
from textclf_tasks.spec.task import TaskSpec


class ReplyReader:
    def __init__(self, task: TaskSpec, options: Options, wording: Wording, is_chat: bool) -> None:
        self._wording, self._multilabel = wording, task.labels.multilabel
        readable = task.yes_no or wording.scored_words
        self._parser = AnswerParser(readable, is_chat) if options.generates else None
        self._first_token = FirstToken(readable, () if task.yes_no else wording.classes)
        if options.mode_info.lists_tokens and (alike := self._first_token.alike()):
            raise OptionConflict(
                f"top_logprobs sees one token, and {alike[0]!r} and {alike[1]!r} begin alike "
                f"({task.name}); add --ask_for letters, choose another --template, or use "
                "--mode generate"
            )

    def read(self, replies: Sequence[Reply]) -> dict[str, Any]:
        """Returns an item's `pred` or `scores`, and why it is `invalid`, if it is."""
        wording = self._wording
        row: dict[str, Any]
        if self._parser:
            chosen, reasons = zip(*map(self._parser.read, replies), strict=True)
            flags = [{0: 1, 1: 0}.get(index, INVALID) for index in chosen]
            answered = INVALID if chosen[0] == INVALID else wording.classes[chosen[0]]
            row = {"pred": flags if self._multilabel else answered}
        else:
            rows, unlisted, reasons = zip(*map(self._first_token.read, replies), strict=True)
            scores = wording.class_scores([score for each in rows for score in each])
            failed = reasons if self._multilabel else reasons * len(scores)
            row = {
                "scores": [-math.inf if bad else s for s, bad in zip(scores, failed, strict=True)],
                "unlisted": sum(unlisted) / (len(rows) * len(wording.choices)),
            }
        return row | {"invalid": int(next(filter(None, reasons), Reason.NONE))}

    def probe_scores(self, reply: Reply) -> list[float]:
        """Returns a calibration probe's class scores. A probe that lists no label favours none."""
        return self._first_token.read(reply).scores
