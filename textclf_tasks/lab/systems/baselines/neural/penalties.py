"""Penalties that pull an encoder's weights toward their pretrained values."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForMaskedLM

from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.systems.baselines.neural.loop import Tokens

FISHER_TEXTS = 128


class PretrainedPenalty:
    """The penalty strength / 2 x sum(importance x (weight - pretrained)^2)."""

    def __init__(
        self, encoder: torch.nn.Module, strength: float, importance: Mapping[str, Tensor] | None
    ) -> None:
        self._terms = [
            (weight, weight.detach().clone(), strength * (importance[name] if importance else 1))
            for name, weight in encoder.named_parameters()
            if importance is None or name in importance
        ]

    @torch.no_grad()
    def add_gradients(self) -> None:
        for weight, pretrained, scale in self._terms:
            if weight.grad is not None:
                weight.grad += scale * (weight - pretrained)


def fisher_information(
    name: str, tokenizer: Any, texts: Tokens, device: torch.device
) -> dict[str, Tensor]:
    """How much each weight matters to masked-word prediction, scaled to a mean of 1.

    EWC (Kirkpatrick et al. 2017) wants the Fisher information of the earlier task. The
    pretraining corpus is not at hand, so the training texts stand in for it.
    """
    if tokenizer.mask_token_id is None:
        raise TextclfError(f"the ewc penalty needs a masked language model, and {name} is not one")
    model = AutoModelForMaskedLM.from_pretrained(name, dtype=torch.float32).to(device).eval()
    totals: dict[str, Tensor] = {}
    for row in torch.randperm(len(texts))[:FISHER_TEXTS].tolist():
        tokens = torch.tensor([texts[row]], device=device)
        place = min(1 + int(torch.randint(max(1, tokens.shape[1] - 2), ())), tokens.shape[1] - 1)
        hidden = tokens[0, place].clone()
        tokens[0, place] = tokenizer.mask_token_id
        model.zero_grad()
        model(input_ids=tokens).logits[0, place].log_softmax(-1)[hidden].backward()
        for key, weight in model.base_model.named_parameters():
            if weight.grad is not None:
                totals[key] = totals.get(key, 0) + weight.grad.square()
    mean = sum(each.sum() for each in totals.values()) / sum(
        each.numel() for each in totals.values()
    )
    return {key: total / mean for key, total in totals.items()}
