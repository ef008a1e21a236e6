"""Builds the plan of a run on a chat API, from the flat arguments that a harness hands over."""

from collections.abc import Mapping
from typing import Any

from textclf_tasks.errors import TextclfError, unknown
from textclf_tasks.harness.models import BACKENDS
from textclf_tasks.harness.patches import API_BACKEND
from textclf_tasks.prompting.chat_api import chat_api_framing
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.spec.catalog import load_task
from textclf_tasks.spec.fields import as_flag, as_integer
from textclf_tasks.spec.options import DEFAULT_SEED, OPTIONS, PLUGIN_KEY, Options
from textclf_tasks.spec.plugins import load_plugins
from textclf_tasks.spec.task import TaskSpec

_ARGUMENTS = ("path", "shots", "seed", "fewshot_as_multiturn", "temperature", PLUGIN_KEY)


def chat_plan(arguments: Mapping[str, Any]) -> PromptPlan:
    """Returns the plan that `textclf_api` has for a task's `path` or name, and these options."""
    for key in sorted(arguments.keys() - {*_ARGUMENTS, *OPTIONS}):
        raise unknown("argument", key, {*_ARGUMENTS, *OPTIONS})
    if "path" not in arguments:
        raise TextclfError("name your task file, as in -T path=my_tasks/tickets.yaml")
    load_plugins(arguments.get(PLUGIN_KEY))
    task = load_task(str(arguments["path"]))
    multiturn = as_flag("fewshot_as_multiturn", arguments.get("fewshot_as_multiturn", True))
    return PromptPlan(
        task,
        written_options(task, arguments),
        arguments.get("shots"),
        as_integer("seed", arguments.get("seed", DEFAULT_SEED)),
        chat_api_framing(multiturn),
        {"temperature": arguments.get("temperature", 0)},
    )


def written_options(task: TaskSpec, given: Mapping[str, Any]) -> Options:
    """Returns the options of a run whose model is elsewhere, and can only be asked to write."""
    options = Options.parse(task, {**BACKENDS[API_BACKEND].default_options(task), **given})
    if options.mode_info.decides or not options.mode_info.model_writes:
        raise TextclfError(
            f"the mode {options.mode} needs a model under lm_eval or textclf sweep; choose the "
            "mode generate, or top_logprobs for class probabilities"
        )
    return options
