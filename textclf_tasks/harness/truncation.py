"""Counts the prompts that do not fit a model's context, and the shots that do."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from statistics import fmean
from typing import Any, NamedTuple

from textclf_tasks.corpora.corpus import Example, Item
from textclf_tasks.harness.models import backend_of
from textclf_tasks.prompting.methods import Request
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.prompting.replies import Reply

SHORT_ABOVE = 0.05  # of the items lost a shot: then the run is not ranked as k-shot
_SMALLEST_CONTEXT = 128  # A lower count of tokens is a server's way of counting, and no cut.
_SPECIAL_TOKENS = 8  # more than any tokenizer adds to a prompt


class ShotsFit(NamedTuple):
    """How many whole shots reached a model that cuts long prompts from the left."""

    fewest: int
    most: int
    share_short: float  # of the items, that lost a shot or more

    def __str__(self) -> str:
        return str(self.most) if self.fewest == self.most else f"{self.fewest} to {self.most}"


class Truncation(NamedTuple):
    share: float | None = None  # of the items; None where the backend cannot count tokens
    shots_fit: ShotsFit | None = None  # where a prompt with shots was cut


def fewest_tokens(prompt: object) -> int:
    """Returns a bound for any tokenizer: a token is at most a word, or twelve bytes."""
    text = str(prompt)
    return max(len(text.split()) * 9 // 10, len(text.encode(errors="replace")) // 12)


def was_cut(reply: Reply, fewest: int) -> bool:
    """Whether a server counted fewer tokens than the prompt can have."""
    return _SMALLEST_CONTEXT <= (reply.tokens_in or 0) < fewest


def tokens_lost(lm: Any, lengths: Iterable[int], is_scored: bool) -> list[int]:
    """Returns the tokens that a request of each length loses on the left."""
    window = lm.max_length
    if is_scored and lm.backend == "causal" and backend_of(lm).in_process:
        window += 1  # `hf` never feeds the last token; other backends do.
    return [max(length - window, 0) for length in lengths]


def count_truncation(lm: Any, plan: PromptPlan, items: Iterable[Example | Item]) -> Truncation:
    """Returns how the prompts of these items fit the model, if it has a tokenizer to tell."""
    from lm_eval.api.model import TemplateLM

    if not isinstance(lm, TemplateLM) or lm.tokenizer is None:
        return Truncation()
    asked = [(item, request) for item in items for request in plan.requests(item)]
    if not asked or not isinstance(asked[0][1].context, str):
        return Truncation()
    lengths = _lengths(lm, [request for _, request in asked], plan.generation)
    losses = tokens_lost(lm, lengths, is_scored=not plan.generation)
    worst: dict[Example | Item, tuple[int, str]] = {}
    for (item, (context, _)), lost in zip(asked, losses, strict=True):
        if item not in worst or lost > worst[item][0]:
            worst[item] = lost, context
    share = fmean(lost > 0 for lost, _ in worst.values())
    if not share or not plan.shots.count:
        return Truncation(share)
    tokens_in = lru_cache(maxsize=256)(lambda text: len(lm.tok_encode(text)))
    fitting = [_shots_that_fit(plan, item, *worst[item], tokens_in) for item in worst]
    short = fmean(count < plan.shots.count for count in fitting)
    return Truncation(share, ShotsFit(min(fitting), max(fitting), short))


def _shots_that_fit(
    plan: PromptPlan, item: Example | Item, lost: int, context: str, tokens_in: Callable[[str], int]
) -> int:
    if not lost:
        return plan.shots.count
    starts = plan.method_for(item).shot_starts(context, plan.shots.for_item(item))
    # With the shot's first character, so that the text before it is tokenised as in the prompt.
    cut = bisect_left(starts, lost, key=lambda start: tokens_in(context[: start + 1]) - 1)
    return len(starts) - cut if cut else plan.shots.count


def _lengths(lm: Any, requests: Sequence[Request], generation: Mapping[str, Any]) -> list[int]:
    """Returns the tokens that each request needs room for, or a bound where that already fits."""
    is_causal = lm.backend == "causal"
    written = generation["max_gen_toks"] if generation and is_causal else 0

    def text_of(request: Request) -> str:
        return request.context + (request.continuation or "") if is_causal else request.context

    # A token is at least a byte.
    bounds = [len(text_of(each).encode()) + _SPECIAL_TOKENS + written for each in requests]
    is_shared = is_causal and hasattr(lm, "textclf_lengths")
    if is_shared and max(bounds) > lm.max_length:
        # It tokenises the shots only once.
        return [length + written for length in lm.textclf_lengths(requests)]
    return [
        bound if bound <= lm.max_length else len(lm.tok_encode(text_of(each))) + written
        for each, bound in zip(requests, bounds, strict=True)
    ]
