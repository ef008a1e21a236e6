"""The forked path: runs a prefix once, and batches of endings behind copies of the model's cache.

It needs no mask, so it serves recurrent layers, ALiBi and flash attention. With no prefix it is
a plain forward pass over inputs padded on the right, as in `hf`.
"""

import copy
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import Cache

from textclf_tasks.backends.local.runner import CACHE_BUDGETS, InexactPath, PathRunner
from textclf_tasks.backends.local.trie import Branch, Trie
from textclf_tasks.grouping import grouped

CALL_COST = 32  # what one more call of the model costs, in tokens
MAX_PADDING = 0.2
SHORTEST_SHARED = 8  # tokens, of a start that several forks have


class Group(NamedTuple):
    fork: Branch
    leaves: list[Branch]


def forks_of(trie: Trie) -> dict[Branch, Branch]:
    """Returns the fork at or above each branch that saves the most tokens, or else the root."""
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
    for branch in trie.branches[1:]:
        assert branch.parent
        above = fork_of[branch.parent]
        fork_of[branch] = branch if above is root and branch in chosen else above
    return fork_of


def groups_of(trie: Trie) -> list[Group]:
    """Groups the leaves by their forks. The root's come last, so that they part no neighbours."""
    groups = map(Group._make, grouped(trie.leaves, forks_of(trie).__getitem__).items())
    return sorted(groups, key=lambda group: not group.fork.depth)


def unshared(trie: Trie) -> list[Group]:
    return [Group(trie.branches[0], trie.leaves)]


def count_tokens(groups: list[Group]) -> int:
    return sum(
        fork.depth + sum(leaf.depth - fork.depth for leaf in leaves) for fork, leaves in groups
    )


def cache_in(output: Any) -> Cache:
    cache = next((each for each in output.values() if isinstance(each, Cache)), None)
    if cache is None:
        raise InexactPath("the model has no cache that can be copied")
    return cache


class PrefixCaches:
    """The model's cache at one fork, and at the places above it where other forks branch off."""

    def __init__(self, argument: str, run: Callable[..., Any]) -> None:
        """`run(tokens, depth, **inputs)` calls the model on the tokens from that depth on."""
        self._argument, self._run = argument, run
        self._kept: list[tuple[Branch, Cache]] = []

    def run_to(self, fork: Branch, upcoming: Branch | None) -> None:
        """Makes the cache at `fork`, and on the way one for what the next fork shares with it."""
        above = set(fork.upward())
        self._kept = [each for each in self._kept if each[0] in above]
        shared = next(each for each in (upcoming or fork).upward() if each in above)
        for stop, least in ((shared, SHORTEST_SHARED), (fork, 1)):
            depth = self._kept[-1][0].depth if self._kept else 0
            if stop.depth - depth >= least:
                output = self._run(np.array([stop.tokens_from(depth)]), depth, **self.copies())
                self._kept.append((stop, cache_in(output)))

    def copies(self, rows: torch.Tensor | None = None) -> dict[str, Cache]:
        """Returns the argument that puts a call behind the fork. `rows` has a 0 for each row."""
        if not self._kept:
            return {}
        cache = copy.deepcopy(self._kept[-1][1])
        if rows is not None:
            cache.reorder_cache(rows)
        return {self._argument: cache}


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
        self._fork = trie.branches[0]
        self._prefixes = PrefixCaches(self._cache_argument, self._run_prefix)
        self._waiting: list[Branch] = []  # behind the present fork, the longest last

    @torch.no_grad()
    def advance(self, budget: int) -> None:
        if self._waiting:
            self._run_endings(budget)
            return
        fork, leaves = self._groups[0]
        self._prefixes.run_to(fork, self._groups[1].fork if len(self._groups) > 1 else None)
        self._fork, self._waiting = fork, sorted(leaves, key=lambda leaf: leaf.depth)
        self.done += self._groups.popleft().fork.depth

    def _run_prefix(self, tokens: np.ndarray, depth: int, **inputs: Any) -> Any:
        reads = self._reads_of[self._groups[0].leaves[0]]
        places = self._read_position[reads] - depth
        within = (places >= 0) & (places < tokens.size)
        return self._read(tokens, reads[within], places[within], use_cache=True, **inputs)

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
            leaf_reads = self._reads_of[leaf]
            reads.append(leaf_reads[self._read_position[leaf_reads] >= depth])
            places.append(row * width + self._read_position[reads[-1]] - depth)
        inputs = self._prefixes.copies(self._tensor(np.zeros(len(batch), dtype=np.int64)))
        self._read(
            tokens, np.concatenate(reads), np.concatenate(places), use_cache=depth > 0, **inputs
        )
        del self._waiting[-len(batch) :]
        self.done += sum(leaf.depth - depth for leaf in batch)
