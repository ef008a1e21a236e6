"""The forked path: runs a prefix once, and batches of endings behind copies of the model's cache.

It needs no mask, so it serves recurrent layers, ALiBi and flash attention. With no prefix it is
a plain forward pass over inputs padded on the right, as in `hf`.
"""

import copy
from collections import deque
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import Cache

from textclf_tasks.backends.local.runner import InexactPath, PathRunner
from textclf_tasks.backends.local.trie import Branch, Trie

CALL_COST = 32  # what one more call of the model costs, in tokens
CACHE_BUDGETS = 16  # The copies of a prefix hold at most this many token budgets.
MAX_PADDING = 0.2


class Group(NamedTuple):
    fork: Branch
    leaves: list[Branch]


def groups_of(trie: Trie) -> list[Group]:
    """Groups the leaves by the forks that save the most tokens. The rest go under the root."""
    leaves: dict[Branch, int] = {}
    saving: dict[Branch, int] = {}
    chosen = set()
    for branch in reversed(trie.branches):
        children = branch.children.values()
        leaves[branch] = sum(leaves[child] for child in children) or 1
        here = (leaves[branch] - 1) * branch.depth - CALL_COST
        below = sum(saving[child] for child in children)
        saving[branch] = max(here, below)
        if here > below:
            chosen.add(branch)
    root = trie.branches[0]
    fork_of = {root: root}
    groups: dict[Branch, Group] = {}
    for branch in trie.branches[1:]:
        assert branch.parent
        above = fork_of[branch.parent]
        fork_of[branch] = branch if above is root and branch in chosen else above
        if not branch.children:
            groups.setdefault(above, Group(above, [])).leaves.append(branch)
    return list(groups.values())


def unshared(trie: Trie) -> list[Group]:
    return [Group(trie.branches[0], trie.leaves)]


def count_tokens(groups: list[Group]) -> int:
    return sum(fork.depth + sum(leaf.depth - fork.depth for leaf in own) for fork, own in groups)


class ForkRunner(PathRunner):
    def __init__(
        self, lm: Any, trie: Trie, groups: list[Group], keeps_logits: bool = False
    ) -> None:
        super().__init__(lm, trie, keeps_logits)
        self.size, self._groups = count_tokens(groups), deque(groups)
        # A read belongs to the first leaf below its node.
        leaves = trie.leaves
        bounds = np.searchsorted(trie.read_node, [leaf.start + len(leaf.tokens) for leaf in leaves])
        reads = np.split(np.arange(len(trie.read_node)), bounds[:-1])
        self._reads_of = dict(zip(leaves, reads, strict=True))
        self._read_position = trie.position[trie.read_node]
        self._fork, self._cache = trie.branches[0], None
        self._waiting: list[Branch] = []  # behind the present fork, the longest last

    @torch.no_grad()
    def advance(self, budget: int) -> None:
        if self._waiting:
            self._run_endings(budget)
            return
        fork, leaves = self._groups[0]
        self._cache = None  # frees the last prefix before the next is made
        self._cache = self._run_prefix(fork, leaves[0]) if fork.depth else None
        self._fork, self._waiting = fork, sorted(leaves, key=lambda leaf: leaf.depth)
        self.done += self._groups.popleft().fork.depth

    def _run_prefix(self, fork: Branch, first_leaf: Branch) -> Any:
        reads = self._reads_of[first_leaf]
        reads = reads[self._read_position[reads] < fork.depth]
        tokens = np.array([fork.tokens_from(0)])
        output = self._read(tokens, reads, self._read_position[reads], use_cache=True)
        cache = next((each for each in output.values() if isinstance(each, Cache)), None)
        if cache is None:
            raise InexactPath("the model has no cache that can be copied")
        return cache

    def _run_endings(self, budget: int) -> None:
        depth, longest = self._fork.depth, self._waiting[-1].depth
        width = longest - depth
        most = max(1, min(budget // width, CACHE_BUDGETS * budget // longest))
        batch: list[Branch] = []
        padding = 0
        for leaf in reversed(self._waiting[-most:]):
            padding += longest - leaf.depth
            if padding > min(CALL_COST * len(batch), CALL_COST + MAX_PADDING * width * len(batch)):
                break
            batch.append(leaf)
        tokens = np.zeros((len(batch), width), dtype=np.int64)
        reads, places = [], []
        for row, leaf in enumerate(batch):
            tokens[row, : leaf.depth - depth] = leaf.tokens_from(depth)
            own = self._reads_of[leaf]
            reads.append(own[self._read_position[own] >= depth])
            places.append(row * width + self._read_position[reads[-1]] - depth)
        inputs: dict[str, Any] = {"use_cache": self._cache is not None}
        if self._cache is not None:
            cache = inputs[self._cache_argument] = copy.deepcopy(self._cache)
            cache.reorder_cache(self._tensor(np.zeros(len(batch), dtype=np.int64)))
        self._read(tokens, np.concatenate(reads), np.concatenate(places), **inputs)
        del self._waiting[-len(batch) :]
        self.done += sum(leaf.depth - depth for leaf in batch)
