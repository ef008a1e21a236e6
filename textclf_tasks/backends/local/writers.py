"""Writes a batch of answers behind the prefixes that their prompts share.

The trie holds each prompt but for its last token, which is the prompt's one read. A row is a read,
so rows are in the trie's order, and the rows below any node are neighbours.
"""

from collections import deque
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import torch

from textclf_tasks.backends.local import forks, packs
from textclf_tasks.backends.local.attention import pack_attention
from textclf_tasks.backends.local.decoding import Decoding, overflowed
from textclf_tasks.backends.local.encoding import Encoded
from textclf_tasks.backends.local.runner import CACHE_BUDGETS, PathRunner
from textclf_tasks.backends.local.trie import Branch, Trie
from textclf_tasks.grouping import grouped

ROWS_IN_A_BLOCK = 24  # Each row sees tokens of its own, so fewer share a block of attention.
MAX_SPREAD = 12  # between the lengths of the prompts in a forked batch


def slots_for(lm: Any, trie: Trie, limit: int) -> int:
    """Returns the tokens that the packed path keeps at most."""
    everything = len(trie) + limit * len(trie.read_node)
    return min(everything, int(trie.position.max()) + limit + CACHE_BUDGETS * lm.token_budget)


class Writer(PathRunner):
    """What the two paths share. `size` and `done` count answers."""

    def __init__(self, lm: Any, trie: Trie, prompts: Sequence[Encoded], decoding: Decoding) -> None:
        super().__init__(lm, trie)
        self.size, self._decoding = len(prompts), decoding
        self._written: list[list[int]] = [[] for _ in prompts]  # by row
        self._lengths = trie.position[trie.read_node] + 1  # without the last token
        self._prompts = [prompts[request] for request in trie.read_request]
        self._overflowed: set[int] = set()
        self._generators = decoding.generators(e.context + e.ending for e in self._prompts)

    def answers(self) -> list[tuple[int, list[int] | None]]:
        """Returns each prompt's number with its answer, or with None if its logits overflowed."""
        return [
            (request, None if row in self._overflowed else self._written[row])
            for row, request in enumerate(self._trie.read_request.tolist())
        ]

    def _last_token(self, row: int) -> int:
        return self._written[row][-1] if self._written[row] else int(self._trie.read_token[row])

    def _write(self, rows: Sequence[int], logits: torch.Tensor) -> set[int]:
        """Adds a token to each of these rows, and returns those that it finishes."""
        if not rows:
            return set()
        histories = [self._history(row) if self._decoding.reads_history else (0,) for row in rows]
        generators = [self._generators[row] for row in rows] if self._generators else []
        bad = overflowed(logits)
        tokens = self._decoding.choose(logits.masked_fill(bad[:, None], 0), histories, generators)
        self._overflowed.update(compress(rows, bad.tolist()))
        for row, token in zip(rows, tokens, strict=True):
            self._written[row].append(token)
        finished = {row for row in rows if self._decoding.is_finished(self._written[row])}
        finished |= self._overflowed.intersection(rows)
        self.done += len(finished)
        return finished

    def _history(self, row: int) -> tuple[int, ...]:
        prompt = self._prompts[row]
        return tuple({*prompt.context[-self._lengths[row] :], *prompt.ending, *self._written[row]})

    def _next_logits(self, tokens: np.ndarray, places: np.ndarray, **inputs: Any) -> Any:
        """Calls the model. Its head keeps its own precision, so that it chooses as in `hf`."""
        output = self._call(tokens, places, upcast=False, use_cache=True, **inputs)
        return output.logits[0].to(self._lm.device), output


