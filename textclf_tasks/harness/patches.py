"""Every change that we make to lm-eval. Tasks that are not ours behave as they did.

Each patches a class, an object, or a name that lm-eval looks up when it runs, so none depends on
the order of imports. tests/harness/test_patches.py says what each assumes of lm-eval.
"""

import inspect
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, wraps
from itertools import filterfalse
from pathlib import Path
from types import ModuleType
from typing import Any

from textclf_tasks.errors import TextclfError
from textclf_tasks.lm_eval_workarounds import command_names_only_our_tasks
from textclf_tasks.spec.credentials import scrubbed

HF_BACKEND, PLAIN_BACKEND, API_BACKEND = "textclf_hf", "hf_plain", "textclf_api"
HEADLINE = "score"  # the name under which every task also reports its headline metric
_BACKEND_CLASSES = {
    HF_BACKEND: "textclf_tasks.backends.local.model:PackedHFLM",
    PLAIN_BACKEND: "textclf_tasks.backends.local.model:PlainHFLM",
    API_BACKEND: "textclf_tasks.backends.hosted.model:OpenAICompatible",
}
# These log their URL and headers when a request fails.
_API_LOGGERS = tuple(
    f"lm_eval.models.{name}"
    for name in ("api_models", "openai_completions", "anthropic_llms", "litellm_llms", "gguf")
)
LogFilter = Callable[[logging.LogRecord], bool]


def add_tasks(index_module: ModuleType) -> None:
    """Has lm-eval search our folder of tasks whenever it would search its own."""
    from textclf_tasks.spec.catalog import TASK_CONFIGS

    build = index_module.TaskIndex.build
    own_tasks = Path(str(index_module.__file__)).resolve().parent

    @wraps(build)
    def build_with_ours(paths: Iterable[Path], *args: Any, **kwargs: Any) -> Any:
        paths = list(paths)
        resolved = [Path(path).resolve() for path in paths]
        if resolved == [own_tasks] and command_names_only_our_tasks():
            return build([TASK_CONFIGS], *args, **kwargs)  # Its own take seconds to read.
        # Ours come before the user's, which may replace them.
        if own_tasks in resolved and not any(map(TASK_CONFIGS.is_relative_to, resolved)):
            paths.insert(resolved.index(own_tasks) + 1, TASK_CONFIGS)
        return build(paths, *args, **kwargs)

    index_module.TaskIndex.build = staticmethod(build_with_ours)


def add_backends(_: ModuleType | None = None) -> None:
    """Registers our models by name. `lm_eval.models` must have registered its own first."""
    from lm_eval.api.registry import model_registry

    for name, target in _BACKEND_CLASSES.items():
        if name not in model_registry:
            model_registry.register(name, target=target)


def take_notes_on_loading(huggingface: ModuleType) -> None:
    """Has `hf` note what becomes of a checkpoint's weights. It loads before any task exists."""
    from textclf_tasks.backends.local.weights import watch_loading

    load = huggingface.HFLM.__init__

    @wraps(load)
    def load_and_take_notes(lm: Any, *args: Any, **kwargs: Any) -> None:
        with watch_loading(lm, *args, **kwargs):
            load(lm, *args, **kwargs)

    huggingface.HFLM.__init__ = load_and_take_notes


@cache
def route_our_requests(backend: Any, kind: str, answer: Callable[..., Any]) -> None:
    """Has `answer(method, lm, requests)` answer our requests to exactly this class of model."""
    from textclf_tasks.lm_eval_workarounds import is_ours

    method = getattr(backend, kind)

    @wraps(method)
    def split(lm: Any, requests: list[Any], *args: Any, **kwargs: Any) -> Any:
        ours = list(filter(is_ours, requests)) if type(lm) is backend else []
        if not ours:
            return method(lm, requests, *args, **kwargs)
        # The others go first, so that they get the batches and random numbers that they get alone.
        others = list(filterfalse(is_ours, requests))
        for_others = iter(method(lm, others, *args, **kwargs) if others else ())
        for_ours = iter(answer(method, lm, ours, *args, **kwargs))
        return [next(for_ours if is_ours(request) else for_others) for request in requests]

    setattr(backend, kind, split)


