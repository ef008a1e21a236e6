"""The distinct tokens of many requests, as a prefix tree laid out depth first.

In that order a node's descendants follow it without a gap, so node i may attend to node j
exactly when j <= i < end[j]. Any run of nodes is then a valid pack.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, takewhile

import numpy as np

from textclf_tasks.backends.local.encoding import Encoded, Tokens


class Branch:
    """A run of tokens with no fork in it."""

    __slots__ = ("children", "depth", "parent", "start", "tokens")

    def __init__(self, parent: "Branch | None", tokens: Tokens) -> None:
        self.parent, self.tokens = parent, tokens
        self.depth: int = len(tokens) + (parent.depth if parent else 0)  # at its end
        self.children: dict[int, Branch] = {}
        self.start = 0  # its first node

    def extended(self, tokens: Tokens) -> "Branch":
        """Returns the branch that ends after these further tokens. No branch's end ever moves."""
        branch = self
        while tokens:
            child = branch.children.get(tokens[0])
            if child is None:
                child = branch.children[tokens[0]] = Branch(branch, tokens)
            elif tokens[: len(child.tokens)] != child.tokens:
                pairs = enumerate(zip(tokens, child.tokens, strict=False))
                shared = next((n for n, (one, other) in pairs if one != other), len(tokens))
                upper = branch.children[tokens[0]] = Branch(branch, tokens[:shared])
                child.parent, child.tokens = upper, child.tokens[shared:]
                upper.children[child.tokens[0]] = child
                child = upper
            branch, tokens = child, tokens[len(child.tokens) :]
        return branch

    def upward(self) -> Iterator["Branch"]:
        branch: Branch | None = self
        while branch:
            yield branch
            branch = branch.parent

    def tokens_from(self, depth: int) -> Tokens:
        """Returns the tokens from the fork at `depth` to the end of this branch."""
        above = takewhile(lambda branch: branch.depth > depth, self.upward())
        return tuple(chain.from_iterable(reversed([branch.tokens for branch in above])))

    def last_nodes(self, count: int) -> list[int]:
        nodes: list[int] = []
        for branch in self.upward():
            end = branch.start + len(branch.tokens)
            nodes[:0] = range(max(branch.start, end - count + len(nodes)), end)
            if len(nodes) == count:
                break
        return nodes


@dataclass(frozen=True)
class Trie:
    branches: list[Branch]  # depth first, from an empty root
    token: np.ndarray
    position: np.ndarray
    end: np.ndarray
    # A read is one continuation token, predicted at one node. They are sorted by node.
    read_node: np.ndarray
    read_token: np.ndarray
    read_request: np.ndarray

    def __len__(self) -> int:
        return len(self.token)

    @property
    def leaves(self) -> list[Branch]:
        return [branch for branch in self.branches if not branch.children]


def build_trie(requests: Sequence[Encoded], max_length: int) -> Trie:
    root = Branch(None, ())
    stems: dict[int, Branch] = {}
    contexts: dict[tuple[int, int], Branch] = {}
    lasts = []
    for stem, rest, ending in requests:
        lost = len(stem) + len(rest) + len(ending) - 1 - max_length
        if lost > 0:  # cut from the left, as `hf` cuts it
            kept = stem[lost:] + (rest + ending[:-1])[max(lost - len(stem), 0) :]
            lasts.append(root.extended(kept))
            continue
        if id(stem) not in stems:
            stems[id(stem)] = root.extended(stem)
        if (key := (id(stem), id(rest))) not in contexts:
            contexts[key] = stems[id(stem)].extended(rest)
        lasts.append(contexts[key].extended(ending[:-1]))

    branches, size, waiting = [], 0, [root]
    while waiting:
        branch = waiting.pop()
        branch.start, size = size, size + len(branch.tokens)
        branches.append(branch)
        waiting += reversed(branch.children.values())
    ends: dict[Branch, int] = {}
    for branch in reversed(branches):
        last_child = next(reversed(branch.children.values()), None)
        ends[branch] = ends[last_child] if last_child else branch.start + len(branch.tokens)
    lengths = [len(branch.tokens) for branch in branches]
    offsets = [branch.depth - len(branch.tokens) - branch.start for branch in branches]

    counts = [len(request.ending) for request in requests]
    read_node = _flat(map(Branch.last_nodes, lasts, counts))
    by_node = np.argsort(read_node, kind="stable")
    return Trie(
        branches,
        token=_flat(branch.tokens for branch in branches),
        position=np.arange(size) + np.repeat(offsets, lengths),
        end=np.repeat([ends[branch] for branch in branches], lengths),
        read_node=read_node[by_node],
        read_token=_flat(request.ending for request in requests)[by_node],
        read_request=np.repeat(np.arange(len(requests)), counts)[by_node],
    )


def _flat(parts: Iterable[Iterable[int]]) -> np.ndarray:
    return np.fromiter(chain.from_iterable(parts), dtype=np.int64)
