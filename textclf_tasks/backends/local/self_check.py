"""Compares a sharing path with a plain forward pass, before its first use.

On real requests, a wrong mask may move a label's score less than bfloat16's rounding does. So the
check makes its own: two branches behind a prefix, read right after the fork and over the whole
vocabulary. Behind a prefix of a few tokens, anything that leaks or is lost changes all the logits.
"""

from collections.abc import Callable
from itertools import cycle, islice
from typing import Any

import torch

from textclf_tasks.backends.local.encoding import Encoded, Tokens
from textclf_tasks.backends.local.families import attention_reaches, is_proven
from textclf_tasks.backends.local.forks import CALL_COST, Group
from textclf_tasks.backends.local.head import reading
from textclf_tasks.backends.local.runner import InexactPath, PathRunner
from textclf_tasks.backends.local.trie import Trie, build_trie

TOLERANCE = 5e-4  # of a logit, as a root mean square
# Times the dtype's precision, as a share of the logits' spread: 12% in bfloat16. With gpt2 and
# SmolLM2, its rounding moves them by under 3%, and a mask that leaks by over 30%.
ROUNDING = 16
SHORT_PREFIX = 3
BRANCH = 16
READS = 6

Start = Callable[[Trie, list[Group]], PathRunner]


def length_to_check(lm: Any, longest: int) -> int:
    """Length matters only to a family that is not proven, or once it outgrows a window."""
    reaches = filter(None, attention_reaches(lm.model.config).values())
    if not is_proven(lm.model):
        return longest
    return min(
        longest, max((r.tokens + 2 * BRANCH for r in reaches if r.tokens < longest), default=0)
    )


def cost(length: int) -> int:
    """In tokens."""
    return sum(2 * (prefix + READS + CALL_COST) + BRANCH for prefix in _prefixes(length))


def check(lm: Any, start: Start, prompt: Tokens, length: int) -> None:
    """`prompt` supplies the tokens, and `start` makes the path's runner."""
    for size in _prefixes(length):
        tokens = tuple(islice(cycle(prompt), size + BRANCH))
        prefix, first = tokens[:size], tokens[size:]
        second = tuple(islice(cycle(reversed(prompt)), READS))
        if second[0] == first[0]:
            second = (0 if first[0] else 1, *second[1:])
        # The second branch is read after each of its tokens. The first is only there to leak.
        probed = Encoded(prefix, second[:1], (*second[1:], 0))
        trie = build_trie([Encoded(prefix, first, (0,)), probed], size + BRANCH)
        runner = start(trie, [Group(trie.branches[1], trie.leaves)])
        runner.run()
        _compare(lm, runner.logits()[-READS:].float(), _plain_logits(lm, prefix + second))


def _plain_logits(lm: Any, tokens: Tokens) -> torch.Tensor:
    """By `hf`'s own call. Only a long input, whose logits would fill memory, has them picked."""
    inputs = torch.tensor([tokens], device=lm.device)
    last = torch.arange(len(tokens) - READS, len(tokens), device=lm.device)
    is_short = len(tokens) <= 2 * BRANCH
    with reading(lm.model, None if is_short else (torch.zeros_like(last), last)):
        return lm._model_call(inputs)[0, -READS:].float().cpu()


def _prefixes(length: int) -> list[int]:
    return [SHORT_PREFIX, length - BRANCH] if length > 2 * BRANCH else [SHORT_PREFIX]


def _compare(lm: Any, shared: torch.Tensor, plain: torch.Tensor) -> None:
    usable = plain.isfinite().all(dim=0)  # Some models rule tokens out.
    if not usable.any():
        return  # The model itself overflows, which the task reports.
    shared, plain = shared[:, usable], plain[:, usable]
    gap = float((shared - plain).std(dim=-1).mean())
    precision = max(torch.finfo(each).eps for each in lm.precisions)
    if not gap <= TOLERANCE + ROUNDING * precision * float(plain.std(dim=-1).mean()):
        raise InexactPath(f"its scores were {gap:.2g} nats from a plain forward pass")
