"""The `textclf_hf` backend."""

import logging
from collections.abc import Sequence
from typing import Any

from textclf_tasks.errors import require_extra

require_extra("hf", "--model textclf_hf", "torch", "transformers", "accelerate")

import numpy as np
import torch
from lm_eval.models.huggingface import HFLM
from tqdm.auto import tqdm

from textclf_tasks.harness.backend.encoding import encode_pairs
from textclf_tasks.harness.backend.families import obstacle
from textclf_tasks.harness.backend.packs import PackRunner
from textclf_tasks.harness.backend.self_check import Inexact, check
from textclf_tasks.harness.backend.trie import Encoded, build_trie
from textclf_tasks.harness.cuts import count_cuts
from textclf_tasks.spec.fields import as_integer

logger = logging.getLogger("lm_eval.textclf")
CPU_TOKEN_BUDGET = 512
GPU_TOKEN_BUDGET = 2048

Answer = tuple[float, bool]


class PackedHFLM(HFLM):
    """`HFLM`, plus `token_budget`: the most tokens in one forward pass."""

    def __init__(
        self, pretrained: Any, *args: Any, token_budget: Any = None, **kwargs: Any
    ) -> None:
        self._keeps_head: Any = None
        if not isinstance(pretrained, str):
            self._keep_head(pretrained)
        try:
            super().__init__(pretrained, *args, **kwargs)
        finally:
            if self._keeps_head is not None:
                del self._keeps_head.tie_weights
        default = CPU_TOKEN_BUDGET if self.device.type == "cpu" else GPU_TOKEN_BUDGET
        budget = default if token_budget is None else token_budget
        self.token_budget = as_integer("token_budget", budget, minimum=1)
        self.packed_tokens = 0
        self.cut_by_task: dict[str, float] = {}  # the share of prompts that were cut
        self._checked_length = 0
        self._last_encoded: dict[bytes, torch.Tensor] = {}
        self.plain_reason: str | None = None
        if self.backend != "causal":
            self._go_plain("encoder-decoder models cannot be packed")
        elif any(hasattr(weight, "device_mesh") for weight in self.model.parameters()):
            self._go_plain("a sharded model needs every process to make the same calls")
        elif reason := obstacle(self.model):
            self._go_plain(reason)

    def _create_model(self, *args: Any, **kwargs: Any) -> None:
        super()._create_model(*args, **kwargs)
        self._keep_head(self._model)

    def _keep_head(self, model: Any) -> None:
        """Loading has tied what should be. `HFLM` ties again, which overwrites flan-t5's head."""
        if hasattr(model, "tie_weights"):
            model.tie_weights = lambda *_, **__: None
            self._keeps_head = model

    def _go_plain(self, reason: str) -> None:
        self.plain_reason = reason
        logger.warning("textclf_hf takes hf's path, at hf's speed: %s.", reason)

    def loglikelihood(self, requests: list[Any], disable_tqdm: bool = False) -> list[Answer]:
        pairs = [request.args for request in requests]
        if self.backend == "causal":
            encoded = list(encode_pairs(self, pairs))
        else:
            encoded = self._encode_for_seq2seq(pairs)
        for (context, continuation), (_, text) in zip(encoded, pairs, strict=True):
            if not len(context) or not 0 < len(continuation) <= self.max_length:
                raise ValueError(
                    f"cannot score {text[:60]!r}: it has {len(continuation)} tokens after a "
                    f"context of {len(context)}, and the model reads {self.max_length}"
                )
        self._report_cuts(requests, encoded)
        if requests and not self.plain_reason:
            try:
                answers = self._score_packed(encoded, disable_tqdm or self.rank != 0)
            except Inexact as error:
                self._go_plain(str(error))
            else:
                for pair, answer in zip(pairs, answers, strict=True):
                    self.cache_hook.add_partial("loglikelihood", pair, answer)
                return answers
        as_lists = {id(context): context.tolist() for context, _ in encoded}
        plain = [
            (pair, as_lists[id(context)], continuation)
            for pair, (context, continuation) in zip(pairs, encoded, strict=True)
        ]
        return self._loglikelihood_tokens(plain, disable_tqdm=disable_tqdm)

    def _encode_for_seq2seq(self, pairs: Sequence[tuple[str, str]]) -> list[Encoded]:
        contexts: dict[str, np.ndarray] = {}
        encoded: list[Encoded] = []
        for context, continuation in pairs:
            if not context:
                encoded += encode_pairs(self, [(context, continuation)])
                continue
            stem = context.rstrip()
            if stem not in contexts:
                contexts[stem] = np.array(self.tok_encode(stem), dtype=np.int32)
            label = self.tok_encode(context[len(stem) :] + continuation, add_special_tokens=False)
            encoded.append((contexts[stem], label))
        return encoded

    def _report_cuts(self, requests: list[Any], encoded: list[Encoded]) -> None:
        for task, cuts in count_cuts(self, requests, False, encoded).items():
            self.cut_by_task[task] = cuts.share
            if cuts.cut:
                logger.getChild("cuts").warning(
                    "%s: %d of %d prompts were cut from the left to fit %d tokens.",
                    *(task, *cuts, self.max_length),
                )

    def _score_packed(self, encoded: list[Encoded], quiet: bool) -> list[Answer]:
        trie = build_trie(encoded, self.max_length)
        runner = PackRunner(self, trie)
        length = int(trie.position.max()) + 1
        with tqdm(
            total=len(trie), desc="Scoring distinct tokens", unit="tok", disable=quiet
        ) as bar:
            while runner.done < len(trie):
                self._advance(runner)
                bar.update(runner.done - bar.n)
                # Wait for a pack that lies wholly behind the longest prompt, which comes first.
                ready = runner.done >= min(len(trie), length + self.token_budget)
                if ready and length > self._checked_length:
                    check(self, encoded, trie, runner.read_logprob, runner.done)
                    self._checked_length = length
        self.packed_tokens += len(trie)
        totals = np.bincount(trie.read_request, runner.read_logprob)
        misses = np.bincount(trie.read_request, ~runner.read_is_greedy)
        return list(zip(totals.tolist(), (misses == 0).tolist(), strict=True))

    def _advance(self, runner: PackRunner) -> None:
        try:
            runner.advance(self.token_budget)
            return
        except (RuntimeError, MemoryError) as error:
            exhausted = isinstance(error, MemoryError) or any(
                words in str(error) for words in ("out of memory", "can't allocate memory")
            )
            if not exhausted or self.token_budget == 1:
                raise
        self.token_budget //= 2
        logger.warning("Out of memory; the token budget is now %d.", self.token_budget)
        torch.cuda.empty_cache()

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
                states = self.model.get_encoder()(
                    input_ids=inps[rows], attention_mask=attn_mask[rows]
                )
                known.update(zip(new, states[0], strict=True))
            self._last_encoded = known
            hidden = torch.stack([known[key] for key in keys])
            return self.model(
                encoder_outputs=(hidden,), attention_mask=attn_mask, labels=labels
            ).logits

    def get_model_info(self) -> dict[str, Any]:
        return super().get_model_info() | {
            "textclf_path": f"plain: {self.plain_reason}" if self.plain_reason else "packed",
            "textclf_prompts_cut": dict(self.cut_by_task),
        }
