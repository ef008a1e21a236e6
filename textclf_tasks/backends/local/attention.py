"""Attention over a pack, which computes few of the pairs that its mask hides.

Keys that many queries all see, such as the shots, take the fast kernel with no mask and no copy.
The rest are gathered for a block of queries at a time, and the two results are merged.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

SHORTEST_RUN = 128  # keys that are worth a call of their own
# Only this form of the kernel also returns the log of each softmax's sum, which merging needs.
_flash = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
Part = tuple[Tensor, Tensor]  # the output over some keys, and that log


class _Block(NamedTuple):
    rows: slice
    keys: Tensor  # that any of its rows sees, apart from its group's run
    mask: Tensor


class _Group(NamedTuple):
    run: slice  # of keys that all its rows see
    blocks: list[_Block]


@contextmanager
def pack_attention(starts: Sequence[int], chain: Tensor | None = None) -> Iterator[None]:
    """Stands in for transformers' `sdpa`. The queries' blocks begin at `starts`.

    `chain` is the pack's mask if that has no branch, and so is causal.
    """
    plain, plans = ALL_ATTENTION_FUNCTIONS["sdpa"], {}

    def attend(
        module: Any, query: Tensor, keys: Tensor, values: Tensor, mask: Any, **more: Any
    ) -> Any:
        is_ours = mask is not None and mask.shape == (1, 1, query.shape[2], keys.shape[2])
        is_usual = keys.shape[3] == values.shape[3] and more.get("position_bias") is None
        is_chain = is_ours and chain is not None and mask.data_ptr() == chain.data_ptr()
        if not (is_ours and is_usual and (is_chain or query.device.type == "cpu")):
            return plain(module, query, keys, values, mask, **more)
        scale = more.get("scaling")
        query = query.to(values.dtype) if torch.is_autocast_enabled(query.device.type) else query
        keys = keys.to(query.dtype)
        if is_chain:
            output = _causal(query, keys, values, scale)
        else:
            if mask.data_ptr() not in plans:  # The mask is kept, so that no other gets its address.
                plans[mask.data_ptr()] = mask, _plan(mask[0, 0].to(query.dtype), starts)
            output = _by_block(query, keys, values, scale, plans[mask.data_ptr()][1])
        return output.transpose(1, 2).contiguous(), None

    ALL_ATTENTION_FUNCTIONS["sdpa"] = attend
    try:
        yield
    finally:
        del ALL_ATTENTION_FUNCTIONS["sdpa"]
        if ALL_ATTENTION_FUNCTIONS["sdpa"] is not plain:
            ALL_ATTENTION_FUNCTIONS["sdpa"] = plain


def _causal(query: Tensor, keys: Tensor, values: Tensor, scale: float | None) -> Tensor:
    past = keys.shape[2] - query.shape[2]
    if query.device.type != "cpu":
        bias = causal_lower_right(query.shape[2], keys.shape[2])  # It picks a kernel, with no mask.
        return scaled_dot_product_attention(
            query, *_per_head(query, keys, values), bias, scale=scale
        )
    own = _per_head(query, keys[:, :, past:], values[:, :, past:])
    part = _flash(query, *own, is_causal=True, scale=scale)
    return _with_run(part, query, keys[:, :, :past], values[:, :, :past], scale)


def _plan(mask: Tensor, starts: Sequence[int]) -> list[_Group]:
    """Groups neighbouring blocks that see about the same run of keys."""
    is_seen = (mask == 0).numpy()
    groups: list[tuple[slice, list[slice]]] = []
    for rows in (slice(*pair) for pair in pairwise([*starts, len(mask)])):
        run = _longest_run(is_seen[rows].all(axis=0))
        last, members = groups[-1] if groups else (None, [])
        if last and last.start == run.start and abs(last.stop - run.stop) < SHORTEST_RUN:
            groups[-1] = slice(run.start, min(run.stop, last.stop)), [*members, rows]
        else:
            groups.append((run, [rows]))

    def block(rows: slice, run: slice) -> _Block:
        is_left = is_seen[rows].any(axis=0)
        is_left[run] = False
        is_left[run.start] |= not is_left.any()  # The kernel needs a key, even a hidden one.
        keys = torch.from_numpy(np.flatnonzero(is_left))
        hidden = (keys >= run.start) & (keys < run.stop)
        return _Block(
            rows, keys, mask[rows][:, keys].masked_fill(hidden, torch.finfo(mask.dtype).min)
        )

    return [_Group(run, [block(rows, run) for rows in members]) for run, members in groups]


def _longest_run(is_seen: np.ndarray) -> slice:
    edges = np.flatnonzero(np.diff(is_seen, prepend=False, append=False)).reshape(-1, 2)
    start, stop = max(edges.tolist(), key=lambda run: run[1] - run[0], default=(0, 0))
    return slice(start, stop) if stop - start >= SHORTEST_RUN else slice(0, 0)


def _by_block(
    query: Tensor, keys: Tensor, values: Tensor, scale: float | None, groups: list[_Group]
) -> Tensor:
    outputs = []
    for run, blocks in groups:
        parts = [
            _flash(
                query[:, :, rows],
                *_per_head(query, keys.index_select(2, seen), values.index_select(2, seen)),
                attn_mask=mask,
                scale=scale,
            )
            for rows, seen, mask in blocks
        ]
        output, log_sum = (torch.cat(each, dim=2) for each in zip(*parts, strict=True))
        asking = query[:, :, blocks[0].rows.start : blocks[-1].rows.stop]
        outputs.append(
            _with_run((output, log_sum), asking, keys[:, :, run], values[:, :, run], scale)
        )
    return torch.cat(outputs, dim=2)


def _with_run(
    part: Part, query: Tensor, keys: Tensor, values: Tensor, scale: float | None
) -> Tensor:
    """Returns the attention over a part's keys and these, which every query sees."""
    output, log_sum = part
    if not keys.shape[2]:
        return output
    # The heads that share their keys are laid out as more queries, so no key is copied.
    folded = query.reshape(1, keys.shape[1], -1, query.shape[3])
    other, other_log_sum = _flash(folded, keys, values, scale=scale)
    share = torch.sigmoid(other_log_sum.reshape(log_sum.shape) - log_sum)[..., None]
    merged = torch.lerp(output.to(share.dtype), other.reshape(output.shape).to(share.dtype), share)
    return merged.to(output.dtype)


def _per_head(query: Tensor, *states: Tensor) -> list[Tensor]:
    repeats = query.shape[1] // states[0].shape[1]
    return [each.repeat_interleave(repeats, dim=1) if repeats > 1 else each for each in states]
