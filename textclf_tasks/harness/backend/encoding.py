"""Token ids exactly as `hf` finds them, without tokenising a context again for each label."""

from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np

TAIL_CHARS = 40


class _Context:
    """A context's tokens, and a short tail of its text that stands in for the whole."""

    def __init__(self, lm: Any, text: str) -> None:
        self.text = text
        tokens = lm.tok_encode(text)
        self.tokens = np.array(tokens, dtype=np.int32)
        start = text.rfind(" ", 0, max(0, len(text) - TAIL_CHARS))
        self.tail = text[max(start, 0) :]
        self.tail_tokens = lm.tok_encode(self.tail, add_special_tokens=False)
        # Cutting may change the tail's first token. The rest must be the context's own.
        rest = self.tail_tokens[1:]
        self.tail_is_faithful = start > 0 and len(rest) >= 4 and tokens[-len(rest) :] == rest

    def continuation(self, lm: Any, text: str) -> list[int]:
        if self.tail_is_faithful:
            joined = lm.tok_encode(self.tail + text, add_special_tokens=False)
            # If the join changed tokens this far back, it might change some before the tail.
            settled = len(self.tail_tokens) - 2
            if joined[:settled] == self.tail_tokens[:settled]:
                return joined[len(self.tail_tokens) :]
        return lm.tok_encode(self.text + text)[len(self.tokens) :]


def encode_pairs(
    lm: Any, pairs: Iterable[tuple[str, str]]
) -> Iterator[tuple[np.ndarray, list[int]]]:
    """The context's and the continuation's tokens, for a causal model."""
    encoded = lru_cache(maxsize=1024)(partial(_Context, lm))
    for context, continuation in pairs:
        if not context:
            tokens = lm.tok_encode(continuation, add_special_tokens=False)
            if tokens[:1] == [lm.prefix_token_id]:
                tokens = tokens[1:]
            yield np.array([lm.prefix_token_id], dtype=np.int32), tokens
            continue
        # Trailing whitespace belongs to the continuation's first token.
        known = encoded(context.rstrip())
        yield known.tokens, known.continuation(lm, context[len(known.text) :] + continuation)
