"""`hf` with a model's tokenizer, chat template and context length, but without its weights."""

from typing import Any

import torch
from lm_eval.models.huggingface import HFLM


class _NoWeights(torch.nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config

    def tie_weights(self) -> None:
        """Does nothing, but `HFLM` calls it."""


class TokenizerOnlyLM(HFLM):
    def _create_model(self, *_: Any, **__: Any) -> None:
        self._model = _NoWeights(self.config)
