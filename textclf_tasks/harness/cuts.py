"""Counts the prompts that do not fit a model's context."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Sized
from typing import Any, NamedTuple

_SPECIAL_TOKENS = 8  # more than any tokenizer adds to a prompt


class Cuts(NamedTuple):
    cut: int
    items: int

    @property
    def share(self) -> float:
        return self.cut / self.items


def count_cuts(
    lm: Any,
    requests: Sequence[Any],
    feeds_last_token: bool,
    encoded: Sequence[tuple[Sized, Sized]] | None = None,
) -> dict[str, Cuts]:
    """By task. A backend that has `encoded` the requests spares tokenising them again."""
    is_causal = lm.backend == "causal"
    if encoded is None:
        lengths = _lengths(lm, requests, is_causal)
    else:
        lengths = (len(context) + (len(end) if is_causal else 0) for context, end in encoded)
    cut: dict[str, dict[object, bool]] = defaultdict(dict)
    for request, length in zip(requests, lengths, strict=True):
        if is_causal and isinstance(request.args[1], str) and not feeds_last_token:
            length -= 1
        items = cut[str(request.task_name)]
        items[request.doc_id] = items.get(request.doc_id, False) or length > lm.max_length
    return {task: Cuts(sum(items.values()), len(items)) for task, items in cut.items()}


def _lengths(lm: Any, requests: Sequence[Any], is_causal: bool) -> Iterator[int]:
    """Each request's tokens, or a bound on them where that already fits."""
    for request in requests:
        text, ending = request.args
        written = 0
        if is_causal and isinstance(ending, str):
            text += ending
        elif is_causal:
            written = ending["max_gen_toks"]
        bound = len(text.encode()) + _SPECIAL_TOKENS + written  # A token is at least a byte.
        yield bound if bound <= lm.max_length else len(lm.tok_encode(text)) + written
