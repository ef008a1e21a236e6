"""Sends many requests at once, keeps each answer as it comes, and tries again where that helps."""

import random
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Protocol

from textclf_tasks.backends.hosted.budget import Budget, Call, Endpoint, Prices
from textclf_tasks.errors import TextclfError, described
from textclf_tasks.harness.responses import Failure, FailureKind
from textclf_tasks.prompting.replies import FILTERED, Reply

# In seconds, as in OpenAI's own client.
FIRST_WAIT, LONGEST_BACKOFF, LONGEST_WAIT = 0.5, 8.0, 120.0
FAILURES_IN_A_ROW = 5
REFUSALS_IN_A_ROW = 25  # They can be many by chance, and cost nothing.


class ReplyStore(Protocol):
    def get(self, key: int, /) -> Reply | None: ...

    def update(self, replies: Mapping[int, Reply], /) -> None: ...


class Unanswered(TextclfError):
    """Requests got no answer. It `affects_all_tasks` if none did, for a cause common to all."""

    def __init__(self, message: str, affects_all_tasks: bool) -> None:
        super().__init__(message)
        self.affects_all_tasks = affects_all_tasks


def timed_out(seconds: float) -> Failure:
    late = f"no answer came in {seconds:g} seconds; raise timeout if need be"
    return Failure(FailureKind.TRANSIENT, late, billed=Reply())


@dataclass(eq=False)
class _Request:
    key: int
    call: Call
    place: int  # among all that were asked for, from 1
    answers_before: int  # how many others had been answered when it last failed
    tries: int = 0
    due: float = 0.0
    reserved: float | None = None  # of the budget, while it is in flight
    is_last_try: bool = False


