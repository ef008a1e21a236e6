"""The packed path: runs a trie through a model, one run of its nodes at a time."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode
from transformers import DynamicCache

from textclf_tasks.backends.local.families import AttentionSpan, attention_spans
from textclf_tasks.backends.local.runner import PathRunner
from textclf_tasks.backends.local.trie import Trie

BLOCK = 96
_ALIGNMENT = 16  # Attention kernels copy a mask whose rows are not so aligned.
Blocks = Iterable[tuple[slice, torch.Tensor]]  # some queries, and the keys that any of them sees
Spans = dict[str | None, AttentionSpan | None]


class BlockAttention(TorchFunctionMode):
    """Attention over a pack, a block of queries at a time.

    Most of a pack's mask hides one item from another, yet a CPU kernel computes those pairs too.
    """

    def __init__(self, shape: torch.Size, blocks: Blocks) -> None:
        super().__init__()
        self._shape, self._blocks = shape, list(blocks)

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        mask = kwargs.get("attn_mask") if func is scaled_dot_product_attention else None
        if mask is None or len(args) != 3 or mask.shape[-2:] != self._shape:
            return func(*args, **kwargs)
        query, keys, values = args
        if query.shape[2] != self._shape[0]:  # A lone query's heads may be laid out as queries.
            return func(*args, **kwargs)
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


def attention_by_block(mask: torch.Tensor, blocks: Blocks) -> AbstractContextManager[Any]:
    return BlockAttention(mask.shape, blocks) if mask.device.type == "cpu" else nullcontext()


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
        with attention_by_block(tree, _blocks(visible, ends, start, stop)):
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


def _blocks(visible: np.ndarray, ends: np.ndarray, start: int, stop: int) -> Blocks:
    """Yields a pack's blocks, each of which sees only itself and its first node's ancestors."""
    for first in range(start, stop, BLOCK):
        seen = np.flatnonzero((visible < first + BLOCK) & (ends > first))
        yield slice(first - start, first - start + BLOCK), torch.from_numpy(seen)
