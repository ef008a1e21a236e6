"""Builds the requests that a plan makes about each item, and a row from the replies."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from textclf_tasks.corpora.corpus import Example, Item
from textclf_tasks.errors import TextclfError, overflow
from textclf_tasks.grouping import grouped
from textclf_tasks.harness.fit import fewest_tokens, was_cut
from textclf_tasks.harness.models import check_temperature, tokenizes
from textclf_tasks.harness.scorer import check_labels, label_tokens
from textclf_tasks.prompting.methods import Method, Request
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.prompting.replies import TOO_LONG, USAGE, Reply
from textclf_tasks.scoring.calibrations import prior_from_probes
from textclf_tasks.spec.seams import SCORINGS

_CONTEXT_READ = 200  # characters; what comes earlier cannot change a label's tokens
_JOIN = 12  # characters on either side of the join of a prompt and a label, which a token may span


class RequestBuilder:
    """Builds each item's requests, and then its row from the replies.

    The first item to need a set of probes carries it for the rest, so rows come in order.
    """

    def __init__(self, plan: PromptPlan, probes_only: bool = False, lm: Any = None) -> None:
        self._plan, self._probes_only, self._lm = plan, probes_only, lm
        self._per_token = SCORINGS[plan.options.scoring].per_token
        self._lengths: dict[str, list[int]] = {}
        self._fewest_tokens: dict[str, int] = {}
        self._checked_joins: set[tuple[str, ...]] = set()
        self._tokenizes = tokenizes(lm, plan)
        if self._per_token and not self._tokenizes:
            raise TextclfError("per_token needs a backend that has a tokenizer; use per_char")
        check_temperature(lm, plan)
        self._probe_keys: dict[str, str] = {}
        self._priors: dict[str, list[float] | None] = {}

    def arguments(self, item: Example | Item) -> list[tuple[Any, Any]]:
        """Returns the arguments of the item's requests, as lm-eval hands them to a backend."""
        plan = self._plan
        requests = [] if self._probes_only else plan.requests(item)
        if self._tokenizes and not plan.generation:
            self._read_labels(item, requests)
        if plan.options.mode_info.model_writes and requests:
            self._fewest_tokens[item.id] = min(fewest_tokens(each.context) for each in requests)
        if plan.calibration.is_probed:
            key = self._probe_keys[item.id] = plan.probe_key(item)
            if key not in self._priors:
                self._priors[key] = None
                requests += plan.probes(item)
        return [(text, plan.generation_for(item) if end is None else end) for text, end in requests]

    def _read_labels(self, item: Example | Item, requests: list[Request]) -> None:
        """Checks how the labels are tokenised, and counts their tokens for `per_token`."""
        lengths: dict[Request, int] = {}
        for context, alike in grouped(requests, lambda request: request.context).items():
            labels = tuple(str(request.continuation) for request in alike)
            join = context[-_JOIN:], *(label[:_JOIN] for label in labels)
            if join not in self._checked_joins:
                self._checked_joins.add(join)
                check_labels(self._lm, context, labels)
            if self._per_token:
                tokens = label_tokens(self._lm, context[-_CONTEXT_READ:], labels)
                lengths |= dict(zip(alike, map(len, tokens), strict=True))
        if self._per_token:
            self._lengths[item.id] = [max(lengths[request], 1) for request in requests]

    def row(self, item: Example | Item, replies: Sequence[Reply]) -> dict[str, Any]:
        """Returns `pred`, or `scores` and `prior`, and what else is known of the item's replies."""
        plan, method = self._plan, self._plan.method_for(item)
        row: dict[str, Any] = {}
        model_writes = plan.options.mode_info.model_writes
        if plan.calibration.is_probed:
            count = 1 if model_writes else len(method.wording.scored_words)
            if self._probes_only:
                count = 0
            replies, probes = replies[:count], replies[count:]
            row["prior"] = self._prior(item, method, probes)
        if self._probes_only:
            return row
        if model_writes:
            fewest = self._fewest_tokens.pop(item.id)
            whole = [replace(e, finish=TOO_LONG) if was_cut(e, fewest) else e for e in replies]
            row |= plan.read(item, whole)
        else:
            scores = np.divide(_scores(replies), self._lengths.pop(item.id, 1))
            row["scores"] = self._checked(plan.class_scores(item, scores.tolist()), item.id)
        row |= plan.shots.columns(item)
        if "scores" in row:  # As records keep them, so that deciding again gives the same answer.
            row["scores"] = np.asarray(row["scores"], dtype=np.float32).tolist()
        for name in USAGE:
            if None not in (values := [getattr(reply, name) for reply in replies]):
                row[name] = sum(values)
        return row

    def _prior(
        self, item: Example | Item, method: Method, replies: Sequence[Reply]
    ) -> list[float] | None:
        plan, key = self._plan, self._probe_keys[item.id]
        if replies:
            if plan.options.mode_info.model_writes:
                rows = [plan.by_class(item, method.reader.probe_scores(each)) for each in replies]
            else:
                by_word = np.reshape(_scores(replies), (-1, len(method.wording.scored_words)))
                rows = [plan.class_scores(item, row) for row in by_word.tolist()]
            self._checked(rows, item.id)
            prior = prior_from_probes(plan.calibration, np.array(rows))
            self._priors[key] = self._checked(prior, item.id)
        return self._priors[key]

    def _checked(self, scores: Any, item: str) -> list[float]:
        row = np.asarray(scores, dtype=np.float32)
        if np.isnan(row).any() or np.isinf(row).all():
            raise overflow(self._plan.task.name, item)
        return row.tolist()


def _scores(replies: Sequence[Reply]) -> list[float]:
    return [np.nan if reply.score is None else reply.score for reply in replies]
