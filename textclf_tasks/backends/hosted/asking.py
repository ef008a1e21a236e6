"""Answers lm-eval's requests from a server, one call each."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tqdm import tqdm

from textclf_tasks.backends.hosted.answer_store import answer_key
from textclf_tasks.backends.hosted.budget import Call, Endpoint
from textclf_tasks.backends.hosted.dispatch import Dispatcher, ReplyStore
from textclf_tasks.lm_eval_workarounds import ReplyText
from textclf_tasks.prompting.replies import Reply


def ask(
    endpoint: Endpoint, requests: Sequence[Any], store: ReplyStore, cache: Any, quiet: bool
) -> list[Any]:
    """Returns lm-eval's response to each request. `cache` is its hook for `--use_cache`."""
    keyed: dict[int, Any] = {}

    def calls() -> Iterator[tuple[int, Call]]:
        seen: Counter[int] = Counter()  # Each repeat of a request is a new sample.
        for request in requests:
            call = endpoint.call(*request.args)
            seen[first := answer_key(call.body)] += 1
            keyed[key := answer_key(first, seen[first])] = request
            bar.update(store.get(key) is not None)
            yield key, call

    def on_stored(replies: Mapping[int, Reply]) -> None:
        for key, reply in replies.items():
            cache.add_partial(keyed[key].request_type, keyed[key].args, _response(reply))
        bar.update(len(replies))

    writes = requests[0].request_type == "generate_until"
    with tqdm(total=len(requests), desc="Requesting API", disable=quiet) as bar:
        Dispatcher(endpoint, store, keeps_refusals=writes, on_stored=on_stored).run(calls())
    return [_response(store.get(key) or Reply()) for key in keyed]


def _response(reply: Reply) -> Any:
    # No task of ours reads whether a label is the greedy continuation.
    return ReplyText.of(reply) if reply.score is None else (reply.score, False)
