"""Refuses prompts that a backend would cut to fit the model's context, and finds what does fit."""

import json
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from textclf_tasks.corpora.corpus import Example, Item
from textclf_tasks.errors import ShotsDoNotFit, TextclfError
from textclf_tasks.harness.models import backend_of, tokenizes
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.prompting.replies import Reply
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.spec.task import Limits

Items = Sequence[Example | Item]
AnyItem = TypeVar("AnyItem", bound=Example | Item)

_SMALLEST_CONTEXT = 128  # A lower count of tokens is a server's way of counting, and no cut.
_SPECIAL_TOKENS = 8  # more than any tokenizer adds to a prompt
_ITEMS_AT_ONCE = 200


def fewest_tokens(prompt: object) -> int:
    """Returns a bound for any tokenizer: a token is at most a word, or twelve bytes."""
    text = str(prompt)
    return max(len(text.split()) * 9 // 10, len(text.encode(errors="replace")) // 12)


def was_cut(reply: Reply, fewest: int) -> bool:
    """Whether a server counted fewer tokens than the prompt can have."""
    return _SMALLEST_CONTEXT <= (reply.tokens_in or 0) < fewest


def are_too_long(lm: Any, plan: PromptPlan, requests: Sequence[tuple[Any, Any]]) -> list[bool]:
    """Returns, for each of a plan's requests, whether the backend would cut it."""
    too_long = [False] * len(requests)
    if not requests or not tokenizes(lm, plan) or not isinstance(requests[0][0], str):
        return too_long
    is_causal, room = lm.backend == "causal", lm.max_length
    if is_causal:
        room += -plan.generation["max_gen_toks"] if plan.generation else backend_of(lm).extra_room
    scores_labels = is_causal and not plan.generation
    pairs = [(context, ending if scores_labels else None) for context, ending in requests]
    # A token is at least a byte, so most requests need not be tokenised.
    sizes = {text: len((text or "").encode()) for pair in pairs for text in {*pair}}
    doubtful = [n for n, (a, b) in enumerate(pairs) if sizes[a] + sizes[b] + _SPECIAL_TOKENS > room]
    lengths = _lengths(lm, [pairs[number] for number in doubtful], room) if doubtful else []
    for number, length in zip(doubtful, lengths, strict=True):
        too_long[number] = length > room
    return too_long


def _lengths(lm: Any, pairs: Sequence[tuple[str, str | None]], room: int) -> list[int]:
    """Returns the tokens of each request, or a bound on them where that is within `room`."""
    if backend_of(lm).has_our_scorer and lm.backend == "causal":
        from textclf_tasks.backends.local.encoding import request_lengths

        return request_lengths(lm, pairs)  # It tokenises the shots only once.
    contexts = {text: len(lm.tok_encode(text)) for text in {text for text, _ in pairs}}

    def length(text: str, ending: str | None) -> int:
        if not ending:
            return contexts[text]
        bound = contexts[text] + len(ending.encode()) + _SPECIAL_TOKENS
        return bound if bound <= room else len(lm.tok_encode(text + ending))

    return [length(*pair) for pair in pairs]


def overlong_items(lm: Any, plan: PromptPlan, items: Sequence[AnyItem]) -> Iterator[AnyItem]:
    """Yields the items that have a request, or need a probe, that the backend would cut."""
    for start in range(0, len(items) if tokenizes(lm, plan) else 0, _ITEMS_AT_ONCE):
        asked, probed = [], set()
        for item in items[start : start + _ITEMS_AT_ONCE]:
            requests = plan.requests(item)
            if plan.calibration.is_probed and (key := plan.probe_key(item)) not in probed:
                probed.add(key)
                requests += plan.probes(item)
            asked += [(item, request) for request in requests]
        too_long = are_too_long(lm, plan, [request for _, request in asked])
        pairs = zip(asked, too_long, strict=True)
        yield from dict.fromkeys(item for (item, _), is_too_long in pairs if is_too_long)


def find_misfit(lm: Any, plans: Sequence[PromptPlan], items: Items) -> TextclfError | None:
    """Returns the error for these plans' prompts, or None if they all fit."""
    return None if _all_fit(lm, plans, items) else misfit(lm, plans, items)


def _all_fit(lm: Any, plans: Sequence[PromptPlan], items: Items) -> bool:
    return not any(next(overlong_items(lm, plan, items), None) for plan in plans)


def misfit(lm: Any, plans: Sequence[PromptPlan], items: Items) -> TextclfError:
    """Returns the error for prompts that do not fit, which names the most that does.

    The plans differ only in their seeds.
    """
    plan = plans[0]
    task, options = plan.task, plan.options
    count, least = plan.shots.asked, int(options.hides_classes)
    shots = f"{count:,} {'shot' if count == 1 else 'shots'}"
    shots += " of each class" if options.per_class else ""
    context = f"the model's context of {lm.max_length:,} tokens"
    if plan.generation and lm.backend == "causal":
        context += f", less {plan.generation['max_gen_toks']:,} for the answer (max_gen_toks)"
    if backend_of(lm).remote:
        context += " (if the server takes more, set max_length in --model_args)"

    def fit(count: int, **limits: Any) -> bool:
        return _all_fit(lm, [_varied(each, max(count, least), limits) for each in plans], items)

    def cut_for(count: int) -> str:
        """Says how to cut the texts so that this many shots fit, if any cut does."""
        longest = max(len(item.text) for item in items)
        for name, limit in zip(Limits._fields, options.limits(task), strict=True):
            if most := _largest(
                lambda n, name=name: fit(count, **{name: n}), min(limit, longest), 1
            ):
                metadata = json.dumps({name: most})
                return f"{name}={most} (--{name} {most}, or under lm_eval --metadata '{metadata}')"
        return ""

    can_count = not plan.shots.sampler.needs_model
    if count and fit(0):
        lead = f"with {shots}, the prompts of {task.name} do not fit {context}"
        most = _largest(fit, count) if can_count else count
        if most == count:  # The model chooses them, or the texts that it is asked about.
            return ShotsDoNotFit(f"{lead}. Use fewer, or cut the texts with the option max_words")
        cut = ("" if most else cut_for(count)) or "the option max_words"
        error = ShotsDoNotFit(
            f"{lead}; {most:,} would. Use --num_fewshot {most}, or cut the texts with {cut}"
        )
        error.most = most
        return error
    fewest = "one shot of each class" if least else "no shots"
    lead = f"even with {fewest}, a prompt of {task.name} does not fit {context}"
    if count and can_count and (cut := cut_for(count)):
        return TextclfError(f"{lead}. To fit {shots}, cut the texts with {cut}")
    if cut := cut_for(0):
        fewer = f", and use {fewest}" if count > least else ""
        return TextclfError(f"{lead}. Cut the texts with {cut}{fewer}")
    fix = "a model with a longer context" if least else "a shorter template"
    return TextclfError(f"{lead}, however short its text. Choose {fix}")


def _largest(fits: Callable[..., bool], top: int, least: int = 0) -> int:
    """Returns the largest number from `least` to `top` that fits, or 0 if none does."""
    fitting = bisect_left(range(least, top + 1), True, key=lambda number: not fits(number))
    return least + fitting - 1 if fitting else 0


def _varied(plan: PromptPlan, count: int, limits: dict[str, Any]) -> PromptPlan:
    options = replace(plan.options, **limits)
    shots = Shots(plan.task, plan.corpus, options, count, plan.seed)
    return PromptPlan(plan.task, options, shots, plan.seed, plan.framing, plan.generation)
