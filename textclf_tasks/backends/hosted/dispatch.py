"""Sends many requests at once, keeps each answer as it comes, and tries again where that helps."""

import random
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Protocol

from textclf_tasks.backends.hosted.budget import Budget, Prices, cost_of
from textclf_tasks.backends.hosted.calls import Call, Endpoint
from textclf_tasks.errors import TextclfError, described
from textclf_tasks.harness.responses import Failure, FailureKind
from textclf_tasks.prompting.replies import Reply

# In seconds, as in OpenAI's own client.
FIRST_WAIT, LONGEST_BACKOFF, LONGEST_WAIT = 0.5, 8.0, 120.0
FAILURES_IN_A_ROW = 5
MAX_BLANK_SHARE = 0.2  # More look like an outage.


class ReplyStore(Protocol):
    def __contains__(self, key: int, /) -> bool: ...

    def update(self, replies: Mapping[int, Reply], /) -> None: ...


class Unanswered(TextclfError):
    """Requests got no answer. It `affects_all_tasks` if none did, for a cause common to all."""

    def __init__(self, message: str, affects_all_tasks: bool) -> None:
        super().__init__(message)
        self.affects_all_tasks = affects_all_tasks


@dataclass(eq=False)
class _Request:
    key: int
    call: Call
    worst_cost: float  # of one try
    tries: int = 0
    due: float = 0.0
    answers_before: int = 0  # how many others had been answered when it last failed
    is_sent: bool = False