@cache
def record_the_path(backend: Any, path_info: Callable[[Any], dict[str, str]]) -> None:
    """Adds to what the results file says of a model of this class."""
    model_info = backend.get_model_info

    @wraps(model_info)
    def with_the_path(lm: Any) -> Any:
        return model_info(lm) | path_info(lm)

    backend.get_model_info = with_the_path


@cache
def key_our_requests_apart() -> None:
    """Gives our requests their own keys in `--use_cache`, which answers before the model does."""
    from lm_eval.api import model

    hash_args = model.hash_args

    @wraps(hash_args)
    def hash_with_our_key(kind: str, args: Any) -> str:
        key = getattr(args, "cache_key", "")
        return hash_args(kind, (*args, key, args.labels) if key else args)

    model.hash_args = hash_with_our_key


@contextmanager
def keeping_reasoning(generate_until: Callable[..., Any]) -> Iterator[None]:
    """Has a backend's answers carry the reasoning that it cuts off, which used up the limit too."""
    from textclf_tasks.lm_eval_workarounds import ReplyText
    from textclf_tasks.prompting.replies import FINISHED, Reply

    names = inspect.unwrap(generate_until).__globals__
    if not (trim := names.get("postprocess_generated_text")):
        raise TextclfError(
            "this backend hides the reasoning before think_end_token, so an answer that was cut "
            "off cannot be told; drop think_end_token, since we find the reasoning's end ourselves"
        )

    def trim_and_keep(generation: str, stop: Any, think_end_token: str) -> str:
        text, whole = (trim(generation, each, think_end_token) for each in (stop, None))
        finish = "" if text == whole else FINISHED  # A stop string ended it.
        return ReplyText.of(Reply(text, finish, reasoning=generation.removesuffix(whole)))

    names["postprocess_generated_text"] = trim_and_keep
    try:
        yield
    finally:
        names["postprocess_generated_text"] = trim


@cache
def supply_standard_errors() -> None:
    """Gives our metrics, and a group of our tasks, their standard errors.

    lm-eval writes "N/A" for an aggregation that is not its own. It also takes a group's tasks to
    be independent, but SST-1, SST-2 and MR share sentences, and a user's tasks may share all.
    """
    from lm_eval import evaluator_utils
    from lm_eval.api.group import Group

    stderr_for_metric, aggregate = evaluator_utils.stderr_for_metric, Group.aggregate

    @wraps(stderr_for_metric)
    def stderr_with_ours(metric: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(metric, "textclf_stderr", None) or stderr_for_metric(metric, *args, **kwargs)

    @wraps(aggregate)
    def aggregate_clustered(group: Group, task_metrics: Any) -> Any:
        from textclf_tasks.harness.groups import group_errors

        result = aggregate(group, task_metrics)
        return result | group_errors(group, task_metrics, result)

    evaluator_utils.stderr_for_metric, Group.aggregate = stderr_with_ours, aggregate_clustered


@contextmanager
def scrubbed_logs(arguments: Mapping[str, Any]) -> Iterator[None]:
    """Keeps credentials out of the logs, and the failures that we report ourselves."""
    scrub = _credential_filter(arguments)
    filters: dict[str, LogFilter] = {
        **dict.fromkeys(_API_LOGGERS, lambda line: line.funcName != "model_call" and scrub(line)),
        # It foretells indexing errors for a long prompt, which is only being measured.
        "transformers.tokenization_utils_base": lambda line: (
            line.funcName != "_eventual_warn_about_too_long_sequence"
        ),
    }
    for name, each in filters.items():
        logging.getLogger(name).addFilter(each)
    try:
        yield
    finally:
        for name, each in filters.items():
            logging.getLogger(name).removeFilter(each)


def _credential_filter(arguments: Mapping[str, Any]) -> LogFilter:
    def without_credentials(line: logging.LogRecord) -> bool:
        line.msg, line.args = scrubbed(line.getMessage(), arguments), ()
        return True

    return without_credentials
