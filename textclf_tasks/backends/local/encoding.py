"""A causal model's token ids, without tokenising what prompts share more than once.

They are those of `hf`, but for an end token that the tokenizer appends, and for a token that spans
the join of a prompt and a label of our tasks.

A text is tokenised from a few words before the place where it departs from a text whose tokens
are known. The two are joined only if they agree on the tokens of those words.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from textclf_tasks.grouping import grouped

Tokens = tuple[int, ...]

SHORTEST_STEM = 160  # characters
STEM_OVERLAP = 48
LABEL_OVERLAP = 10
_BATCH = 256
_WORD_START = re.compile(r".*(?=\s\S)", re.DOTALL)  # matches up to the last space before a word


class Encoded(NamedTuple):
    """A request's context is `stem + rest`. Requests that share a stem hold the same object."""

    stem: Tokens
    rest: Tokens
    ending: Tokens

    @property
    def context(self) -> Tokens:
        return self.stem + self.rest

    @property
    def context_length(self) -> int:
        return len(self.stem) + len(self.rest)


class _Stem(NamedTuple):
    tokens: Tokens
    start: int  # where, in the text, the overlap begins
    overlap: Tokens  # its first tokens, which `tokens` already ends with


class _Join(NamedTuple):
    """How a text's tokens change when a continuation follows it."""

    lost: int  # of its last tokens
    added: Tokens


def encode_pairs(lm: Any, pairs: Sequence[tuple[str, str]]) -> list[Encoded]:
    """Returns the tokens of each context and continuation.

    A pair that has `labels` is scored from the last token of the context that all of them keep.
    """
    stripped = {text: text.rstrip() for text in dict.fromkeys(text for text, _ in pairs if text)}
    by_text = encode_contexts(lm, list(dict.fromkeys(stripped.values())))
    contexts = {text: by_text[bare] for text, bare in stripped.items()}
    tails = {text: _tail(text) for text in contexts}
    tail_tokens = _encode_each(lm, (tail.rstrip() for tail in tails.values()))
    asked = {(pair[0], getattr(pair, "labels", None) or pair[1:]) for pair in pairs if pair[0]}
    joined = _encode_each(lm, (tails[text] + each for text, endings in asked for each in endings))

    @cache
    def join(text: str, ending: str) -> _Join:
        (stem, rest), tail = contexts[text], tails[text]
        context_tail, whole = tail_tokens[tail.rstrip()], joined[tail + ending]
        # Cutting may change the tail's first token, and joining its last.
        is_faithful = (
            len(context_tail) > 2
            and (stem[-len(context_tail) :] + rest)[1 - len(context_tail) :] == context_tail[1:]
        )
        if is_faithful and (found := _departure(context_tail, whole)).lost < 2:
            return found
        return _join_from_further_back(lm, text, stem + rest, ending)

    @cache
    def encode_labels(text: str, labels: tuple[str, ...]) -> dict[str, Encoded]:
        (stem, rest), joins = contexts[text], {label: join(text, label) for label in labels}
        moved: Tokens = ()
        if lost := max(each.lost for each in joins.values()):
            if lost >= len(rest):
                stem, rest = (), stem + rest
            rest, moved = rest[:-lost] or (lm.prefix_token_id,), rest[-lost:]
        return {
            label: Encoded(stem, rest, moved[: lost - each.lost] + each.added)
            for label, each in joins.items()
        }

    encoded = []
    for pair in pairs:
        text, ending = pair
        if not text:
            encoded.append(_encode_without_context(lm, ending))
        elif labels := getattr(pair, "labels", None):
            encoded.append(encode_labels(text, labels)[ending])
        else:  # `hf` takes as many tokens off the whole as the context has alone.
            lost, added = join(text, ending)
            encoded.append(Encoded(*contexts[text], added[lost:]))
    return encoded


def request_lengths(lm: Any, pairs: Sequence[tuple[str, Any]]) -> list[int]:
    """Returns the number of tokens in each request to a causal model, to score or to write."""
    if pairs[0][1] is None:
        contexts = encode_contexts(lm, list(dict.fromkeys(text for text, _ in pairs)))
        return [sum(map(len, contexts[text])) for text, _ in pairs]
    return [each.context_length + len(each.ending) for each in encode_pairs(lm, pairs)]


def _encode_without_context(lm: Any, ending: str) -> Encoded:
    tokens = tuple(lm.tok_encode(ending, add_special_tokens=False))
    prefix = (lm.prefix_token_id,)
    return Encoded((), prefix, tokens[1:] if tokens[:1] == prefix else tokens)


def _departure(before: Tokens, after: Tokens) -> _Join:
    if after[: len(before)] == before:
        return _Join(0, after[len(before) :])
    pairs = enumerate(zip(before, after, strict=False))
    kept = next((place for place, (one, other) in pairs if one != other), len(after))
    return _Join(len(before) - kept, after[kept:])