class Dispatcher:
    """Sends calls from one deciding thread, which stores an answer before it sends the next."""

    def __init__(
        self,
        endpoint: Endpoint,
        store: ReplyStore,
        budget: Budget | None = None,
        prices: Prices | None = None,
    ) -> None:
        self._endpoint, self._store = endpoint, store
        self._budget, self._prices = budget or Budget(), prices
        self._open: dict[int, _Request] = {}  # sent, or waiting to be sent again
        self._arrivals: SimpleQueue[tuple[_Request, Reply | Failure]] = SimpleQueue()
        self._given_up: dict[int, tuple[Call, Failure]] = {}
        self._asked = self._answers = self._streak = 0
        self._paused_until = 0.0
        self._stop: Exception | None = None

    def run(self, calls: Iterable[tuple[int, Call]]) -> None:
        """Puts an answer to every call in the store, or raises."""
        self._send_all(iter(calls))
        if self._only_a_few_are_blank():
            self._retry_blanks()
        if isinstance(self._stop, TextclfError):
            raise self._stop
        if self._given_up:
            raise self._unanswered()

    def _send_all(self, calls: Iterator[tuple[int, Call]]) -> None:
        while True:
            self._enqueue(calls)
            next_due = self._send_what_is_due()
            is_sending = any(request.is_sent for request in self._open.values())
            if not is_sending and (self._stop or not self._open):
                return
            self._receive(None if next_due is None else max(next_due - time.monotonic(), 0))

    def _enqueue(self, calls: Iterator[tuple[int, Call]]) -> None:
        while not self._stop and len(self._open) < self._endpoint.concurrency:
            key, call = next(calls, (0, None))
            if call is None:
                return
            self._asked += 1
            if key in self._store:
                self._streak = 0  # The failures of an earlier run are all that is left to ask.
            elif key not in self._open and key not in self._given_up:
                worst_cost = cost_of(self._prices, call.size, Reply())
                self._open[key] = _Request(key, call, worst_cost, answers_before=self._answers)

    def _send_what_is_due(self) -> float | None:
        """Sends the requests that are due, and returns when the next one will be."""
        later = []
        for request in [] if self._stop else self._open.values():
            if request.is_sent:
                continue
            if (due := max(request.due, self._paused_until)) > time.monotonic():
                later.append(due)
            elif refusal := self._budget.refusal(request.worst_cost):
                # Those in flight may cost less than is held for them.
                if not any(each.is_sent for each in self._open.values()):
                    self._stop = refusal
                return None
            else:
                self._budget.reserve(request.worst_cost)
                request.is_sent = True
                # A daemon, so that Ctrl-C does not wait for a slow server.
                Thread(target=self._try, args=(request,), daemon=True).start()
        return min(later, default=None)

    def _try(self, request: _Request) -> None:
        start = time.monotonic()
        outcome: Reply | Failure
        try:
            outcome = replace(request.call.send(), seconds=time.monotonic() - start)
        except Failure as failure:
            outcome = failure
        except Exception as error:  # noqa: BLE001  Unreported, it would leave the run waiting.
            outcome = Failure(FailureKind.THIS_REQUEST, described(error))
        self._arrivals.put((request, outcome))

    def _receive(self, timeout: float | None) -> None:
        arrived = []
        with suppress(Empty):
            arrived.append(self._arrivals.get(timeout=timeout))
            while True:
                arrived.append(self._arrivals.get_nowait())
        self._store.update({sent.key: got for sent, got in arrived if isinstance(got, Reply)})
        for request, outcome in arrived:
            request.is_sent = False
            billed = outcome if isinstance(outcome, Reply) else outcome.billed
            cost = cost_of(self._prices, request.call.size, billed) if billed else 0
            is_counted = bool(billed and None not in (billed.tokens_in, billed.tokens_out))
            self._budget.settle(request.worst_cost, cost, is_counted)
            if isinstance(outcome, Failure):
                self._after_failure(request, outcome)
            else:
                del self._open[request.key]
                self._answers += 1
                self._streak = 0
                self._budget.answers += 1

    def _after_failure(self, request: _Request, failure: Failure) -> None:
        wait, now = failure.wait or 0, time.monotonic()
        if wait > LONGEST_WAIT:
            later = f"{failure}\n  It asks for a pause of {wait:,.0f} seconds."
            failure = Failure(FailureKind.EVERY_REQUEST, later)
        # A rate limit that lets others through is no fault of this request.
        if failure.kind is not FailureKind.RATE_LIMITED or self._answers == request.answers_before:
            request.tries += 1
        request.answers_before = self._answers
        if failure.kind.is_worth_retrying:
            self._paused_until = max(self._paused_until, now + wait)
            if request.tries <= self._endpoint.retries:
                backoff = min(FIRST_WAIT * 2 ** min(max(request.tries - 1, 0), 9), LONGEST_BACKOFF)
                request.due = now + backoff * random.uniform(0.75, 1)
                return
        del self._open[request.key]
        self._given_up[request.key] = request.call, failure
        self._streak += 1
        if failure.kind is FailureKind.EVERY_REQUEST or self._streak >= FAILURES_IN_A_ROW:
            self._stop = self._stop or failure

    def _only_a_few_are_blank(self) -> bool:
        kinds = {failure.kind for _, failure in self._given_up.values()}
        few = min(max(MAX_BLANK_SHARE * self._asked, 1), self._asked - 1)
        return not self._stop and kinds == {FailureKind.BLANK} and len(self._given_up) <= few

    def _retry_blanks(self) -> None:
        """Asks once more, in case of an outage. What is still blank is the model's own answer."""
        blanks, self._given_up = self._given_up, {}
        for key, (call, _) in blanks.items():
            worst_cost = cost_of(self._prices, call.size, Reply())
            self._open[key] = _Request(key, call, worst_cost, tries=self._endpoint.retries)
            self._streak = 0
            self._send_all(iter(()))
        for key, (_, failure) in list(self._given_up.items()):
            if failure.kind is FailureKind.BLANK and failure.billed:
                self._store.update({key: failure.billed})
                del self._given_up[key]

    def _unanswered(self) -> Unanswered:
        failures = [failure for _, failure in self._given_up.values()]
        cause = self._stop if isinstance(self._stop, Failure) else failures[-1]
        attempted = len(failures) + len(self._open)
        affects_all_tasks = bool(self._stop) and not self._answers and self._asked <= attempted
        if cause.kind is FailureKind.EVERY_REQUEST:
            return Unanswered(str(cause), affects_all_tasks)
        lead = f"{len(failures):,} of {self._asked:,} requests got no answer"
        if self._stop:
            lead = "stopped early, as request after request failed"
        return Unanswered(
            f"{lead}: {cause}", affects_all_tasks and cause.kind is not FailureKind.TOO_LONG
        )
