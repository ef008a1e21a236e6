"""Every change that we make to lm-eval. Tasks that are not ours behave as they did.

Each patches a class, an object, or a name that lm-eval looks up when it runs, so none depends on
the order of imports. tests/harness/test_patches.py says what each assumes of lm-eval.
"""

import logging
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, wraps
from pathlib import Path
from types import ModuleType
from typing import Any

from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.credentials import scrubbed

HF_BACKEND, API_BACKEND = "textclf_hf", "textclf_api"
HEADLINE = "score"  # the name under which every task also reports its headline metric
_BACKEND_CLASSES = {
    HF_BACKEND: "textclf_tasks.backends.local.model:PackedHFLM",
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
        if resolved == [own_tasks] and _command_names_only_ours():
            return build([TASK_CONFIGS], *args, **kwargs)  # Its own take seconds to read.
        # Ours come before the user's, which may replace them.
        if own_tasks in resolved and not any(map(TASK_CONFIGS.is_relative_to, resolved)):
            paths.insert(resolved.index(own_tasks) + 1, TASK_CONFIGS)
        return build(paths, *args, **kwargs)

    index_module.TaskIndex.build = staticmethod(build_with_ours)


def _command_names_only_ours() -> bool:
    """Whether the `lm_eval` command is looking up its `--tasks`, and all are built-in ones."""
    from textclf_tasks.spec.catalog import GROUPS, builtin_paths

    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__") == "lm_eval.config.evaluate_config":
            tasks = getattr(frame.f_locals.get("self"), "tasks", "")
            names = tasks if isinstance(tasks, str) else ",".join(map(str, tasks))
            return set(names.split(",")) <= {*GROUPS, *builtin_paths()}
    return False


def add_backends(_: ModuleType | None = None) -> None:
    """Registers our two models by name. `lm_eval.models` must have registered its own first."""
    from lm_eval.api.registry import model_registry

    for name, target in _BACKEND_CLASSES.items():
        if name not in model_registry:
            model_registry.register(name, target=target)


def model_being_evaluated() -> Any:
    """Returns the model of the `evaluate` call that is building requests, or None outside one.

    lm-eval shows a task nothing of the model, on which its prompts and signature depend. Wrapping
    `evaluate` would miss a caller who had imported it already, so this reads the calling frame.
    """
    from lm_eval.api.model import CachingLM

    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__", "").startswith("lm_eval.") and "lm" in frame.f_locals:
            lm = frame.f_locals["lm"]
            return lm.lm if isinstance(lm, CachingLM) else lm
    return None


@cache
def supply_standard_errors() -> None:
    """Gives our metrics, and a group of our tasks, their standard errors.

    lm-eval writes "N/A" for an aggregation that is not its own. It also takes a group's tasks to
    be independent, but SST-1, SST-2 and MR share sentences.
    """
    from lm_eval import evaluator_utils
    from lm_eval.api.group import Group

    from textclf_tasks.scoring.estimates import error_of_mean

    stderr_for_metric, aggregate = evaluator_utils.stderr_for_metric, Group.aggregate

    @wraps(stderr_for_metric)
    def stderr_with_ours(metric: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(metric, "textclf_stderr", None) or stderr_for_metric(metric, *args, **kwargs)

    @wraps(aggregate)
    def aggregate_clustered(group: Group, *args: Any, **kwargs: Any) -> Any:
        result = aggregate(group, *args, **kwargs)
        for entry in group.aggregate_metric_list or ():
            kept = [getattr(t, "estimates", {}).get(entry.metric) for t in group.get_all_tasks()]
            key = f"{entry.metric}_stderr,none"
            if all(kept) and not entry.weight_by_size and isinstance(result.get(key), float):
                result[key] = error_of_mean(*zip(*kept, strict=True))
        return result

    evaluator_utils.stderr_for_metric, Group.aggregate = stderr_with_ours, aggregate_clustered


def guard_api_backend(lm: Any) -> None:
    """Keeps one of lm-eval's API backends from scoring an outage as an answer, or logging a key."""
    from textclf_tasks.harness.failures import Failure, FailureKind
    from textclf_tasks.harness.responses import has_known_shape, read_generation
    from textclf_tasks.prompting.replies import ReplyText

    if not hasattr(lm, "parse_generations") or "parse_generations" in vars(lm):
        return
    secrets = {"header": lm._header or {}, "base_url": lm.base_url, "token": lm.auth_token or ""}
    for name in _API_LOGGERS:
        logging.getLogger(name).addFilter(_credential_filter(secrets))
    original = lm.parse_generations

    def parse_generations(outputs: Any, **others: Any) -> list[str]:
        if not isinstance(outputs, dict) or len(outputs.get("choices") or ()) > 1:
            return original(outputs=outputs, **others)
        if not has_known_shape(outputs) and all(texts := original(outputs=outputs, **others)):
            return texts
        try:
            return [ReplyText.of(read_generation(lm, outputs, {}))]
        except Failure as failure:
            if failure.kind is FailureKind.BLANK or failure.finish:
                return [ReplyText.of(failure.as_reply())]
            raise TextclfError(scrubbed(str(failure), secrets)) from None

    lm.parse_generations = parse_generations


@contextmanager
def scrubbed_logs(arguments: Mapping[str, Any]) -> Iterator[None]:
    """Keeps credentials out of the logs, and the failures and cuts that a sweep itself reports."""
    scrub = _credential_filter(arguments)
    filters: dict[str, LogFilter] = {
        **dict.fromkeys(_API_LOGGERS, lambda line: line.funcName != "model_call" and scrub(line)),
        "lm_eval.textclf.cuts": lambda line: False,
        # It foretells indexing errors for a long prompt, which is in fact cut.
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
