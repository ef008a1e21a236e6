"""Refuses a key of lm-eval's metadata that was meant for one of our options."""

import difflib
from collections.abc import Mapping
from typing import Any

from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.options import OPTIONS, PLUGIN_KEY
from textclf_tasks.spec.task import TaskSpec


def refuse_near_misses(
    metadata: Mapping[str, Any], task: TaskSpec, seed: int | None = None
) -> None:
    """Refuses a key that looks like an option, and would be ignored. `seed` is the run's own."""
    flags = {"shots": "--num_fewshot", "num_fewshot": "--num_fewshot", "seed": "--seed"}
    known = [*OPTIONS, PLUGIN_KEY]
    for key in sorted(metadata.keys() - set(known), key=str):
        lead = f"{task.name} does not read {key!r} from its metadata"
        if key in flags and (key, metadata[key]) != ("seed", seed):
            raise TextclfError(f"{lead}; remove it, and use {flags[key]}")
        name = str(key).casefold()
        close = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
        # As in prompt_template=cloze. The value tells it from a key of another task.
        close += (word for word in name.split("_") if _is_a_value(word, task, metadata[key]))
        if close:
            raise TextclfError(f"{lead}; did you mean {close[0]!r}?")


def _is_a_value(name: str, task: TaskSpec, given: Any) -> bool:
    choices = OPTIONS[name].choices() if name in OPTIONS else []
    return given in (list(task.templates) if name == "template" else choices)
