"""Sends many requests at once, keeps each answer as it comes, and tries again where that helps."""

import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Protocol

from textclf_tasks.backends.hosted.budget import Budget, Call, Endpoint, Prices
from textclf_tasks.backends.hosted.responses import Failure, FailureKind
from textclf_tasks.errors import TextclfError, described
from textclf_tasks.prompting.replies import AT_THE_LIMIT, FILTERED, TOO_LONG, Reply

# In seconds, as in OpenAI's own client.
FIRST_WAIT, LONGEST_BACKOFF, LONGEST_WAIT = 0.5, 8.0, 120.0
FAILURES_IN_A_ROW = 5
REFUSALS_IN_A_ROW = 25  # They can be many by chance, and cost nothing.
SERVED_KEY = 0  # under which a store keeps the name of the model that answers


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
    answers_before: int = 0  # how many others had been answered when it last failed
    tries: int = 0
    due: float = 0.0
    reserved: float | None = None  # of the budget, while it is in flight
    is_last_try: bool = False
    is_control: bool = False  # It has an answer, and only shows that the server still works.


class Dispatcher:
    """Sends calls from one deciding thread, which stores an answer before it sends the next.

    A refusal or a blank is a request's reply only if it comes twice, and the server then answers
    another request. Otherwise its cause may be the account, or an outage.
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
        served_key: int = SERVED_KEY,
        on_stored: Callable[[Mapping[int, Reply]], object] = lambda _: None,
    ) -> None:
        self._endpoint, self._store, self._on_stored = endpoint, store, on_stored
        self._budget, self._prices = budget or Budget(), prices
        self._keeps_refusals, self._is_known_to_work = keeps_refusals, is_known_to_work
        self._served_key, self._served = served_key, store.get(served_key)
        self._open: dict[int, _Request] = {}  # sent, or waiting to be sent again
        self._arrivals: SimpleQueue[tuple[_Request, Reply | Failure]] = SimpleQueue()
        self._given_up: dict[int, tuple[_Request, Failure]] = {}
        self._asked = self._answers = self._streak = 0
        self._answered: tuple[int, Call] | None = None  # a call that the model has answered
        self._paused_until, self._has_heard = 0.0, False
        self._stop: Exception | None = None

    def run(self, calls: Iterable[tuple[int, Call]]) -> None:
        """Puts a reply to every call in the store, or raises."""
        self._send_all(self._missing(calls))
        self._confirm_refusals()
        if isinstance(self._stop, TextclfError):
            raise self._stop
        if self._given_up:
            raise self._unanswered()

    def _missing(self, calls: Iterable[tuple[int, Call]]) -> Iterator[_Request]:
        for key, call in calls:
            self._asked += 1
            if stored := self._store.get(key):
                self._streak = 0  # The failures of an earlier run are all that is left to ask.
                self._answered = (key, call) if stored.is_answer else self._answered
            elif key not in self._open and key not in self._given_up:
                yield _Request(key, call, self._answers)

    def _send_all(self, requests: Iterator[_Request]) -> None:
        while True:
            while not self._stop and len(self._open) < self._endpoint.concurrency:
                if not (request := next(requests, None)):
                    break
                self._open[request.key] = request
            next_due = self._send_what_is_due()
            is_over = not self._in_flight and (self._stop or not self._open)
            if not is_over:
                self._receive(None if next_due is None else max(next_due - time.monotonic(), 0))
            self._store_refusals(self._is_about_length)
            if is_over:
                return

    @property
    def _in_flight(self) -> int:
        return sum(request.reserved is not None for request in self._open.values())

    def _send_what_is_due(self) -> float | None:
        """Sends the requests that are due, and returns when the next one will be."""
        later, budget, in_flight = [], self._budget, self._in_flight
        for request in [] if self._stop else self._open.values():
            if request.reserved is not None:
                continue
            if (due := max(request.due, self._paused_until)) > time.monotonic():
                later.append(due)
                continue
            # The first goes alone: it may show that no request of the run can work.
            if in_flight >= (budget.most_in_flight(self._answers) if self._has_heard else 1):
                return None
            worst_cost = budget.worst_cost(self._prices, request.call.size)
            if refusal := budget.refusal(worst_cost):
                # Those in flight may cost less than is held for them.
                self._stop = None if in_flight else refusal
                return None
            budget.reserve(worst_cost)
            request.reserved, in_flight = worst_cost, in_flight + 1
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
        replies = {}
        for request, outcome in arrived:
            billed = outcome if isinstance(outcome, Reply) else outcome.billed
            self._budget.settle(request.reserved or 0, self._prices, request.call.size, billed)
            request.reserved, self._has_heard = None, True
            if isinstance(outcome, Reply):
                outcome = self._of_the_same_model(outcome)
            if isinstance(outcome, Failure):
                self._after_failure(request, outcome)
                continue
            del self._open[request.key]
            self._answers += 1
            self._streak = 0
            if not request.is_control:
                replies[request.key] = outcome
                self._budget.answers += outcome.is_answer
                self._answered = (
                    (request.key, request.call) if outcome.is_answer else self._answered
                )
        self._keep(replies)
        self._on_stored(replies)

    def _of_the_same_model(self, reply: Reply) -> Reply | Failure:
        if reply.model and not self._served:
            self._keep({self._served_key: Reply(model=reply.model)})
            self._served = self._store.get(self._served_key)  # Another process may have been first.
        if not (reply.model and self._served) or reply.model == self._served.model:
            return reply
        return Failure(
            FailureKind.EVERY_REQUEST,
            f"the server now answers as {reply.model!r}, and the earlier answers came from "
            f"{self._served.model!r}. To score the new model apart from those, add "
            f"{self._endpoint.version_argument}=NAME to model_args, with any name that you like",
        )

    def _keep(self, replies: Mapping[int, Reply]) -> None:
        try:
            self._store.update(replies)
        except TextclfError as error:
            self._budget.storage_error = f"one could not be stored ({error})"
            raise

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
        if failure.kind in (FailureKind.EVERY_ITEM, FailureKind.EVERY_REQUEST):
            self._stop = self._stop or failure
        if request.is_last_try or self._is_about_length(failure):
            return
        self._streak += 1
        is_tolerable = _may_be_its_own(failure) and (self._answered or not failure.billed)
        if self._streak >= (REFUSALS_IN_A_ROW if is_tolerable else FAILURES_IN_A_ROW):
            self._stop = self._stop or failure

    def _is_about_length(self, failure: Failure) -> bool:
        """Whether a prompt or its answer was too long, where others are not."""
        works = bool(self._answered) or self._is_known_to_work
        return self._keeps_refusals and works and failure.finish in (TOO_LONG, AT_THE_LIMIT)

    def _store_refusals(self, is_its_own: Callable[[Failure], bool]) -> None:
        refused = {key: f.as_reply() for key, (_, f) in self._given_up.items() if is_its_own(f)}
        self._keep(refused)
        self._on_stored(refused)
        for key, reply in refused.items():
            del self._given_up[key]
            if reply.finish == FILTERED:
                self._budget.last_refusal = reply.text

    def _confirm_refusals(self) -> None:
        """Asks for the refused and the blank once more, and then for an answer that it has."""

        def doubtful() -> list[int]:
            may_stand = self._keeps_refusals and self._answered and not self._stop
            given_up = self._given_up.items() if may_stand else ()
            return [key for key, (_, failure) in given_up if _may_be_its_own(failure)]

        again = (self._given_up.pop(key)[0] for key in doubtful())
        self._send_all(replace(request, is_last_try=True) for request in again)
        if doubtful() and self._answered:
            control = _Request(*self._answered, is_last_try=True, is_control=True)
            self._send_all(iter([control]))
            if not self._stop and control.key not in self._given_up:
                self._store_refusals(_may_be_its_own)

    def _unanswered(self) -> Unanswered:
        failures = [failure for _, failure in self._given_up.values()]
        cause = self._stop if isinstance(self._stop, Failure) else failures[-1]
        attempted = len(failures) + len(self._open)
        affects_all_tasks = bool(self._stop) and not self._answers and self._asked <= attempted
        if cause.kind in (FailureKind.EVERY_ITEM, FailureKind.EVERY_REQUEST):
            is_common = cause.kind is FailureKind.EVERY_REQUEST
            return Unanswered(str(cause), affects_all_tasks and is_common)
        lead = f"{len(failures):,} of {self._asked:,} requests got no answer"
        if self._stop:
            lead = "stopped early, as request after request failed"
        # Another task's prompts may be shorter, or pass a filter.
        return Unanswered(f"{lead}: {cause}", affects_all_tasks and not cause.finish)


def _may_be_its_own(failure: Failure) -> bool:
    """Whether the cause of a failure may lie in its request."""
    return bool(failure.finish) or failure.kind is FailureKind.BLANK


def _outcome(call: Call) -> Reply | Failure:
    start = time.monotonic()
    try:
        return replace(call.send(), seconds=time.monotonic() - start)
    except Failure as failure:
        return failure
    except Exception as error:  # noqa: BLE001  Unreported, it would leave the run waiting.
        return Failure(FailureKind.THIS_REQUEST, described(error))
