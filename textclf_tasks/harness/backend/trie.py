"""The distinct tokens of many requests, as a prefix tree laid out depth first.

In that order a node's descendants follow it without a gap, so node i may attend to node j
exactly when j <= i < end[j]. Any run of nodes is then a valid pack.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Encoded = tuple[np.ndarray, list[int]]  # a request's context and continuation


def model_input(request: Encoded, max_length: int) -> np.ndarray:
    """What the model reads, cut from the left as `hf` cuts it."""
    return np.concatenate(request, dtype=np.int32)[-(max_length + 1) : -1]


@dataclass(frozen=True)
class Trie:
    token: np.ndarray
    position: np.ndarray
    end: np.ndarray
    # A read is one continuation token, predicted at one node. They are sorted by node.
    read_node: np.ndarray
    read_token: np.ndarray
    read_request: np.ndarray
    last_node: np.ndarray  # of each request
    longest: int  # the request that comes first

    def __len__(self) -> int:
        return len(self.token)


def build_trie(requests: Sequence[Encoded], max_length: int) -> Trie:
    longest = int(np.argmax([len(context) + len(ending) for context, ending in requests]))
    reference = model_input(requests[longest], max_length)
    # Sorting by the difference from the longest input keeps shared prefixes together and
    # puts that input first, where it can be checked early.
    sharing = defaultdict(list)
    for index, request in enumerate(requests):
        tokens = model_input(request, max_length)
        sharing[(tokens ^ reference[: len(tokens)]).tobytes()].append(index)

    path = np.zeros(len(reference), dtype=np.int64)  # the current input's nodes
    previous = reference[:0]
    tokens_of, positions, closed, ends, read_nodes, order = [], [], [], [], [], []
    last_node = np.zeros(len(requests), dtype=np.int64)
    size = 0
    for key in sorted(sharing):
        difference = np.frombuffer(key, dtype=np.int32)
        tokens = difference ^ reference[: len(difference)]
        shared = _common_prefix(previous, tokens)
        closed.append(path[shared : len(previous)].copy())
        ends.append(size)
        positions.append(np.arange(shared, len(tokens)))
        tokens_of.append(tokens[shared:].copy())
        path[shared : len(tokens)] = positions[-1] + (size - shared)
        size += len(tokens) - shared
        for index in sharing[key]:
            read_nodes.append(path[len(tokens) - len(requests[index][1]) : len(tokens)].copy())
            last_node[index] = path[len(tokens) - 1]
            order.append(index)
        previous = tokens

    end = np.full(size, size)
    end[np.concatenate(closed)] = np.repeat(ends, list(map(len, closed)))
    read_node = np.concatenate(read_nodes)
    by_node = np.argsort(read_node, kind="stable")
    return Trie(
        token=np.concatenate(tokens_of).astype(np.int64),
        position=np.concatenate(positions),
        end=end,
        read_node=read_node[by_node],
        read_token=np.concatenate([requests[index][1] for index in order])[by_node],
        read_request=np.repeat(order, list(map(len, read_nodes)))[by_node],
        last_node=last_node,
        longest=longest,
    )


def _common_prefix(first: np.ndarray, second: np.ndarray) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length
