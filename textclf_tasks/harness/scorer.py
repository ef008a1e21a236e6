"""Sends our tasks' requests to the code that answers them rightly, or refuses the model."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from importlib.metadata import version
from typing import Any

import numpy as np

from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.models import backend_of
from textclf_tasks.harness.patches import (
    HF_BACKEND,
    PLAIN_BACKEND,
    keeping_reasoning,
    key_our_requests_apart,
    record_the_path,
    route_our_requests,
)
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.scoring.diagnostics import MIN_ITEMS, TIES_ABOVE, share_of_ties
from textclf_tasks.spec.checkpoints import check_is_a_language_model
from textclf_tasks.spec.options import Options

logger = logging.getLogger("lm_eval.textclf")
OLDEST_TRANSFORMERS = (5, 16)
_OR_HF = ", or use --model hf, which reads the labels in float32"


def prepare_model(lm: Any, options: Options) -> str:
    """Checks a loaded model, and routes our requests. Returns their key for `--use_cache`."""
    backend = backend_of(lm)
    if backend.in_process:
        _check_checkpoint(lm)
    if backend.has_our_scorer:
        return _use_our_scorer(lm)
    if backend.remote:
        return _use_our_dispatcher(lm, options)
    if backend.in_process:
        logger.info("%s answers by its own code, and not by the textclf scorer.", backend.name)
    marker = getattr(lm, "think_end_token", None)
    if not (marker and options.generates) or backend.is_unmended:
        return ""
    if not isinstance(marker, str):
        raise TextclfError(
            f"{backend.name} drops the tokens before think_end_token={marker}, so an answer that "
            "was cut off cannot be told; give that token as text, or use --model hf"
        )
    key_our_requests_apart()
    route_our_requests(lm.__class__, "generate_until", _write_with_reasoning)
    return "with reasoning"


def _check_checkpoint(lm: Any) -> None:
    name, backend = lm.config.name_or_path or "the model", backend_of(lm)
    check_is_a_language_model(name, lm.config.to_dict())
    if backend.is_unmended:
        return
    installed = version("transformers")
    if backend.has_our_scorer and tuple(map(int, installed.split(".")[:2])) < OLDEST_TRANSFORMERS:
        raise TextclfError(
            f"our scorer needs a later transformers than {installed}; install it from the "
            f'textclf-tasks checkout with: pip install ".[hf]". --model {PLAIN_BACKEND} runs '
            "lm-eval's own code"
        )
    from textclf_tasks.backends.local.weights import check_weights, checkpoint_weights

    with checkpoint_weights(lm) if backend.has_our_scorer else nullcontext():
        check_weights(lm, name)


def _use_our_scorer(lm: Any) -> str:
    from textclf_tasks.backends.local.cache_table import fingerprint
    from textclf_tasks.backends.local.model import PackedHFLM, path_info, scorer_of

    if not isinstance(lm, PackedHFLM):
        scorer_of(lm)
        record_the_path(lm.__class__, path_info)
        for kind in ("loglikelihood", "generate_until"):
            route_our_requests(lm.__class__, kind, _answer_by_our_scorer)
    key_our_requests_apart()
    return HF_BACKEND if lm.cache_hook.dbdict is None else fingerprint(lm)


def _use_our_dispatcher(lm: Any, options: Options) -> str:
    from textclf_tasks.harness.unfinished import answer_by_server

    writes = options.mode_info.model_writes
    route_our_requests(
        lm.__class__, "generate_until" if writes else "loglikelihood", answer_by_server
    )
    key_our_requests_apart()
    return "" if writes else "echoed"  # lm-eval's own scores may be sums of nothing.


def _answer_by_our_scorer(method: Callable[..., Any], lm: Any, *args: Any, **kwargs: Any) -> Any:
    from textclf_tasks.backends.local.model import scorer_of
    from textclf_tasks.backends.local.weights import checkpoint_weights

    with checkpoint_weights(lm):
        return getattr(scorer_of(lm), method.__name__)(*args, **kwargs)


def _write_with_reasoning(method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with keeping_reasoning(method):
        return method(*args, **kwargs)


def label_tokens(lm: Any, context: str, labels: tuple[str, ...]) -> list[tuple[int, ...]]:
    """Returns the tokens that the backend scores for each of the labels that follow a context."""
    if backend_of(lm).has_our_scorer and lm.backend == "causal":
        from textclf_tasks.backends.local.encoding import encode_pairs
        from textclf_tasks.lm_eval_workarounds import TaskArguments

        pairs = TaskArguments.of((context, label) for label in labels)
        return [each.ending for each in encode_pairs(lm, pairs)]
    return [tuple(lm._encode_pair(context, label)[1]) for label in labels]


def check_labels(lm: Any, context: str, labels: tuple[str, ...]) -> None:
    """Refuses labels that the backend cannot tell apart, or would score by the wrong tokens."""
    backend = backend_of(lm)
    if backend.is_unmended:
        return
    for label in labels if lm.backend == "causal" and not backend.has_our_scorer else ():
        before, after = lm._encode_pair(context, label)
        if (whole := lm.tok_encode(context + label)) == before + after:
            continue
        cause = f"a token spans the prompt's end, {context[-12:]!r}, and the label {label!r}"
        fix = "choose a template whose label starts a token"
        if before[-1] == whole[-1] == lm.eot_token_id:
            cause, fix = "the tokenizer appends an end token", "set add_bos_token=False"
        raise TextclfError(
            f"{backend.name} would score the wrong tokens, because {cause}. Use --model hf, "
            f"which scores the right ones, or {fix}"
        )
    seen: dict[tuple[int, ...], str] = {}
    for label, tokens in zip(labels, label_tokens(lm, context, labels), strict=True):
        if seen.setdefault(tokens, label) != label:
            raise TextclfError(
                f"the labels {seen[tokens].strip()!r} and {label.strip()!r} are the same tokens "
                "to this model, so it cannot tell them apart; choose other label words"
            )


def check_ties(lm: Any, plan: PromptPlan, scores: np.ndarray | None) -> None:
    """Refuses scores so coarsely rounded that the order of the classes decides many items."""
    if scores is None or plan.generation or plan.task.labels.multilabel or len(scores) < MIN_ITEMS:
        return
    if (ties := share_of_ties(scores)) > TIES_ABOVE and _may_round(lm):
        backend = backend_of(lm)
        raise TextclfError(
            f"{ties:.0%} of the items tie for the top label, so the order of the classes would "
            f"decide them. {backend.name} has probably rounded the scores to half precision; "
            "load the model with dtype=float32" + ("" if backend.has_our_scorer else _OR_HF)
        )


def _may_round(lm: Any) -> bool:
    backend = backend_of(lm)
    if not backend.in_process:
        return backend.may_round and getattr(lm, "model_args", {}).get("dtype") != "float32"
    from textclf_tasks.backends.local.head import can_upcast, is_half, output_head

    is_upcast = backend.has_our_scorer and can_upcast(output_head(lm.model))
    return is_half(lm) and not (is_upcast or backend.is_unmended)
