"""Loads any lm-eval backend, as the `lm_eval` command does."""

from collections.abc import Mapping
from typing import Any

import lm_eval.models  # noqa: F401  Registers the backends.
from lm_eval.api.registry import get_model, model_registry

from textclf_tasks.errors import TextclfError, require_extra, unknown
from textclf_tasks.harness.backends import BACKENDS, Backend, backend_of
from textclf_tasks.harness.discovery import add_backend
from textclf_tasks.harness.loaded import is_hflm


def find_backend(name: str) -> Backend:
    """What a backend can do. One that is unknown or not installed is refused."""
    add_backend()
    if name not in model_registry:
        raise unknown(
            "backend",
            name,
            model_registry,
            "(a checkpoint goes in model_args, and a baseline in baselines)",
        )
    if name not in BACKENDS:
        try:
            return backend_of(get_model(name), name)
        except ImportError as error:
            raise TextclfError(f"--model {name} cannot be imported: {error}") from error
    backend = BACKENDS[name]
    if backend.extra:
        require_extra(backend.extra[0], f"--model {name}", *backend.extra[1:])
    return backend


def load_model(name: str, arguments: Mapping[str, Any], batch_size: str, device: str) -> Any:
    add_backend()
    settings = {"batch_size": batch_size, "device": device or "cuda:0"}  # hf falls back to the CPU
    return get_model(name).create_from_arg_obj(
        dict(arguments), {key: value for key, value in settings.items() if key not in arguments}
    )


def loaded_dtype(lm: Any) -> str:
    return str(getattr(getattr(lm, "model", None), "dtype", "")).removeprefix("torch.")


def parameters_of(lm: Any) -> int | None:
    """Tied weights count once. It is known only of a transformers model in this process."""
    return int(lm.model.num_parameters()) if is_hflm(lm) else None
