"""Reads `model_args` and `gen_kwargs` as the `lm_eval` command does."""

import json
import re
from collections.abc import Mapping
from typing import Any

from lm_eval.utils import handle_arg_string, simple_parse_args_string

from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.credentials import scrubbed

_NUMBER = re.compile(r"""\b(\w+)(?:=|"\s*:)\s*([-+.\d][-+.\deE_]*)""")


def parse_arguments(name: str, given: object) -> dict[str, Any]:
    """From `a=1,b=true`, from JSON, or from a block whose values are still text."""
    if isinstance(given, Mapping):
        return {key: _typed(key, value) for key, value in given.items()}
    text = str(given).strip()
    try:
        if text.startswith("{"):
            return dict(json.loads(text))
        if text and "=" not in text.split(",")[0]:
            raise ValueError(text)
        return simple_parse_args_string(text)
    except ValueError:
        example = "pretrained=NAME,dtype=float32" if name == "model_args" else "max_gen_toks=64"
        raise TextclfError(f"{name} must look like {example}, not {scrubbed(text)!r}") from None


def spelt(arguments: Mapping[str, Any], given: object) -> dict[str, Any]:
    """The arguments, with each number as `given` spells it: `release=1.10` is not 1.1."""
    if isinstance(given, Mapping):
        texts = {key: value for key, value in given.items() if isinstance(value, str)}
    else:
        texts = dict(_NUMBER.findall(str(given)))
    return {
        key: texts[key].strip()
        if type(value) in (int, float) and handle_arg_string(texts.get(key, "")) == value
        else value
        for key, value in arguments.items()
    }


def _typed(key: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _typed(name, each) for name, each in value.items()}
    is_text = key in ("until", "revision") or not isinstance(value, str)
    return value if is_text else handle_arg_string(value)
