"""Attention over a pack, a block of queries at a time.

Most of a pack's mask hides one item from another, yet a CPU kernel computes those pairs too.
A block of consecutive nodes can see only its own nodes and the first one's ancestors.
"""

from typing import Any

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

BLOCK = 96


class BlockAttention(TorchFunctionMode):
    def __init__(self, visible: np.ndarray, end: np.ndarray, pack_size: int) -> None:
        """`visible` lists the cached nodes and then the pack's; `end` is the trie's, for each."""
        super().__init__()
        self._shape = (pack_size, len(visible))
        self._blocks = []
        queries = visible[-pack_size:]
        for start in range(0, pack_size, BLOCK):
            rows = slice(start, start + BLOCK)
            seen = np.flatnonzero((visible <= queries[rows][-1]) & (end > queries[start]))
            self._blocks.append((rows, torch.from_numpy(seen)))

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        mask = kwargs.get("attn_mask") if func is scaled_dot_product_attention else None
        if mask is None or len(args) != 3 or mask.shape[-2:] != self._shape:
            return func(*args, **kwargs)
        query, keys, values = args
        outputs = [
            func(
                query[:, :, rows],
                keys.index_select(2, seen),
                values.index_select(2, seen),
                **kwargs | {"attn_mask": mask[:, :, rows].index_select(3, seen)},
            ).transpose(1, 2)
            for rows, seen in self._blocks
        ]
        # Laid out token by token, which spares the model a copy.
        return torch.cat(outputs, dim=1).transpose(1, 2)
