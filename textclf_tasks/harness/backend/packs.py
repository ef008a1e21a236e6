"""Runs a trie through a model, one pack of tokens at a time."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from transformers.activations import NewGELUActivation

from textclf_tasks.harness.backend.block_attention import BlockAttention
from textclf_tasks.harness.backend.families import attention_windows, base_model
from textclf_tasks.harness.backend.path_cache import PathCache
from textclf_tasks.harness.backend.trie import Trie


class PackRunner:
    def __init__(self, lm: Any, trie: Trie) -> None:
        self._lm, self._model, self._trie = lm, lm.model, trie
        self._windows = attention_windows(self._model.config)
        parameters = inspect.signature(base_model(self._model).forward).parameters
        self._cache_argument = "cache" if "cache" in parameters else "past_key_values"
        self._cache = PathCache(min(len(trie), int(trie.position.max()) + lm.token_budget))
        self._ancestors = np.zeros(0, dtype=np.int64)  # of the next node; the cache holds them
        self._fused = [
            (parent, name, child)
            for parent in self._model.modules()
            for name, child in parent.named_children()
            if type(child) is NewGELUActivation
        ]
        self.done = 0
        self.read_logprob = np.zeros(len(trie.read_node))
        self.read_is_greedy = np.zeros(len(trie.read_node), dtype=bool)

    @torch.inference_mode()
    def advance(self, budget: int) -> None:
        """Runs the next pack. If it raises, it can be run again."""
        trie, start = self._trie, self.done
        stop = min(start + budget, len(trie))
        visible = np.concatenate([self._ancestors, np.arange(start, stop)])
        reads = slice(*np.searchsorted(trie.read_node, [start, stop]))
        nodes, row = np.unique(trie.read_node[reads] - start, return_inverse=True)
        precision = self._lm.mixed_precision_dtype
        autocast = torch.autocast(self._lm.device.type, precision, enabled=precision is not None)
        on_cpu = self._lm.device.type == "cpu"
        blocks = (
            BlockAttention(visible, trie.end[visible], stop - start) if on_cpu else nullcontext()
        )
        with autocast, blocks, self._fused_gelu():
            # Through the whole model, because some cap or scale what their head gives.
            logits = self._model(
                input_ids=self._tensor(trie.token[None, start:stop]),
                position_ids=self._tensor(trie.position[None, start:stop]),
                attention_mask=self._masks(visible, stop - start),
                logits_to_keep=self._tensor(nodes),
                use_cache=True,
                **{self._cache_argument: self._cache},
            ).logits[0]
        if len(nodes):
            logprobs = torch.log_softmax(logits, dim=-1, dtype=self._lm.softmax_dtype)
            targets = trie.read_token[reads]
            self.read_logprob[reads] = logprobs[row, targets].float().cpu().numpy()
            self.read_is_greedy[reads] = logprobs.max(dim=-1).indices.cpu().numpy()[row] == targets
        slots = np.flatnonzero(trie.end[visible] > stop)
        self._cache.keep(torch.from_numpy(slots))
        self._ancestors, self.done = visible[slots], stop

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self._lm.device)

    def _masks(self, visible: np.ndarray, pack_size: int) -> Any:
        node, end = self._tensor(visible), self._tensor(self._trie.end[visible])
        position = self._tensor(self._trie.position[visible])
        query = node[-pack_size:, None]
        unrelated = (query < node) | (query >= end)
        dtype = self._model.dtype
        masks = {}
        for kind, window in self._windows.items():
            hidden = unrelated
            if window:
                hidden = hidden | (position[-pack_size:, None] - position >= window)
            mask = torch.zeros(hidden.shape, dtype=dtype, device=hidden.device)
            masks[kind] = mask.masked_fill_(hidden, torch.finfo(dtype).min)[None, None]
        return masks.get(None, masks)

    @contextmanager
    def _fused_gelu(self) -> Iterator[None]:
        """GPT-2 spells its activation out in eight passes over memory; torch has it in one."""
        fused = torch.nn.GELU(approximate="tanh")
        for parent, name, _ in self._fused:
            setattr(parent, name, fused)
        try:
            yield
        finally:
            for parent, name, original in self._fused:
                setattr(parent, name, original)