def _join_from_further_back(lm: Any, text: str, context: Tokens, ending: str) -> _Join:
    """Tokenises a longer tail with the continuation, or else the whole text."""
    tail = _tail(text, STEM_OVERLAP)
    context_tail = tuple(lm.tok_encode(tail.rstrip(), add_special_tokens=False))
    found = _departure(context_tail, tuple(lm.tok_encode(tail + ending, add_special_tokens=False)))
    if (
        len(context_tail) > 4
        and context[1 - len(context_tail) :] == context_tail[1:]
        and found.lost < 3
    ):
        return found
    return _departure(context, _encode(lm, text + ending))


def _tail(text: str, overlap: int = LABEL_OVERLAP) -> str:
    """Returns the last few words, if any. Trailing space stays: it is the continuation's."""
    start = _word_start(text, len(text) - overlap)
    return text[start:] if start else ""


def _word_start(text: str, before: int) -> int:
    """Returns where the last word before this place starts, or 0 if there is none nearby."""
    found = _WORD_START.match(text, max(before - 200, 0), max(before + 2, 0))
    return found.end() if found else 0


def encode_contexts(lm: Any, texts: list[str]) -> dict[str, tuple[Tokens, Tokens]]:
    """Returns each text's tokens, as a stem that it may share and the rest."""
    found: dict[str, tuple[Tokens, Tokens]] = {}
    for shared, members in _by_shared_start(texts):
        if stem := _stem(lm, shared):
            rests = _batches(lm, [text[stem.start :] for text in members], special=False)
            for text, tokens in zip(members, rests, strict=True):
                if tokens[: len(stem.overlap)] == stem.overlap:
                    found[text] = stem.tokens, tokens[len(stem.overlap) :]
    # `hf` adds no second BOS to a text that starts with one.
    bos = lm.tokenizer.decode(lm.prefix_token_id) if len(found) < len(texts) else ""
    whole = grouped((text for text in texts if text not in found), lambda t: t.startswith(bos))
    for members in whole.values():
        tokenised = _as_tok_encode(lm, members)
        found.update((text, ((), each)) for text, each in zip(members, tokenised, strict=True))
    return found


def _by_shared_start(texts: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Yields each shared start that is worth tokenising once, with the texts that have it."""
    groups = [texts] if len(texts) > 1 else []
    while groups:
        members = groups.pop()
        shared, others = _shared_start(members), []
        place = slice(len(shared), len(shared) + SHORTEST_STEM)
        for alike in grouped(members, itemgetter(place)).values():
            gain = len(_shared_start(alike)) - len(shared) if len(alike) > 2 else 0
            if gain >= SHORTEST_STEM and gain * (len(alike) - 1) > len(shared):
                groups.append(alike)
            else:
                others += alike
        if len(others) > 1 and len(shared) >= SHORTEST_STEM:
            yield shared, others


def _shared_start(texts: Sequence[str]) -> str:
    shared = texts[0]
    for text in texts:
        if not text.startswith(shared):
            low, high = 0, len(shared)
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if text.startswith(shared[:middle]) else (low, middle)
            shared = shared[:low]
    return shared


def _stem(lm: Any, shared: str) -> _Stem | None:
    text = shared[: _word_start(shared, len(shared) - 2)].rstrip()
    start = _word_start(text, len(text) - STEM_OVERLAP)
    if not start:
        return None
    tokens = _encode(lm, text)
    overlap = tuple(lm.tok_encode(text[start:], add_special_tokens=False))
    if len(overlap) < 6 or tokens[1 - len(overlap) :] != overlap[1:]:
        return None
    return _Stem(tokens[:-2], start, overlap[:-2])  # What follows may change the last tokens.


def _encode_each(lm: Any, texts: Iterable[str]) -> dict[str, Tokens]:
    distinct = list(dict.fromkeys(texts))
    return dict(zip(distinct, _batches(lm, distinct, special=False), strict=True))


def _encode(lm: Any, text: str) -> Tokens:
    tokens = tuple(lm.tok_encode(text))
    return tokens[: len(tokens) - _count_appended(lm, text)]


def _count_appended(lm: Any, text: str) -> int:
    """Returns how many special tokens `hf` appends to a text that starts as this one does."""
    sample = f"{text[:STEM_OVERLAP]} a"
    last = lm.tok_encode(sample, add_special_tokens=False)[-1]
    return lm.tok_encode(sample)[::-1].index(last)


def _as_tok_encode(lm: Any, texts: list[str]) -> Iterator[Tokens]:
    """Tokenises in batches, starting each with special tokens if `hf` so starts the first."""
    first, appended = tuple(lm.tok_encode(texts[0])), _count_appended(lm, texts[0])
    encoded: Iterator[Tokens] = chain([first], (tuple(lm.tok_encode(text)) for text in texts[1:]))
    for special in (False, True) if len(texts) > 2 else ():
        if next(_batches(lm, texts[:1], special)) == first:
            encoded = _batches(lm, texts, special)
            break
    return (tokens[: len(tokens) - appended] for tokens in encoded)


def _batches(lm: Any, texts: list[str], special: bool) -> Iterator[Tokens]:
    for start in range(0, len(texts), _BATCH):
        batch = lm.tokenizer(
            texts[start : start + _BATCH],
            add_special_tokens=special,
            return_attention_mask=False,
            verbose=False,
        )
        yield from map(tuple, batch["input_ids"])
