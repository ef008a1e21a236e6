"""Answers `generate_until` with the tokens, limits and trimming of `hf`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from lm_eval.models.utils import (
    handle_stop_sequences,
    normalize_gen_kwargs,
    postprocess_generated_text,
)
from tqdm.auto import tqdm

from textclf_tasks.backends.local import families
from textclf_tasks.backends.local.decoding import Decoding, overflowed
from textclf_tasks.backends.local.encoding import Encoded, Tokens, encode_contexts
from textclf_tasks.backends.local.families import ScoringPath
from textclf_tasks.backends.local.runner import InexactPath
from textclf_tasks.backends.local.trie import build_trie
from textclf_tasks.backends.local.writers import ForkWriter, PackWriter, slots_for
from textclf_tasks.prompting.replies import AT_THE_LIMIT, FINISHED, Reply

Written = tuple[int, list[int] | None]  # a prompt's number, and its answer unless it overflowed


class Generation:
    """Writes the answers to some prompts, all with the same settings."""

    def __init__(self, lm: Any, texts: list[str], given: Mapping[str, Any], quiet: bool) -> None:
        self._lm, self._texts, self._quiet = lm, texts, quiet
        self._settings = settings = dict(normalize_gen_kwargs(given, lm.max_gen_toks))
        end = lm.tok_decode(lm.eot_token_id, skip_special_tokens=False)
        self._stops = handle_stop_sequences(settings.pop("until"), end)
        self._limit = settings.pop("max_gen_toks")
        self._max_length = settings.pop("max_length", None)
        defaults = getattr(lm.model, "generation_config", None)
        ends: Any = settings.get("eos_token_id", getattr(defaults, "eos_token_id", None))
        self._ends = {lm.eot_token_id, *np.ravel(ends).tolist()}

    def write_shared(self) -> tuple[ScoringPath, list[Written]]:
        """Writes behind the prefixes that the prompts share, or raises `InexactPath` at once."""
        lm, window = self._lm, self._lm.max_length - self._limit
        if not families.writes_exactly(lm.model):
            raise InexactPath(f"shared generation is not proven for {lm.config.model_type} models")
        if self._max_length or lm.truncation or window < 2 or self._limit < 1:
            raise InexactPath("max_length or truncation is set, or the limit leaves no prompt")
        decoding = Decoding(lm, self._settings, self._stops, self._limit)
        prompts = _encoded(lm, self._texts)
        lm.warn_of_cuts(sum(each.context_length >= window for each in prompts))
        trie, limit = build_trie(prompts, window - 1), decoding.limit
        if int(trie.position.max()) + 1 + limit > (families.rotary_limit(lm.model) or 1e9):
            raise InexactPath("the model's rotary embedding changes at this length")
        path = lm.sharing.choose_to_write(lm, trie, limit, slots_for(lm, trie, limit))
        kind = PackWriter if path is ScoringPath.PACKED else ForkWriter
        writer = kind(lm, trie, prompts, decoding)
        with tqdm(total=writer.size, desc="Generating", disable=self._quiet) as bar:
            writer.run(lambda: bar.update(writer.done - bar.n))
        return path, writer.answers()

    def write_apart(self, numbers: Sequence[int]) -> Iterator[Written]:
        """Writes these answers by transformers' `generate`, in which rows share nothing."""
        lm = self._lm
        size = lm._detect_batch_size() if lm.batch_size == "auto" else lm.batch_size
        with tqdm(total=len(numbers), desc="Generating", disable=self._quiet) as bar:
            for start in range(0, len(numbers), size):
                batch = numbers[start : start + size]
                yield from zip(batch, self._write_batch(batch), strict=True)
                bar.update(len(batch))

    def _write_batch(self, numbers: Sequence[int]) -> list[list[int] | None]:
        lm, is_causal = self._lm, self._lm.backend == "causal"
        texts = [self._texts[number] for number in numbers]
        prompts: list[Tokens] = (
            [each.context + each.ending for each in _encoded(lm, texts, least=0)]
            if is_causal
            else list(map(lm.tok_encode, texts))
        )
        padded = lm.tokenizer.pad(
            {"input_ids": list(map(list, prompts))}, padding_side="left", return_tensors="pt"
        ).to(lm.device)
        start = padded.input_ids.shape[1] if is_causal else 1  # after the decoder's first token
        steps: list[list[bool]] = []

        def note_overflow(_: Any, scores: torch.Tensor) -> torch.Tensor:
            bad = overflowed(scores)
            steps.append(bad.reshape(len(numbers), -1).any(dim=1).tolist())
            return scores.masked_fill(bad[:, None], 0)  # Sampling would fail for the whole batch.

        output = lm._model_generate(
            padded.input_ids,
            self._max_length or start + self._limit,
            self._stops,
            attention_mask=padded.attention_mask,
            logits_processor=[note_overflow],
            **self._settings,
        )
        answers = [self._until_the_end(tokens) for tokens in output[:, start:].tolist()]
        return [
            None if any(step[row] for step in steps[: len(tokens)]) else tokens
            for row, tokens in enumerate(answers)
        ]

    def _until_the_end(self, tokens: list[int]) -> list[int]:
        """Drops the padding that follows an answer's end token."""
        return tokens[: next((n for n, t in enumerate(tokens, 1) if t in self._ends), None)]

    def reply(self, tokens: list[int]) -> Reply:
        """Returns the answer without its reasoning, and whether it ended by itself."""
        lm, marker = self._lm, self._lm.think_end_token
        if isinstance(marker, int):
            start = max((n for n, token in enumerate(tokens, 1) if token == marker), default=0)
            text = lm.tok_decode(tokens[start:]).lstrip()
        else:
            text = postprocess_generated_text(lm.tok_decode(tokens), None, marker)
        whole = lm.tok_decode(tokens, skip_special_tokens=False)
        has_ended = tokens[-1] in self._ends or any(stop in whole for stop in self._stops if stop)
        answer = postprocess_generated_text(text, self._stops, None)
        return Reply(answer, FINISHED if has_ended else AT_THE_LIMIT)


def _encoded(lm: Any, texts: list[str], least: int = 1) -> list[Encoded]:
    """Returns each prompt with its last token as the ending, and `least` or more before that."""
    contexts = encode_contexts(lm, list(dict.fromkeys(texts)))
    split = {text: (stem, rest) if rest else ((), stem) for text, (stem, rest) in contexts.items()}
    prompts = {text: Encoded(stem, rest[:-1], rest[-1:]) for text, (stem, rest) in split.items()}
    if any(each.context_length < least for each in prompts.values()):
        raise InexactPath("a prompt has under two tokens")
    return [prompts[text] for text in texts]
