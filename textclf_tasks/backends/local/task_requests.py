"""How a request of our tasks differs from any other. It imports no torch."""

from collections.abc import Iterable
from typing import Any

from textclf_tasks.errors import TextclfError


class TaskArguments(tuple[Any, Any]):
    """A request's context and its label or settings, which lm-eval passes on and logs as they are.

    `labels` are all those that follow the context, since they must be scored from the same token.
    `cache_key` keeps its answer apart from other code's, in a `--use_cache` file.
    """

    labels: tuple[str, ...] = ()
    cache_key = ""

    @classmethod
    def of(cls, pairs: Iterable[tuple[Any, Any]], cache_key: str = "") -> list["TaskArguments"]:
        """Returns the arguments of one item's requests."""
        requests = list(map(cls, pairs))
        labels: dict[str, tuple[str, ...]] = {}
        for context, ending in requests:
            if isinstance(ending, str):
                labels[context] = (*labels.get(context, ()), ending)
        for request in requests:
            request.labels, request.cache_key = labels.get(request[0], ()), cache_key
        return requests


def is_ours(request: Any) -> bool:
    return isinstance(request.args, TaskArguments)


def overflow(task: str | None, item: str | None) -> TextclfError:
    """Returns the error for an item on which the model's numbers are not finite."""
    place = f"item {item} of {task}" if item else f"a prompt of {task}"
    return TextclfError(
        f"the model's scores for {place} are not numbers. In half precision they have probably "
        "overflowed, so use dtype=float32; otherwise its weights are damaged"
    )