class PackWriter(Writer):
    """Each step runs the next token of every open row, and fills up with the next prompts.

    A token in the cache serves a range of rows, and its slot is free once they have finished.
    """

    def __init__(self, lm: Any, trie: Trie, prompts: Sequence[Encoded], decoding: Decoding) -> None:
        super().__init__(lm, trie, prompts, decoding)
        self._cache = packs.PathCache(slots_for(lm, trie, decoding.limit))
        self._spans = packs.spans_within(self._model, int(self._lengths.max()) + decoding.limit)
        bounds = np.searchsorted(trie.read_node, [np.arange(len(trie)), trie.end])
        self._nodes = np.vstack([bounds, trie.position])  # first row, end of its rows, position
        self._slots = np.zeros((3, self._cache.capacity), dtype=np.int32)  # the same, by slot
        self._is_unfinished = np.ones(self.size, dtype=bool)
        self._open: list[int] = []
        self._next_node = self._next_row = 0

    @torch.no_grad()
    def advance(self, budget: int) -> None:
        unfinished_before = np.concatenate([[0], np.cumsum(self._is_unfinished)])
        is_free = unfinished_before[self._slots[0]] == unfinished_before[self._slots[1]]
        self._slots[:, is_free] = 0
        stop, next_row = self._admitted(budget, int(is_free.sum()))
        rows, nodes = [*self._open, *range(self._next_row, next_row)], slice(self._next_node, stop)
        extents = np.array([(r, r + 1, self._lengths[r] + len(self._written[r])) for r in rows])
        queries = np.hstack([self._nodes[:, nodes], extents.reshape(-1, 3).T]).astype(np.int32)
        tokens = np.array([[*self._trie.token[nodes], *map(self._last_token, rows)]])
        taken, slots = np.flatnonzero(is_free)[: queries.shape[1]], self._slots.copy()
        slots[:, taken] = queries
        is_free[taken] = False
        keys = slots[:, : np.flatnonzero(~is_free)[-1] + 1]
        self._cache.write_at(self._tensor(taken), keys.shape[1])
        first = stop - self._next_node
        masks, attention = self._masks(queries, keys, first)
        with attention:
            logits, _ = self._next_logits(
                tokens,
                np.arange(first, len(taken)),
                position_ids=self._tensor(queries[2:].astype(np.int64)),
                attention_mask=masks,
                **{self._cache_argument: self._cache},
            )
        finished = self._write(rows, logits)
        self._is_unfinished[list(finished)] = False
        self._open = [row for row in rows if row not in finished]
        self._slots, self._next_node, self._next_row = slots, stop, next_row

    def _admitted(self, budget: int, free: int) -> tuple[int, int]:
        """Returns the node and the row at which this step stops. An open row has room to finish."""
        limit, node, row = self._decoding.limit, self._next_node, self._next_row
        room = free - sum(limit - len(self._written[each]) for each in self._open)
        budget -= len(self._open)
        while row < self.size and budget > 0:
            count = min(self._trie.read_node[row] + 1 - node, budget, room)
            node, budget, room = node + count, budget - count, room - count
            if node <= self._trie.read_node[row] or not budget or room < limit:
                break
            row, budget, room = row + 1, budget - 1, room - limit
        return node, row

    def _masks(self, queries: np.ndarray, keys: np.ndarray, nodes: int) -> tuple[Any, Any]:
        """Returns the masks, and how to attend. A query sees what comes before it in its row."""
        (row, _, place), (first, end, position) = self._tensor(queries), self._tensor(keys.copy())
        is_seen = (first <= row[:, None]) & (row[:, None] < end) & (position <= place[:, None])
        tree = torch.zeros(is_seen.shape, dtype=self._model.dtype, device=is_seen.device)
        tree.masked_fill_(~is_seen, torch.finfo(tree.dtype).min)
        starts = [*range(0, nodes, packs.BLOCK), *range(nodes, len(row), ROWS_IN_A_BLOCK)]
        return packs.masks_by_layer(self._spans, tree, place, position), pack_attention(starts)


class ForkWriter(Writer):
    """Runs rows behind copies of a prefix's cache, with no padding, which few families can hide.

    All rows take a token at each step: a longer one from its prompt, and a shorter one its own.
    """

    def __init__(self, lm: Any, trie: Trie, prompts: Sequence[Encoded], decoding: Decoding) -> None:
        super().__init__(lm, trie, prompts, decoding)
        ending_at = {branch.start + len(branch.tokens) - 1: branch for branch in trie.branches}
        self._branches = [ending_at[node] for node in trie.read_node.tolist()]
        fork_of = forks.forks_of(trie)
        by_fork = grouped(range(self.size), lambda row: fork_of[self._branches[row]])
        self._groups = deque(
            (fork, sorted(rows, key=self._lengths.__getitem__)) for fork, rows in by_fork.items()
        )
        self._prefixes = forks.PrefixCaches(self._cache_argument, self._run_prefix)

    @torch.no_grad()
    def advance(self, budget: int) -> None:
        fork, waiting = self._groups[0]
        self._prefixes.run_to(fork, self._groups[1][0] if len(self._groups) > 1 else None)
        longest = int(self._lengths[waiting[-1]]) + 1
        copies = CACHE_BUDGETS * budget // (longest + self._decoding.limit)
        most = max(1, min(copies, CACHE_BUDGETS * budget // 4 // (longest - fork.depth)))
        batch = [row for row in waiting[-most:] if self._lengths[row] >= longest - MAX_SPREAD]
        done = self.done
        try:
            self._run_batch(fork, batch)
        except BaseException:  # so that a smaller batch can try again
            self.done = done
            for row in batch:
                self._written[row].clear()
            raise
        del waiting[-len(batch) :]
        if not waiting:
            self._groups.popleft()

    def _run_prefix(self, tokens: np.ndarray, _: int, **inputs: Any) -> Any:
        return self._next_logits(tokens, np.zeros(0, dtype=np.int64), **inputs)[1]

    def _run_batch(self, fork: Branch, rows: list[int]) -> None:
        unread = {
            row: deque([*self._branches[row].tokens_from(fork.depth), self._last_token(row)])
            for row in rows
        }
        inputs = self._prefixes.copies(self._tensor(np.zeros(len(rows), dtype=np.int64)))
        width = min(map(len, unread.values()))
        while True:
            tokens = np.array([[unread[row].popleft() for _ in range(width)] for row in rows])
            writing = [place for place, row in enumerate(rows) if not unread[row]]
            places = (np.array(writing, dtype=np.int64) + 1) * width - 1
            logits, output = self._next_logits(tokens, places, **inputs)
            finished = self._write([rows[place] for place in writing], logits)
            for place in writing:
                unread[rows[place]].append(self._last_token(rows[place]))
            if not (kept := [place for place, row in enumerate(rows) if row not in finished]):
                return
            cache = forks.cache_in(output)
            if finished:
                cache.reorder_cache(self._tensor(np.array(kept)))
            rows, inputs, width = [rows[place] for place in kept], {self._cache_argument: cache}, 1