class Dispatcher:
    """Sends calls from one deciding thread, which stores an answer before it sends the next.

    A request that is refused, or stays blank, gets that as its reply once a later request has been
    answered. Until then the cause may be the account or an outage.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        store: ReplyStore,
        budget: Budget | None = None,
        prices: Prices | None = None,
        *,
        keeps_refusals: bool = True,
        is_known_to_work: bool = False,
    ) -> None:
        self._endpoint, self._store = endpoint, store
        self._budget, self._prices = budget or Budget(), prices
        self._keeps_refusals, self._is_known_to_work = keeps_refusals, is_known_to_work
        self._open: dict[int, _Request] = {}  # sent, or waiting to be sent again
        self._arrivals: SimpleQueue[tuple[_Request, Reply | Failure]] = SimpleQueue()
        self._given_up: dict[int, tuple[_Request, Failure]] = {}
        self._asked = self._answers = self._streak = 0
        self._last_answered = 0  # the place of the last request that has an answer
        self._paused_until = 0.0
        self._stop: Exception | None = None

    def run(self, calls: Iterable[tuple[int, Call]]) -> None:
        """Puts a reply to every call in the store, or raises."""
        self._send_all(iter(calls))
        after = sum(each.place > self._last_answered for each, _ in self._given_up.values())
        if self._last_answered and after < FAILURES_IN_A_ROW and not self._stop:
            self._last_answered = self._asked + 1  # Nothing comes after the last few to clear them.
        self._store_refusals()
        self._retry_blanks()
        if isinstance(self._stop, TextclfError):
            raise self._stop
        if self._given_up:
            raise self._unanswered()

    def _send_all(self, calls: Iterator[tuple[int, Call]]) -> None:
        while True:
            self._enqueue(calls)
            next_due = self._send_what_is_due()
            if not self._is_sending and (self._stop or not self._open):
                return
            self._receive(None if next_due is None else max(next_due - time.monotonic(), 0))
            self._store_refusals()

    @property
    def _is_sending(self) -> bool:
        return any(request.reserved is not None for request in self._open.values())

    def _enqueue(self, calls: Iterator[tuple[int, Call]]) -> None:
        while not self._stop and len(self._open) < self._endpoint.concurrency:
            key, call = next(calls, (0, None))
            if call is None:
                return
            self._asked += 1
            if stored := self._store.get(key):
                self._streak = 0  # The failures of an earlier run are all that is left to ask.
                self._last_answered = self._asked if stored.is_answer else self._last_answered
            elif key not in self._open and key not in self._given_up:
                self._open[key] = _Request(key, call, self._asked, self._answers)

    def _send_what_is_due(self) -> float | None:
        """Sends the requests that are due, and returns when the next one will be."""
        later, budget = [], self._budget
        for request in [] if self._stop else self._open.values():
            if request.reserved is not None:
                continue
            if (due := max(request.due, self._paused_until)) > time.monotonic():
                later.append(due)
                continue
            if budget.max_cost is not None and not self._answers and self._is_sending:
                return None  # The first answer shows whether the server keeps to the limit.
            worst_cost = budget.worst_cost(self._prices, request.call.size)
            if refusal := budget.refusal(worst_cost):
                # Those in flight may cost less than is held for them.
                self._stop = None if self._is_sending else refusal
                return None
            budget.reserve(worst_cost)
            request.reserved = worst_cost
            # A daemon, so that Ctrl-C does not wait for a slow server.
            Thread(target=self._try, args=(request,), daemon=True).start()
        return min(later, default=None)

    def _try(self, request: _Request) -> None:
        # A client's own timeout is for each read, and a reply may trickle in.
        outcomes: SimpleQueue[Reply | Failure] = SimpleQueue()
        Thread(target=lambda: outcomes.put(_outcome(request.call)), daemon=True).start()
        try:
            outcome = outcomes.get(timeout=self._endpoint.timeout)
        except Empty:
            outcome = timed_out(self._endpoint.timeout or 0)
        self._arrivals.put((request, outcome))

    def _receive(self, timeout: float | None) -> None:
        arrived = []
        with suppress(Empty):
            arrived.append(self._arrivals.get(timeout=timeout))
            while True:
                arrived.append(self._arrivals.get_nowait())
        self._store.update({sent.key: got for sent, got in arrived if isinstance(got, Reply)})
        for request, outcome in arrived:
            billed = outcome if isinstance(outcome, Reply) else outcome.billed
            self._budget.settle(request.reserved or 0, self._prices, request.call.size, billed)
            request.reserved = None
            if isinstance(outcome, Failure):
                self._after_failure(request, outcome)
                continue
            del self._open[request.key]
            self._answers += 1
            self._streak = 0
            if outcome.is_answer:
                self._budget.answers += 1
                self._last_answered = max(self._last_answered, request.place)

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
        self._given_up[request.key] = request, failure
        if request.is_last_try or self._is_due_to_the_request(request, failure):
            return
        self._streak += 1
        may_be_its_own = failure.finish or failure.kind is FailureKind.BLANK
        is_tolerable = may_be_its_own and (self._last_answered or not failure.billed)
        most = REFUSALS_IN_A_ROW if is_tolerable else FAILURES_IN_A_ROW
        if failure.kind is FailureKind.EVERY_REQUEST or self._streak >= most:
            self._stop = self._stop or failure

    def _is_due_to_the_request(self, request: _Request, failure: Failure) -> bool:
        """Whether a failure is shown to lie in this request, and will not pass."""
        if not self._keeps_refusals:
            return False
        if failure.kind is FailureKind.TOO_LONG:
            return bool(self._last_answered) or self._is_known_to_work
        if failure.kind is FailureKind.BLANK:
            return request.is_last_try
        return bool(failure.finish) and request.place < self._last_answered

    def _store_refusals(self) -> None:
        refused = {
            key: each[1]
            for key, each in self._given_up.items()
            if self._is_due_to_the_request(*each)
        }
        self._store.update({key: failure.as_reply() for key, failure in refused.items()})
        for key, failure in refused.items():
            del self._given_up[key]
            if failure.finish == FILTERED:
                self._budget.last_refusal = failure.as_reply().text

    def _retry_blanks(self) -> None:
        """Asks once more, in case of an outage. What is still blank is the model's own answer."""
        for key, (request, failure) in list(self._given_up.items()):
            is_blank = failure.kind is FailureKind.BLANK and request.place < self._last_answered
            if is_blank and not self._stop:
                del self._given_up[key]
                self._open[key] = replace(request, is_last_try=True)
                self._send_all(iter(()))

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
        # Another task's prompts may be shorter, or pass a filter.
        return Unanswered(f"{lead}: {cause}", affects_all_tasks and not cause.finish)


def _outcome(call: Call) -> Reply | Failure:
    start = time.monotonic()
    try:
        return replace(call.send(), seconds=time.monotonic() - start)
    except Failure as failure:
        return failure
    except Exception as error:  # noqa: BLE001  Unreported, it would leave the run waiting.
        return Failure(FailureKind.THIS_REQUEST, described(error))
