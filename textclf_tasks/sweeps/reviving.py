"""Makes a record's system again. A record cannot name a server, a folder or code to run."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.backends import BACKENDS
from textclf_tasks.runs.identity import BASELINE
from textclf_tasks.runs.recipe import Recipe, recipe_for
from textclf_tasks.runs.run import Run
from textclf_tasks.spec.checkpoints import LOCAL
from textclf_tasks.spec.signature import FROM_THE_MODEL
from textclf_tasks.spec.task import TaskSpec
from textclf_tasks.sweeps.cell import Cell

_MERE_VALUE = re.compile(r"True|False|None|[-+.\de]+")
_IN_WORDS = {
    "data": "the task's labelled data",
    "version": "the task's version",
    "prompt": "the task's wording",
    "chat": "the chat template",
    "system": "the --system_instruction",
    "generation": "the --gen_kwargs",
}


def is_served(run: Run) -> bool:
    """Whether texts may leave this machine."""
    backend = BACKENDS.get(run.model.backend)
    is_local = backend and not backend.remote and "base_url" not in run.model.arguments
    return run.model.backend != BASELINE and not is_local


def settings_for(
    run: Run, task: TaskSpec, output: Path, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Of a study with the run's one cell. `given` is what the user typed, by a study's keys."""
    if not (recipe := recipe_for([run])):
        raise TextclfError("imported predictions cannot be made again")
    settings: dict[str, Any] = recipe.settings | {"tasks": [str(task.path)], "output": output}
    if run.model.backend == BASELINE:
        return settings | {key: given[key] for key in ("device",) if key in given}
    from textclf_tasks.harness.arguments import parse_arguments

    settings["gen_kwargs"] = {
        key: value
        for key, value in settings.get("gen_kwargs", {}).items()
        if key == "reasoning_effort"
        or (key != "trust_remote_code" and _MERE_VALUE.fullmatch(str(value)))
    }
    if is_served(run):
        if not {"model", "model_args"} <= given.keys():
            own = {key: recipe.settings.get(key, "") for key in ("model", "model_args")}
            missing = " and ".join(f"--{key}" for key in own if key not in given)
            raise TextclfError(
                f"give its {missing}: a record is not trusted to name a server. This one says "
                + Recipe(own, []).command().removeprefix("textclf sweep ")
            )
        return settings | dict(given)
    arguments = dict(settings.get("model_args", {}))
    typed = parse_arguments("model_args", given.get("model_args", ""))
    if "pretrained" in typed:
        arguments.pop("revision", None)
    elif not run.model.revision or run.model.revision.startswith(LOCAL):
        raise TextclfError(
            "give its --model_args, with pretrained=PATH: a record is not trusted to name a folder"
        )
    if not str(arguments.get("attn_implementation", "eager")).isidentifier():
        del arguments["attn_implementation"]  # It would fetch a kernel's code from the Hub.
    return settings | dict(given) | {"model_args": arguments | typed}


def changes(run: Run, cell: Cell, is_loaded: bool) -> Iterator[str]:
    """What of the cell is no longer as the run had it, as far as that is known yet."""
    then, now = run.model, cell.system.identity
    has_moved = then.revision.startswith(LOCAL) and then.revision == now.revision
    if not has_moved and (then.name, then.revision) != (now.name, now.revision):
        yield "the baseline's version" if then.backend == BASELINE else "the model's weights"
    if then.backend != now.backend:
        yield "the backend"
    if is_loaded and then.dtype and then.dtype != now.dtype:
        yield "the dtype"
    yield from (f"the argument {key}" for key in _differing(then.arguments, now.arguments))
    differing = _differing(run.signature.as_dict(), cell.describe().signature.as_dict())
    for key in differing:
        if key not in ("n", "items") and (is_loaded or key not in FROM_THE_MODEL):
            yield _IN_WORDS.get(key, f"the signature's {key}")
    if run.description.labels != cell.task.labels:
        yield "the task's classes"
    stored = run.details.get("code", {})
    yield from (f"the code of the {k}" for k, v in cell.code.items() if stored.get(k, v) != v)


def _differing(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [key for key in {**then, **now} if then.get(key) != now.get(key)]
