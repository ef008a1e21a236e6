"""Loads any lm-eval backend, as the `lm_eval` command does."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import lm_eval.models  # noqa: F401  Registers the backends.
from lm_eval.api.registry import get_model, model_registry
from lm_eval.utils import handle_arg_string, simple_parse_args_string

from textclf_tasks.errors import TextclfError, require_extra, unknown
from textclf_tasks.harness.models import BACKENDS, Backend, backend_of
from textclf_tasks.harness.patches import add_backends
from textclf_tasks.prompting.generation import HAS_A_NONE
from textclf_tasks.spec.credentials import scrubbed


def find_backend(name: str) -> Backend:
    """Returns what a backend can do. One that is unknown or not installed is refused."""
    add_backends()
    if name not in model_registry:
        hint = "(a checkpoint goes in model_args, and a baseline in baselines)"
        raise unknown("backend", name, model_registry, hint)
    if name not in BACKENDS:
        try:
            return replace(backend_of(get_model(name)), name=name)
        except ImportError as error:
            raise TextclfError(f"--model {name} cannot be imported: {error}") from error
    backend = BACKENDS[name]
    if backend.extra:
        require_extra(backend.extra[0], f"--model {name}", *backend.extra[1:])
    return backend


def load_model(name: str, arguments: Mapping[str, Any], batch_size: str, device: str) -> Any:
    add_backends()
    settings = {"batch_size": batch_size, "device": device or "cuda:0"}  # hf falls back to the CPU
    return get_model(name).create_from_arg_obj(
        dict(arguments), {key: value for key, value in settings.items() if key not in arguments}
    )


def parse_arguments(name: str, given: object) -> dict[str, Any]:
    """Parses arguments from `a=1,b=true`, from JSON, or from a mapping whose values are text."""
    if isinstance(given, Mapping):
        # A real None leaves a setting out, though lm-eval's parser makes one of `none` too.
        kept = (
            key for key in given if given[key] is not None or not HAS_A_NONE.fullmatch(str(key))
        )
        return {key: _typed(key, given[key]) for key in kept}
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


def _typed(key: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _typed(name, each) for name, each in value.items()}
    is_text = key in ("until", "revision") or not isinstance(value, str)
    return value if is_text else handle_arg_string(value)
