"""The classes of a task, and how they relate to one another."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from textclf_tasks.errors import TextclfError, choose

MAX_CLASSES = 1000
MAX_TREE_DEPTH = 8


@dataclass(frozen=True)
class LabelSpace:
    names: tuple[str, ...]
    parents: tuple[tuple[str, ...], ...] = ()  # per class, from the top down; empty without a tree
    multilabel: bool = False

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "LabelSpace":
        parents = tuple(tuple(path) for path in stored["parents"])
        return cls(tuple(stored["names"]), parents, stored["multilabel"])

    def __len__(self) -> int:
        return len(self.names)

    @property
    def depth(self) -> int:
        return 1 + max(map(len, self.parents), default=0)

    def nodes_at(self, level: int) -> list[int]:
        """Returns each class's ancestor at a level (1 is the top), numbered from 0.

        A class that sits higher in the tree stands for itself.
        """
        numbers: dict[tuple[object, ...], int] = {}
        paths = [(*path, index)[:level] for index, path in enumerate(self.parents)]
        return [numbers.setdefault(path, len(numbers)) for path in paths]

    @property
    def metrics(self) -> tuple[str, ...]:
        if self.multilabel:
            return ("micro_f1", "macro_f1", "exact_match", "hamming_loss")
        if self.parents:
            levels = (f"acc_level{level}" for level in range(1, self.depth + 1))
            return ("acc", "macro_f1", *levels, "hierarchical_f1")
        return ("acc", "macro_f1")


def one_starts_another(words: Iterable[str]) -> bool:
    """Whether a word starts another, which then cannot be likelier unless ends are scored."""
    return any(later.startswith(word) for word, later in pairwise(sorted(words)))


def parse_tree(tree: object, names: tuple[str, ...], where: str) -> tuple[tuple[str, ...], ...]:
    """Returns each class's parents, from nested `parent: [children]` blocks."""
    parents: dict[str, tuple[str, ...]] = {}
    for typed, path in _leaves(tree, (), where):
        leaf = choose("label", typed, names, f"in the tree of {where}")
        if leaf in parents:
            raise TextclfError(f"the tree of {where} holds {leaf!r} twice")
        parents[leaf] = path
    missing = [name for name in names if name not in parents]
    if missing:
        raise TextclfError(f"the tree of {where} lacks these labels: {', '.join(missing)}")
    return tuple(parents[name] for name in names)


def _leaves(
    node: object, path: tuple[str, ...], where: str
) -> Iterator[tuple[str, tuple[str, ...]]]:
    if len(path) >= MAX_TREE_DEPTH:
        raise TextclfError(f"the tree of {where} is over the limit of {MAX_TREE_DEPTH} levels")
    if not node:
        raise TextclfError(f"the tree of {where} has no labels under {'/'.join(path)!r}")
    if isinstance(node, Mapping):
        for parent, children in node.items():
            yield from _leaves(children, (*path, str(parent)), where)
    elif isinstance(node, list):
        for child in node:
            yield from _leaves(child, path, where)
    else:
        yield str(node), path
