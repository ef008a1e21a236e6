"""The packed path: runs a trie through a model, one run of its nodes at a time."""

from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from textclf_tasks.backends.local.attention import pack_attention
from textclf_tasks.backends.local.families import AttentionSpan, attention_spans
from textclf_tasks.backends.local.runner import PathRunner
from textclf_tasks.backends.local.trie import Trie

BLOCK = 96  # queries that attend together
_ALIGNMENT = 16  # Attention kernels copy a mask whose rows are not so aligned.
Spans = dict[str | None, AttentionSpan | None]


def spans_within(model: Any, longest: int) -> Spans:
    """Returns the model's attention spans. A window that no prompt outgrows hides nothing."""
    spans = attention_spans(model.config).items()
    return {kind: span if span and span.tokens < longest else None for kind, span in spans}


def masks_by_layer(spans: Spans, tree: torch.Tensor, queries: Any, keys: Any) -> Any:
    """Returns the model's `attention_mask`, given the positions of the queries and the keys."""
    masks = dict.fromkeys(spans, tree[None, None])
    for kind, span in spans.items():
        if span:
            first = queries - queries % span.tokens if span.in_chunks else queries - span.tokens + 1
            masks[kind] = masks[kind].masked_fill(
                keys < first[:, None], torch.finfo(tree.dtype).min
            )
    return masks.get(None, masks)


class PathCache(DynamicCache):
    """Keys and values in a fixed buffer. New ones follow the kept ones, unless given slots."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity
        self._length = 0
        self._places: tuple[torch.Tensor, int] | None = None
        self._buffers: dict[int, list[torch.Tensor]] = {}

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, layer_idx: int, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, ...]:
        if layer_idx not in self._buffers:
            self._buffers[layer_idx] = [
                states.new_empty(*states.shape[:2], self.capacity, states.shape[3])
                for states in (keys, values)
            ]
        stop = self._length + keys.shape[2]
        slots, stop = self._places or (slice(self._length, stop), stop)
        for buffer, states in zip(self._buffers[layer_idx], (keys, values), strict=True):
            buffer[:, :, slots if isinstance(slots, slice) else slots.to(buffer.device)] = states
        return tuple(buffer[:, :, :stop] for buffer in self._buffers[layer_idx])

    def get_seq_length(self, *_: Any, **__: Any) -> int:
        return self._length

    def write_at(self, slots: torch.Tensor, stop: int) -> None:
        """Puts the next tokens in these slots, and has them attend to the first `stop`."""
        self._places, self._length = (slots, stop), stop - len(slots)

    def keep(self, in_place: int, moved: torch.Tensor) -> None:
        """Keeps the first slots where they are, and behind them the slots `moved`."""
        self._length = in_place + len(moved)
        for buffers in self._buffers.values() if len(moved) else ():
            for buffer in buffers:
                buffer[:, :, in_place : self._length] = buffer[:, :, moved.to(buffer.device)]


class PackRunner(PathRunner):
    def __init__(self, lm: Any, trie: Trie, keeps_logits: bool = False) -> None:
        super().__init__(lm, trie, keeps_logits)
        self.size = len(trie)
        longest = int(trie.position.max()) + 1
        self._spans = spans_within(self._model, longest)
        self._cache = PathCache(min(len(trie), longest + lm.token_budget))
        self._ancestors = np.zeros(0, dtype=np.int64)  # of the next node; the cache holds them
        self._mask = torch.zeros(0, 0)
        self._written = slice(0, 0)

    @torch.no_grad()
    def advance(self, budget: int) -> None:
        trie, start = self._trie, self.done
        stop = min(start + budget, len(trie))
        visible = np.concatenate([self._ancestors, np.arange(start, stop)])
        ends = trie.end[visible]
        reads = np.arange(*np.searchsorted(trie.read_node, [start, stop]))
        tree = self._tree_mask(visible, ends, stop - start)
        position = self._tensor(trie.position[visible])
        chain = tree if ends.min() >= stop else None
        with pack_attention(range(0, stop - start, BLOCK), chain):
            self._read(
                trie.token[None, start:stop],
                reads,
                trie.read_node[reads] - start,
                position_ids=position[None, start - stop :],
                attention_mask=masks_by_layer(
                    self._spans, tree, position[start - stop :], position
                ),
                use_cache=True,
                **{self._cache_argument: self._cache},
            )
        slots = np.flatnonzero(ends > stop)
        in_place = int((slots == np.arange(len(slots))).sum())
        self._cache.keep(in_place, self._tensor(slots[in_place:]))
        self._ancestors, self.done = visible[slots], stop

    def _tree_mask(self, visible: np.ndarray, ends: np.ndarray, pack_size: int) -> torch.Tensor:
        """Returns the pack's mask. Ancestors of the whole pack, such as the shots, stay zero."""
        dtype = self._model.dtype
        if len(self._mask) < pack_size:
            width = self._cache.capacity + -self._cache.capacity % _ALIGNMENT
            self._mask = torch.zeros(pack_size, width, dtype=dtype, device=self._lm.device)
        self._mask[:, self._written] = 0
        common = int((ends[:-pack_size] > visible[-1]).sum())
        self._written = slice(common, len(visible))
        node, end = (self._tensor(each[common:].astype(np.int32)) for each in (visible, ends))
        query = node[-pack_size:, None]
        unrelated = (query < node) | (query >= end)
        self._mask[:pack_size, self._written].masked_fill_(unrelated, torch.finfo(dtype).min)
        return self._mask[:pack_size, : len(visible)]
