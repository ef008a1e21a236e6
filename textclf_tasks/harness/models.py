"""Loads any lm-eval backend, as the `lm_eval` command does."""

from collections.abc import Mapping
from typing import Any

import lm_eval.models  # noqa: F401  Registers the backends.
from lm_eval.api.registry import get_model, model_registry

from textclf_tasks.errors import TextclfError, require_extra, unknown
from textclf_tasks.harness.discovery import BACKEND, add_backend

CHAT_ONLY = (
    "this backend is a chat API, which gives no log-probabilities; have it write its answers with "
    """--metadata '{"mode": "generate"}' --apply_chat_template (in a sweep: --mode generate)"""
)


def check_backend(name: str, modes: set[str]) -> None:
    """Refuses, before anything loads, a backend that cannot serve these modes."""
    add_backend()
    if name not in model_registry:
        raise unknown("backend", name, model_registry, "(a checkpoint goes in model_args)")
    if "chat" in name and "logprob" in modes:
        raise TextclfError(f"{name}: {CHAT_ONLY}")
    if name in ("hf", "hf-auto", "huggingface", BACKEND):
        require_extra("hf", f"--model {name}", "torch", "transformers", "accelerate")
    if "completions" in name:
        require_extra("api", f"--model {name}", "aiohttp", "tenacity")


def load_model(name: str, arguments: Mapping[str, Any], batch_size: str, device: str) -> Any:
    add_backend()
    settings = {"batch_size": batch_size, "device": device or "cuda:0"}  # hf falls back to the CPU
    return get_model(name).create_from_arg_obj(
        dict(arguments), {key: value for key, value in settings.items() if key not in arguments}
    )


def loaded_dtype(lm: Any) -> str:
    return str(getattr(getattr(lm, "model", None), "dtype", "")).removeprefix("torch.")
