"""Quicker kernels for some of a model's layers, which compute the same function."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

Forwards = dict[torch.nn.Module, Callable[[torch.Tensor], torch.Tensor]]


def quicker_forwards(model: Any, head: Any = None, is_mixed: bool = False) -> Forwards:
    """Returns a forward function for each layer that has a quicker one than its own."""
    found: Forwards = {}
    has_onednn = prefers_onednn() and not is_mixed
    for layer in model.modules():
        if "forward" in vars(layer) or layer is head:  # Others have set that.
            continue
        if type(layer) is NewGELUActivation:  # GPT-2's takes eight passes over memory.
            found[layer] = partial(torch.nn.functional.gelu, approximate="tanh")
        elif has_onednn and type(layer) in (torch.nn.Linear, Conv1D) and _is_plain(layer.weight):
            found[layer] = partial(_by_onednn, layer)
    return found


@contextmanager
def using(forwards: Forwards) -> Iterator[None]:
    for layer, forward in forwards.items():
        vars(layer)["forward"] = forward
    try:
        yield
    finally:
        for layer in forwards:
            del vars(layer)["forward"]


@cache
def prefers_onednn() -> bool:
    """Whether the CPU is AMD's with AVX-512. There MKL, torch's usual choice, is half as quick."""
    info = Path("/proc/cpuinfo")
    is_wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    is_amd = is_wide and info.exists() and "AuthenticAMD" in info.read_text()
    return is_amd and torch.backends.mkldnn.is_available()


def onednn_linear(inputs: torch.Tensor, weight: torch.Tensor, bias: Any = None) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def _by_onednn(layer: Any, inputs: torch.Tensor) -> torch.Tensor:
    if inputs.dtype != torch.float32 or not inputs.numel():  # An expert may get no tokens.
        return type(layer).forward(layer, inputs)
    return onednn_linear(
        inputs, layer.weight.T if type(layer) is Conv1D else layer.weight, layer.bias
    )


def _is_plain(weight: Any) -> bool:
    return type(weight) is torch.nn.Parameter and weight.is_cpu and weight.dtype == torch.float32
