"""All that we do behind lm-eval's back, because it gives a task or a backend no other way.

Some objects travel inside the strings, tuples and dicts that lm-eval passes on. Some facts are
read from its frames on the call stack, or from the command line. tests/harness/test_patches.py
says what each assumes of lm-eval.
"""

import inspect
import sys
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from textclf_tasks.prompting.replies import Reply
from textclf_tasks.spec.fields import read_yaml
from textclf_tasks.spec.signature import Description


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


class ReplyText(str):
    """A reply in the form that lm-eval passes from a backend to a task."""

    reply: Reply

    @classmethod
    def of(cls, reply: Reply) -> "ReplyText":
        text = cls("" if reply.refusal else reply.text)
        text.reply = reply
        return text


class Hit(float):
    """An item's accuracy, logged as the usual 0 or 1, which carries its outcome to the error."""

    outcome: "Outcome"


class Outcome(dict[str, Any]):
    """What lm-eval logs of an item. It carries its run's description to our aggregations."""

    def __init__(self, description: Description, values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self.description = description


def command_names_only_our_tasks() -> bool:
    """Whether the `lm_eval` command is looking up its `--tasks`, and all are built-in ones."""
    from textclf_tasks.spec.catalog import GROUPS, builtin_paths

    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__") == "lm_eval.config.evaluate_config":
            tasks = getattr(frame.f_locals.get("self"), "tasks", "")
            names = tasks if isinstance(tasks, str) else ",".join(map(str, tasks))
            return set(names.split(",")) <= {*GROUPS, *builtin_paths()}
    return False


def model_being_evaluated() -> Any:
    """Returns the model of the `evaluate` call that is building requests, or None outside one.

    lm-eval shows a task nothing of the model, on which its prompts and signature depend. Wrapping
    `evaluate` would miss a caller who had imported it already, so this reads the calling frame.
    """
    from lm_eval.api.model import CachingLM

    lm = _in_lm_evals_call("lm")
    return lm.lm if isinstance(lm, CachingLM) else lm


def tasks_being_evaluated() -> list[tuple[Any, int | None]]:
    """Returns each task of the `evaluate` call that is building requests, with its limit."""
    from lm_eval.evaluator_utils import get_sample_size

    tasks, limit = _in_lm_evals_call("eval_tasks") or {}, _in_lm_evals_call("limit_arg")
    return [(task, get_sample_size(task, limit)) for task in tasks.values()]


def model_arguments(lm: Any) -> dict[str, Any]:
    """Returns `--model_args`, which lm-eval merges into a task's metadata."""
    from lm_eval.utils import simple_parse_args_string

    given = _in_lm_evals_call("model_args")
    if given is not None:
        return dict(simple_parse_args_string(given) if isinstance(given, str) else given)
    # The caller made the model, and may have merged its arguments in. Only their names are known.
    kinds = type(lm).__mro__[:-1]
    return dict.fromkeys(name for kind in kinds for name in inspect.signature(kind).parameters)


def without_progress_bar(method: Any, requests: list[Any]) -> Any:
    silenced = "disable_tqdm" in inspect.signature(method).parameters
    return method(requests, disable_tqdm=True) if silenced else method(requests)


def _in_lm_evals_call(variable: str) -> Any:
    for frame, _ in traceback.walk_stack(None):
        if (
            frame.f_globals.get("__name__", "").startswith("lm_eval.")
            and variable in frame.f_locals
        ):
            return frame.f_locals[variable]
    return None


def task_file_of(config: Mapping[str, Any]) -> Path | None:
    """Returns the YAML file that a task's config came from, if it can be found."""
    source = Path(config.get("metadata", {}).get("config_source", "inline"))
    if source.is_file():
        return source
    # Under `--tasks my.yaml` lm-eval forgets the path, which relative data paths need.
    for argument in sys.argv[1:]:
        for path in map(Path, argument.removeprefix("--tasks=").split(",")):
            is_yaml = path.suffix == ".yaml" and path.is_file()
            if is_yaml and read_yaml(path).get("task") == config.get("task"):
                return path
    return None


def command_line() -> str:
    """Returns the command as it was typed. lm-eval's own parser has made 1.1 of `1.10`."""
    return " ".join(sys.argv)
