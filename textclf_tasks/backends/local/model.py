"""The `textclf_hf` backend."""

import logging
from collections.abc import Sequence
from typing import Any

from textclf_tasks.errors import described, require_extra

require_extra("hf", "--model textclf_hf", "torch", "transformers", "accelerate")

import torch
from lm_eval.models.huggingface import HFLM

from textclf_tasks.backends.local import families
from textclf_tasks.backends.local.cache_table import use_own_table
from textclf_tasks.backends.local.encoding import Encoded, encode_pairs, request_lengths
from textclf_tasks.backends.local.families import ScoringPath
from textclf_tasks.backends.local.head import float32_head
from textclf_tasks.backends.local.runner import InexactPath
from textclf_tasks.backends.local.sharing import Loglikelihood, PrefixSharing
from textclf_tasks.grouping import grouped
from textclf_tasks.harness.models import check_is_a_language_model
from textclf_tasks.harness.truncation import tokens_lost
from textclf_tasks.spec.fields import as_integer

logger = logging.getLogger("lm_eval.textclf")
CPU_TOKEN_BUDGET = 512
GPU_TOKEN_BUDGET = 2048


class PackedHFLM(HFLM):
    """`HFLM`, plus `token_budget`: the most tokens in one forward pass."""

    textclf_lengths = request_lengths

    def __init__(
        self, pretrained: Any, *args: Any, token_budget: Any = None, **kwargs: Any
    ) -> None:
        self._arguments = {"pretrained": pretrained, "positional": args, **kwargs}
        self._patched_model: Any = None
        if not isinstance(pretrained, str):
            self._disable_tying(pretrained)
        try:
            super().__init__(pretrained, *args, **kwargs)
        finally:
            if self._patched_model is not None:
                del self._patched_model.tie_weights
        default = CPU_TOKEN_BUDGET if self.device.type == "cpu" else GPU_TOKEN_BUDGET
        budget = default if token_budget is None else token_budget
        self.token_budget = as_integer("token_budget", budget, minimum=1)
        self.truncated_shares: dict[str, float] = {}  # the share of prompts that were cut
        self.path: ScoringPath | None = None  # the one that the last requests took
        self.sharing = PrefixSharing()
        self._last_encoded: dict[bytes, torch.Tensor] = {}
        self.plain_reason: str | None = None
        if self.backend != "causal":
            self._fall_back_to_hf("encoder-decoder models share no prefix")
        elif reason := families.needs_hf(self.model):
            self._fall_back_to_hf(reason)

    @property
    def precisions(self) -> list[torch.dtype]:
        return [self.model.dtype, *filter(None, [self.mixed_precision_dtype])]

    @property
    def textclf_signed(self) -> dict[str, str]:
        """The fields to add to a signature, since half-precision scores differ from `hf`'s."""
        return {"head": "float32"} if any(each.itemsize < 4 for each in self.precisions) else {}

    def set_cache_hook(self, cache_hook: Any) -> None:
        if cache_hook.dbdict is not None:
            use_own_table(cache_hook.dbdict, self, self._arguments)
        super().set_cache_hook(cache_hook)

    def _get_backend(self, config: Any, *args: Any, **kwargs: Any) -> None:
        """Checks the config. `HFLM` calls this before it loads the weights."""
        check_is_a_language_model(config.name_or_path or "the model", config.to_dict())
        super()._get_backend(config, *args, **kwargs)

    def _create_model(self, *args: Any, **kwargs: Any) -> None:
        super()._create_model(*args, **kwargs)
        self._disable_tying(self._model)

    def _disable_tying(self, model: Any) -> None:
        """Stops `HFLM` from tying the weights a second time, which overwrites flan-t5's head."""
        if hasattr(model, "tie_weights"):
            model.tie_weights = lambda *_, **__: None
            self._patched_model = model

    def _fall_back_to_hf(self, reason: str) -> None:
        self.plain_reason = reason
        logger.warning("textclf_hf takes the plain path, at hf's speed: %s.", reason)

    def loglikelihood(self, requests: list[Any], disable_tqdm: bool = False) -> list[Loglikelihood]:
        if self.enable_thinking:
            raise ValueError(
                "enable_thinking=True is not compatible with loglikelihood tasks: a label is "
                "scored with no reasoning before it. Drop it, or use generate mode"
            )
        pairs = [request.args for request in requests]
        is_causal = self.backend == "causal"
        encoded = encode_pairs(self, pairs) if is_causal else self._encode_for_seq2seq(pairs)
        window = self.max_length
        for each, (_, text) in zip(encoded, pairs, strict=True):
            if not each.context_length or not 0 < len(each.ending) <= window:
                raise ValueError(
                    f"cannot score {text[:60]!r}: it has {len(each.ending)} tokens after a "
                    f"context of {each.context_length}, and the model reads {window}"
                )
        lengths = (each.context_length + (len(each.ending) if is_causal else 0) for each in encoded)
        self.report_truncation(requests, tokens_lost(self, lengths, is_scored=True))
        if requests and not self.plain_reason and self._keeps_its_rotary_embedding(encoded):
            quiet = disable_tqdm or self.rank != 0
            try:
                self.path, results = self.sharing.score(self, encoded, quiet)
            except Exception as error:
                if families.is_proven(self.model) and not isinstance(error, InexactPath):
                    raise
                self._fall_back_to_hf(described(error))  # An unknown family may fail in any way.
            else:
                for pair, result in zip(pairs, results, strict=True):
                    self.cache_hook.add_partial("loglikelihood", pair, result)
                return results
        return self._score_as_hf(pairs, encoded, disable_tqdm)

    def generate_until(self, requests: list[Any], disable_tqdm: bool = False) -> list[str]:
        from textclf_tasks.backends.local.generation import generate

        answers: dict[int, str] = {}
        for own in grouped(range(len(requests)), lambda n: repr(requests[n].args[1])).values():
            alike, quiet = [requests[n] for n in own], disable_tqdm or self.rank != 0
            try:
                if self.plain_reason:
                    raise InexactPath(self.plain_reason)
                self.path, texts = generate(self, alike, alike[0].args[1], quiet)
            except InexactPath as error:
                if self.path is not ScoringPath.HF and not self.plain_reason:
                    logger.warning("textclf_hf writes on the plain path, at hf's speed: %s.", error)
                self.path, texts = ScoringPath.HF, super().generate_until(alike, disable_tqdm)
            for request, text in zip(alike, texts, strict=True):
                self.cache_hook.add_partial("generate_until", request.args, text)
            answers.update(zip(own, texts, strict=True))
        return [answers[n] for n in range(len(requests))]

    def _score_as_hf(
        self, pairs: list[Any], encoded: list[Encoded], quiet: bool
    ) -> list[Loglikelihood]:
        self.path = ScoringPath.HF
        contexts = {(id(each.stem), id(each.rest)): each for each in encoded}
        as_lists = {key: list(each.context) for key, each in contexts.items()}
        plain = [
            (pair, as_lists[id(each.stem), id(each.rest)], list(each.ending))
            for pair, each in zip(pairs, encoded, strict=True)
        ]
        with float32_head(self.model):
            return self._loglikelihood_tokens(plain, disable_tqdm=quiet)

    def _encode_for_seq2seq(self, pairs: Sequence[tuple[str, str]]) -> list[Encoded]:
        contexts: dict[str, tuple[int, ...]] = {}
        encoded: list[Encoded] = []
        for context, continuation in pairs:
            if not context:
                encoded += encode_pairs(self, [(context, continuation)])
                continue
            text = context.rstrip()
            if text not in contexts:
                contexts[text] = tuple(self.tok_encode(text))
            label = self.tok_encode(context[len(text) :] + continuation, add_special_tokens=False)
            encoded.append(Encoded((), contexts[text], tuple(label)))
        return encoded

    def report_truncation(self, requests: list[Any], lost: list[int]) -> None:
        for task, own in grouped(range(len(lost)), lambda n: str(requests[n].task_name)).items():
            items = len({requests[n].doc_id for n in own})
            cut = len({requests[n].doc_id for n in own if lost[n]})
            self.truncated_shares[task] = cut / items
            if cut:
                logger.getChild("cuts").warning(
                    "%s: %d of %d prompts were cut from the left to fit %d tokens.",
                    *(task, cut, items, self.max_length),
                )

    def _keeps_its_rotary_embedding(self, encoded: list[Encoded]) -> bool:
        limit = families.rotary_limit(self.model)
        longest = max(each.context_length + len(each.ending) - 1 for each in encoded)
        keeps = not limit or min(longest, self.max_length) <= limit
        if not keeps and self.path is not ScoringPath.HF:
            logger.warning(
                "textclf_hf takes the plain path, at hf's speed, for prompts of over %d tokens: "
                "there the model's rotary embedding changes with the length of its input.",
                limit,
            )
        return keeps

    def _model_call(self, inps: torch.Tensor, attn_mask: Any = None, labels: Any = None) -> Any:
        """For an encoder-decoder model, encodes a prompt once for the labels that follow it."""
        if labels is None or hasattr(self.model, "peft_config"):
            return super()._model_call(inps, attn_mask, labels)
        keys = [row.tobytes() for row in torch.cat([inps, attn_mask], dim=1).cpu().numpy()]
        known = {key: self._last_encoded[key] for key in keys if key in self._last_encoded}
        new = {key: row for row, key in enumerate(keys) if key not in known}
        precision = self.mixed_precision_dtype
        with torch.no_grad(), torch.autocast(self.device.type, precision, precision is not None):
            if new:
                rows = list(new.values())
                encoder = self.model.get_encoder()
                states = encoder(input_ids=inps[rows], attention_mask=attn_mask[rows])
                known.update(zip(new, states[0], strict=True))
            self._last_encoded = known
            hidden = torch.stack([known[key] for key in keys])
            output = self.model(encoder_outputs=(hidden,), attention_mask=attn_mask, labels=labels)
            return output.logits

    def get_model_info(self) -> dict[str, Any]:
        path = self.path.value if self.path else None
        return super().get_model_info() | {
            "textclf_path": f"plain: {self.plain_reason}" if self.plain_reason else path,
            "textclf_prompts_cut": dict(self.truncated_shares),
        }
