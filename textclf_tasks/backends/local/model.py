"""Our scorer: all of `--model textclf_hf`, and what answers our tasks under `--model hf`."""

import logging
import math
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch
from lm_eval.models.huggingface import HFLM

from textclf_tasks.errors import described, require_extra

require_extra("hf", "--model textclf_hf", "torch", "transformers", "accelerate")


from textclf_tasks.backends.local import families
from textclf_tasks.backends.local.cache_table import use_own_table
from textclf_tasks.backends.local.encoding import Encoded, encode_pairs
from textclf_tasks.backends.local.families import ScoringPath
from textclf_tasks.backends.local.head import float32_head, output_head
from textclf_tasks.backends.local.kernels import quicker_forwards, using
from textclf_tasks.backends.local.runner import InexactPath
from textclf_tasks.backends.local.sharing import Loglikelihood, PrefixSharing
from textclf_tasks.backends.local.weights import restore_weights, watch_loading
from textclf_tasks.errors import overflow
from textclf_tasks.grouping import grouped
from textclf_tasks.lm_eval_workarounds import ReplyText, is_ours
from textclf_tasks.spec.checkpoints import check_is_a_language_model
from textclf_tasks.spec.fields import as_integer

logger = logging.getLogger("lm_eval.textclf")
CPU_TOKEN_BUDGET = 512
GPU_TOKEN_BUDGET = 2048


class PlainHFLM(HFLM):
    """`--model hf_plain`. Like any subclass of `HFLM`, it answers our tasks by lm-eval's code."""

    def get_model_info(self) -> dict[str, Any]:
        return super().get_model_info() | {"textclf_path": "lm-eval's own code"}


