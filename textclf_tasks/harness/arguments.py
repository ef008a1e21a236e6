"""Reads `model_args` and `gen_kwargs` as the `lm_eval` command does."""

import json
from collections.abc import Mapping
from typing import Any

from lm_eval.utils import handle_arg_string, simple_parse_args_string

from textclf_tasks.errors import TextclfError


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
        raise TextclfError(f"{name} must look like {example}, not {text!r}") from None


def _typed(key: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _typed(name, each) for name, each in value.items()}
    is_text = key in ("until", "revision") or not isinstance(value, str)
    return value if is_text else handle_arg_string(value)
