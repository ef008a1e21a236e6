"""A key-value cache that holds one path of the trie, and room for one pack behind it."""

from typing import Any

import torch
from transformers import DynamicCache


class PathCache(DynamicCache):
    def __init__(self, capacity: int) -> None:
        super().__init__()
        self._capacity = capacity
        self._length = 0
        self._buffers: dict[int, list[torch.Tensor]] = {}

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, layer_idx: int, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, ...]:
        if layer_idx not in self._buffers:
            self._buffers[layer_idx] = [
                states.new_empty(*states.shape[:2], self._capacity, states.shape[3])
                for states in (keys, values)
            ]
        stop = self._length + keys.shape[2]
        for buffer, states in zip(self._buffers[layer_idx], (keys, values), strict=True):
            buffer[:, :, self._length : stop] = states
        return tuple(buffer[:, :, :stop] for buffer in self._buffers[layer_idx])

    def get_seq_length(self, *_: Any, **__: Any) -> int:
        return self._length

    def keep(self, in_place: int, moved: torch.Tensor) -> None:
        """Keeps the first slots where they are, and behind them the slots `moved`."""
        self._length = in_place + len(moved)
        for buffers in self._buffers.values() if len(moved) else ():
            for buffer in buffers:
                buffer[:, :, in_place : self._length] = buffer[:, :, moved.to(buffer.device)]