class PackedHFLM(HFLM):
    """`HFLM`, plus `token_budget`: the most tokens in one forward pass."""

    def __init__(
        self, pretrained: Any, *args: Any, token_budget: Any = None, **kwargs: Any
    ) -> None:
        try:
            with watch_loading(self, pretrained, *args, **kwargs):
                super().__init__(pretrained, *args, **kwargs)
        finally:
            restore_weights(self)
        self._set_up(token_budget)

    def _set_up(self, token_budget: Any = None) -> None:
        default = CPU_TOKEN_BUDGET if self.device.type == "cpu" else GPU_TOKEN_BUDGET
        budget = default if token_budget is None else token_budget
        self.token_budget = as_integer("token_budget", budget, minimum=1)
        self.path: ScoringPath | None = None  # the one that the last requests took
        self.paths_taken: list[str] = []  # in words, each with its reason
        self.sharing = PrefixSharing()
        self._last_encoded: dict[bytes, torch.Tensor] = {}
        self.plain_reason: str | None = "encoder-decoder models share no prefix"
        if self.backend == "causal":
            self.plain_reason = families.needs_hf(self.model)

    def set_cache_hook(self, cache_hook: Any) -> None:
        if cache_hook.dbdict is not None:
            use_own_table(cache_hook.dbdict, self)
        super().set_cache_hook(cache_hook)

    def _get_backend(self, config: Any, *args: Any, **kwargs: Any) -> None:
        """Checks the config. `HFLM` calls this before it loads the weights."""
        check_is_a_language_model(config.name_or_path or "the model", config.to_dict())
        super()._get_backend(config, *args, **kwargs)

    def _note_path(self, path: ScoringPath, reason: object = None) -> None:
        self.path, said = path, f"{path.value}: {reason}" if reason else path.value
        if said not in self.paths_taken:
            self.paths_taken.append(said)
            why = f", since {reason}" if reason else ""
            logger.info(
                "The textclf scorer took the %s path%s. --model hf_plain runs lm-eval's own code.",
                *(path.value, why),
            )

    def warn_of_cuts(self, count: int) -> None:
        """Says that requests lose their start, as under `hf`. Our tasks make no such request."""
        if count:
            logger.warning("%d requests are cut to fit %d tokens.", count, self.max_length)

    def loglikelihood(self, requests: list[Any], disable_tqdm: bool = False) -> list[Loglikelihood]:
        if self.enable_thinking:
            raise ValueError(
                "enable_thinking=True is not compatible with loglikelihood tasks: a label is "
                "scored with no reasoning before it. Drop it, or use generate mode"
            )
        if not requests:
            return []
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
        try:
            results = self._score_shared(encoded, disable_tqdm or self.rank != 0)
        except InexactPath as reason:
            self._note_path(ScoringPath.HF, reason)
            return self._score_apart(pairs, encoded, disable_tqdm)
        for number, request in enumerate(requests):
            # In a pack, one prompt's overflow spreads to its neighbours.
            if math.isnan(results[number][0]):
                (results[number],) = self._score_apart([request.args], [encoded[number]], True)
                if is_ours(request) and math.isnan(results[number][0]):
                    raise overflow(request.task_name, request.doc.get("id"))
            self.cache_hook.add_partial("loglikelihood", request.args, results[number])
        return results

    def _score_shared(self, encoded: list[Encoded], quiet: bool) -> list[Loglikelihood]:
        """Scores on the best of our paths, or raises `InexactPath` if none serves."""
        if self.plain_reason:
            raise InexactPath(self.plain_reason)
        lengths = [each.context_length + len(each.ending) - 1 for each in encoded]
        limit = families.rotary_limit(self.model)
        if limit and min(max(lengths), self.max_length) > limit:
            raise InexactPath(f"the model's rotary embedding changes past {limit:,} tokens")
        try:
            path, results = self.sharing.score(self, encoded, quiet)
        except Exception as error:
            if families.is_proven(self.model) and not isinstance(error, InexactPath):
                raise
            self.plain_reason = described(error)  # An unknown family may fail in any way.
            raise InexactPath(self.plain_reason) from error
        is_unshared = path is ScoringPath.UNSHARED
        self._note_path(path, self.sharing.why_unshared(self.model) if is_unshared else None)
        self.warn_of_cuts(sum(length > self.max_length for length in lengths))
        return results

    def _score_apart(
        self, pairs: list[Any], encoded: list[Encoded], quiet: bool
    ) -> list[Loglikelihood]:
        """Scores by the batches of `hf`, in which rows share nothing."""
        contexts = {(id(each.stem), id(each.rest)): each for each in encoded}
        as_lists = {key: list(each.context) for key, each in contexts.items()}
        plain = [
            (pair, as_lists[id(each.stem), id(each.rest)], list(each.ending))
            for pair, each in zip(pairs, encoded, strict=True)
        ]
        self._last_encoded = {}  # The weights may have changed since.
        with float32_head(self.model):
            return self._loglikelihood_tokens(plain, disable_tqdm=quiet)

    def generate_until(self, requests: list[Any], disable_tqdm: bool = False) -> list[str]:
        answers: dict[int, str] = {}
        alike = grouped(
            range(len(requests)), lambda n: (repr(requests[n].args[1]), is_ours(requests[n]))
        )
        for numbers in alike.values():
            group = [requests[number] for number in numbers]
            for place, text in self._write(group, disable_tqdm or self.rank != 0):
                answers[numbers[place]] = text
                self.cache_hook.add_partial("generate_until", group[place].args, text)
        return [answers[number] for number in range(len(requests))]

    def _write(self, requests: list[Any], quiet: bool) -> Iterator[tuple[int, str]]:
        """Yields each request's number and answer. They have the same settings."""
        from textclf_tasks.backends.local.generation import Generation

        texts, are_ours = [request.args[0] for request in requests], is_ours(requests[0])
        generation = Generation(self, texts, requests[0].args[1], quiet)
        try:
            if self.plain_reason:
                raise InexactPath(self.plain_reason)
            path, written = generation.write_shared()
        except InexactPath as reason:
            self._note_path(ScoringPath.HF, reason)
            written = [(n, None) for n in sorted(range(len(texts)), key=lambda n: -len(texts[n]))]
        else:
            self._note_path(path)
        for number, tokens in written:
            if tokens:
                reply = generation.reply(tokens)
                yield number, ReplyText.of(reply) if are_ours else reply.text
        # In a pack, one prompt's overflow spreads to its neighbours.
        left = [number for number, tokens in written if not tokens]
        if left and not are_ours:
            plain = super().generate_until([requests[number] for number in left], quiet)
            yield from zip(left, plain, strict=True)
        elif left:
            for number, tokens in generation.write_apart(left):
                if not tokens:
                    raise overflow(requests[number].task_name, requests[number].doc.get("id"))
                yield number, ReplyText.of(generation.reply(tokens))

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

    def _model_call(self, inps: torch.Tensor, attn_mask: Any = None, labels: Any = None) -> Any:
        """For an encoder-decoder model, encodes a prompt once for the labels that follow it."""
        if labels is None or hasattr(self.model, "peft_config"):
            return super()._model_call(inps, attn_mask, labels)
        keys = [row.tobytes() for row in torch.cat([inps, attn_mask], dim=1).cpu().numpy()]
        known = {key: self._last_encoded[key] for key in keys if key in self._last_encoded}
        new = {key: row for row, key in enumerate(keys) if key not in known}
        precision = self.mixed_precision_dtype
        with (
            torch.no_grad(),
            torch.autocast(self.device.type, precision, precision is not None),
            using(quicker_forwards(self.model, output_head(self.model), bool(precision))),
        ):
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
        return super().get_model_info() | path_info(self)


_SCORERS: WeakKeyDictionary[Any, PackedHFLM] = WeakKeyDictionary()


def scorer_of(lm: Any) -> PackedHFLM:
    """Returns our scorer for an `HFLM`, with that one's model, tokenizer and present settings."""
    is_new = lm not in _SCORERS or _SCORERS[lm].model is not lm.model
    if is_new:
        _SCORERS[lm] = object.__new__(PackedHFLM)
    scorer = _SCORERS[lm]
    scorer.__dict__.update(vars(lm))
    if is_new:
        scorer._set_up()
    return scorer


def path_info(lm: Any) -> dict[str, str]:
    """Returns what a results file keeps of the paths that our scorer took on this `HFLM`."""
    scorer = lm if isinstance(lm, PackedHFLM) else _SCORERS.get(lm)
    if scorer and not scorer.paths_taken:
        logger.info("--use_cache had all the answers, from an earlier run of the textclf scorer.")
    return {"textclf_path": "; ".join(scorer.paths_taken) or "cached"} if scorer else {}


class _NoWeights(torch.nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config

    def tie_weights(self) -> None:
        """Does nothing, but `HFLM` calls it."""


class TokenizerOnlyLM(HFLM):
    def _create_model(self, *_: Any, **__: Any) -> None:
        self._model = _NoWeights(self.config)
