"""How `hf` would choose each token and when it would stop, applied to rows of unequal length."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from lm_eval.models.utils_hf import MultiTokenEOSCriteria

from textclf_tasks.backends.local.encoding import Tokens
from textclf_tasks.backends.local.runner import InexactPath

# These do not count the tokens of a row, so rows of any lengths can share them.
_SHARED = (
    *("TemperatureLogitsWarper", "TopKLogitsWarper", "TopPLogitsWarper", "MinPLogitsWarper"),
    *("RepetitionPenaltyLogitsProcessor", "SuppressTokensLogitsProcessor", "LogitNormalization"),
    *("InfNanRemoveLogitsProcessor", "MaxLengthCriteria", "EosTokenCriteria"),
    MultiTokenEOSCriteria.__name__,
)


class Decoding:
    """The rules that transformers makes of a request's settings and the model's own."""

    def __init__(self, lm: Any, settings: Mapping[str, Any], stops: list[str], limit: int) -> None:
        def rules(*_: Any, **given: Any) -> list[Any]:
            return [
                given[k] for k in ("logits_processor", "stopping_criteria", "generation_config")
            ]

        token = torch.ones(1, 1, dtype=torch.long, device=lm.device)
        self._processors, criteria, config = lm._model_generate(
            token, 1 + limit, stops, attention_mask=token, custom_generate=rules, **settings
        )
        others = {type(each).__name__ for each in (*self._processors, *criteria)} - set(_SHARED)
        others |= {config.get_generation_mode().value} - {"greedy_search", "sample"}
        if config.token_healing or config.cache_implementation == "quantized":
            others.add("token healing or a quantized cache")
        if others:
            raise InexactPath(f"the settings ask for {', '.join(sorted(others))}")
        self.limit, self._tokenizer = config.max_length - 1, lm.tokenizer
        self._ends = set(np.ravel(config.eos_token_id).tolist())
        self._stops = [each for each in criteria if isinstance(each, MultiTokenEOSCriteria)]
        self._seed = int(torch.randint(2**62, ())) if config.do_sample else None
        penalty = transformers.RepetitionPenaltyLogitsProcessor
        self.reads_history = any(isinstance(each, penalty) for each in self._processors)

    def generators(self, prompts: Iterable[Tokens]) -> list[np.random.Generator]:
        """Returns each row's own random numbers, if it samples, so that no other row moves them."""
        generators, repeats = [], Counter[int]()
        for prompt in prompts if self._seed is not None else ():
            repeats[key := hash(prompt) % 2**63] += 1  # Integers hash alike in every process.
            generators.append(np.random.default_rng([self._seed or 0, key, repeats[key]]))
        return generators

    def choose(
        self, logits: torch.Tensor, histories: Sequence[Tokens], generators: Sequence[Any]
    ) -> list[int]:
        """Returns each row's next token. A history holds the distinct tokens that the row has."""
        width = max(map(len, histories))
        padded = [each + each[:1] * (width - len(each)) for each in histories]
        scores = self._processors(torch.tensor(padded, device=logits.device), logits.float())
        if self._seed is None:
            return scores.argmax(dim=-1).tolist()
        shares = scores.softmax(dim=-1).cumsum(dim=-1)
        draws = torch.tensor([[1 - each.random()] for each in generators], device=logits.device)
        return torch.searchsorted(shares, draws * shares[:, -1:])[:, 0].tolist()

    def is_finished(self, written: list[int]) -> bool:
        if len(written) >= self.limit or written[-1] in self._ends:
            return True
        decode = self._tokenizer.decode
        return any(s.sequence in decode(written[-s.sequence_id_len :]) for s in self._stops)


def overflowed(logits: torch.Tensor) -> torch.Tensor:
    """Returns whether each row is of no use. A token that is ruled out has -inf, which is none."""
    return ~logits.amax(dim=-1).isfinite()
