"""Runs a model's own forward pass, with its output head in float32 and only where it is read.

In bfloat16 a logit near 20 is rounded to a multiple of 0.125, so labels tie. The head stays inside
the model's forward pass, because some models cap or scale what it gives.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.functional import linear

_VOCABULARY_CHUNK = 16_384  # so that the float32 copy of the weights stays small

Places = tuple[torch.Tensor, torch.Tensor]  # rows and columns of the input


def output_head(model: Any) -> torch.nn.Module | None:
    return model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else None


def precisions(lm: Any) -> list[torch.dtype]:
    """Returns the dtypes that an `HFLM` computes in."""
    return [lm.model.dtype, *filter(None, [lm.mixed_precision_dtype])]


def is_half(lm: Any) -> bool:
    return any(each.itemsize < 4 for each in precisions(lm))


def can_upcast(head: Any) -> bool:
    """Whether the head can run in float32. One that is adapted, quantised or offloaded cannot."""
    is_plain = type(head) is torch.nn.Linear and type(head.weight) is torch.nn.Parameter
    return is_plain and not head.weight.is_meta


@contextmanager
def float32_head(model: Any, places: Places | None = None, upcast: bool = True) -> Iterator[None]:
    """Runs the head in float32, if `upcast`. With `places`, logits are (1, places, vocabulary)."""
    head = output_head(model)
    if head is None:
        yield
        return
    set_forward, forward = vars(head).get("forward"), head.forward  # accelerate sets its own

    def read(hidden: torch.Tensor) -> torch.Tensor:
        if places:
            hidden = hidden[tuple(each.to(hidden.device) for each in places)][None]
        if not (upcast and can_upcast(head)):
            return forward(hidden).float()
        with torch.autocast(head.weight.device.type, enabled=False):
            return _in_float32(hidden.to(head.weight.device), head).to(hidden.device)

    head.forward = read
    try:
        yield
    finally:
        del head.forward
        if set_forward:
            head.forward = set_forward


def _in_float32(hidden: torch.Tensor, head: Any) -> torch.Tensor:
    if head.weight.dtype.itemsize >= 4:
        return linear(hidden.to(head.weight.dtype), head.weight, head.bias)
    hidden = hidden.float()
    parts = [linear(hidden, words.float()) for words in head.weight.split(_VOCABULARY_CHUNK)]
    logits = torch.cat(parts, dim=-1)
    return logits if head.bias is None else logits + head.bias.float()
