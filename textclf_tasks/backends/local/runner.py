"""What the packed and the forked path share: calling the model, and keeping what is read.

Scoring does not wait for the device until the last step, so the host prepares a step while the
device works on the one before.
"""

import inspect
import logging
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from textclf_tasks.backends.local.families import base_model
from textclf_tasks.backends.local.head import float32_head, output_head
from textclf_tasks.backends.local.kernels import quicker_forwards, using
from textclf_tasks.backends.local.trie import Trie
from textclf_tasks.errors import TextclfError

logger = logging.getLogger("lm_eval.textclf")
CACHE_BUDGETS = 16  # Besides one prompt, a cache holds at most this many token budgets.
# Not cuDNN's, which plans anew for each shape, and here no two steps have the same.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class InexactPath(TextclfError):
    """A path does not give what a plain forward pass gives."""


class PathRunner:
    size: int  # the tokens that it will compute

    def __init__(self, lm: Any, trie: Trie, keeps_logits: bool = False) -> None:
        self._lm, self._model, self._trie = lm, lm.model, trie
        parameters = inspect.signature(base_model(self._model).forward).parameters
        self._cache_argument = "cache" if "cache" in parameters else "past_key_values"
        is_mixed = bool(lm.mixed_precision_dtype)
        self._forwards = quicker_forwards(lm.model, output_head(lm.model), is_mixed)
        self.done = 0
        self._reads: list[np.ndarray] = []
        self._found: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._logits: list[torch.Tensor] | None = [] if keeps_logits else None

    def advance(self, budget: int) -> None:
        """Runs the next step, of about this many tokens. If it raises, it can be run again."""
        raise NotImplementedError

    def run(self, after_each_step: Callable[[], object] = lambda: None) -> None:
        lm = self._lm
        while self.done < self.size:
            if self._try_step(lm.token_budget):
                after_each_step()
            else:
                lm.token_budget //= 2
                logger.info("Out of memory; the token budget is now %d.", lm.token_budget)
                torch.cuda.empty_cache()

    def _try_step(self, budget: int) -> bool:
        """Runs the next step, and returns whether it fitted in memory."""
        try:
            self.advance(budget)
        except (RuntimeError, MemoryError) as error:
            exhausted = isinstance(error, MemoryError) or any(
                words in str(error) for words in ("out of memory", "can't allocate memory")
            )
            if not exhausted or budget == 1:
                raise
            return False
        return True

    def results(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns each read's log-probability, and whether its token is the likeliest."""
        order = np.argsort(np.concatenate(self._reads))
        logprobs, is_greedy = map(torch.cat, zip(*self._found, strict=True))
        return logprobs.cpu().numpy()[order], is_greedy.cpu().numpy()[order]

    def logits(self) -> torch.Tensor:
        assert self._logits
        return torch.cat(self._logits).cpu()[np.argsort(np.concatenate(self._reads))]

    def _read(
        self, tokens: np.ndarray, reads: np.ndarray, places: np.ndarray, **inputs: Any
    ) -> Any:
        """Calls the model. `places` says where in the flattened `tokens` each read is."""
        distinct, row = np.unique(places, return_inverse=True)
        output = self._call(tokens, distinct, **inputs)
        if len(reads):
            logits = output.logits[0].to(self._lm.device)
            rows, targets = self._tensor(row), self._tensor(self._trie.read_token[reads])
            logprobs = torch.log_softmax(logits, dim=-1, dtype=torch.float32)
            asked = logprobs[rows, targets]
            found = asked, asked == logprobs.amax(dim=-1)[rows]
            if self._logits is not None:
                self._logits.append(logits[rows])
            self._reads.append(reads)
            self._found.append(found)
        return output

    def _call(
        self, tokens: np.ndarray, places: np.ndarray, upcast: bool = True, **inputs: Any
    ) -> Any:
        """Returns the model's output, with logits only at these places of the flattened tokens."""
        places = places if len(places) else np.zeros(1, dtype=np.int64)
        rows, columns = map(self._tensor, np.divmod(places, tokens.shape[1]))
        device, precision = self._lm.device, self._lm.mixed_precision_dtype
        with (
            torch.autocast(device.type, precision, enabled=precision is not None),
            sdpa_kernel(_ATTENTION) if device.type == "cuda" else nullcontext(),
            float32_head(self._model, (rows, columns), upcast),
            using(self._forwards),
        ):
            output = self._model(input_ids=self._tensor(tokens), **inputs)
        if output.logits.shape[:2] != (1, len(places)):
            raise InexactPath("the model does not read its logits through its output head")
        return output

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(array)
        if self._lm.device.type == "cuda":  # A copy from unpinned memory waits for the device.
            return tensor.pin_memory().to(self._lm.device, non_blocking=True)
        return tensor.to(self._lm.device)
