"""A language model that the caller has loaded: what it is, and how to use it without a trace."""

import copy
import logging
import random
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from lm_eval.api.model import LM

from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.models import BACKENDS, Backend, backend_of
from textclf_tasks.harness.patches import HF_BACKEND
from textclf_tasks.lab.runs.identity import Model, Weights, identify
from textclf_tasks.lab.systems.language_models.model import LocalModel, ModelSettings
from textclf_tasks.spec.checkpoints import LOCAL, check_is_a_language_model
from textclf_tasks.spec.digest import digest

# What changes with how a model was loaded or is being trained, and changes no score.
_IGNORED_CONFIG = {"_name_or_path", "transformers_version", "use_cache", "architectures", "dtype"}
_LIBRARIES = ("torch", "transformers", "peft", "accelerate")
_HFLM_SETTINGS = (
    *("max_length", "add_bos_token", "custom_prefix_token_id", "truncation", "softmax_dtype"),
    *("mixed_precision_dtype", "think_end_token", "chat_template_args"),
)
_BACKEND_ARGUMENTS = (
    *("max_length", "add_bos_token", "prefix_token_id", "token_budget", "mixed_precision_dtype"),
    *("enable_thinking", "think_end_token", "chat_template_args"),
)


def is_loaded_model(pretrained: object) -> bool:
    return not isinstance(pretrained, str | Path | int | float | Mapping | list | None)


class LoadedModel:
    """A transformers or PEFT model with its tokenizer, or an lm-eval model."""

    def __init__(self, given: Any, tokenizer: Any) -> None:
        self.lm = given if isinstance(given, LM) else None
        self.module: Any = None
        self._tokenizer = tokenizer
        if self.lm is None:
            self.module = _unwrapped(given)
            self.backend: Backend = BACKENDS[HF_BACKEND]
            if not hasattr(tokenizer, "get_vocab"):
                raise TextclfError("a loaded model needs its loaded tokenizer as well")
        else:
            if tokenizer is not None:
                raise TextclfError("an lm-eval model has its own tokenizer; give no other")
            self.backend = backend_of(given)
            if self.backend.in_process:
                self.module, self._tokenizer = given.model, given.tokenizer
        self.name = type(given).__name__
        if self.module is not None:
            self.name = Path(self.module.config.name_or_path).name or type(self.module).__name__
            check_is_a_language_model(self.name, self.module.config.to_dict())
            if self.module.get_output_embeddings() is None:
                raise TextclfError(
                    f"a {type(self.module).__name__} has no language-model head; load it with "
                    "AutoModelForCausalLM, or rank a classifier's predictions with textclf import"
                )

    def digest(self) -> str:
        """Returns a digest of the weights, and of all else that can change a score."""
        import torch
        import xxhash

        module, tokenizer, total = self.module, self._tokenizer, xxhash.xxh3_64()
        for name, tensor in sorted(module.state_dict().items()):
            if tensor.is_meta or hasattr(tensor, "to_local"):
                raise TextclfError(
                    f"{name} is offloaded or sharded; save the model, and sweep that"
                )
            total.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
            total.update(tensor.reshape(-1).cpu().contiguous().view(torch.uint8).numpy())
        configs = module.config, getattr(module, "generation_config", None)
        settings = [
            [
                {k: v for k, v in c.to_dict().items() if k not in _IGNORED_CONFIG}
                for c in configs
                if c
            ],
            [tokenizer.get_vocab(), tokenizer.encode("A text, to be split: 1234.")],
            [_adapter_state(m) for m in module.modules() if hasattr(m, "adapter_layer_names")],
            [getattr(self.lm, name, None) for name in _HFLM_SETTINGS],
        ]
        total.update(digest(_plain(settings), 32).encode())
        if _has_users_hooks(module):  # Nothing shows what they do, so the model is like no other.
            total.update(uuid.uuid4().bytes)
        return total.hexdigest()

    def as_lm(self, arguments: Mapping[str, Any], batch_size: str) -> Any:
        if self.lm is not None:
            return self.lm
        from textclf_tasks.backends.local.model import PackedHFLM

        tokenizer = copy.deepcopy(self._tokenizer)  # lm-eval may give it a padding token.
        logger = logging.getLogger("lm_eval.models.huggingface")  # It warns of a loaded model.
        level = logger.level
        logger.setLevel(logging.ERROR)
        try:
            return PackedHFLM(self.module, tokenizer=tokenizer, batch_size=batch_size, **arguments)
        finally:
            logger.setLevel(level)

    @contextmanager
    def eval_mode(self) -> Iterator[None]:
        """Turns off dropout, and the mixed precision that accelerate wraps around the model."""
        parts = list(self.module.modules()) if self.module is not None else []
        modes = [part.training for part in parts]
        wrapped = {part: part.forward for part in parts if "_original_forward" in vars(part)}
        try:
            for part in wrapped:
                part.forward = part._original_forward
            for part in parts:
                part.training = False
            yield
        finally:
            for part, mode in zip(parts, modes, strict=True):
                part.training = mode
            for part, forward in wrapped.items():
                part.forward = forward


def _unwrapped(model: Any) -> Any:
    if not hasattr(model, "state_dict"):
        raise TextclfError(
            f"a {type(model).__name__} is no model; give a transformers, PEFT or lm-eval model"
        )
    from accelerate.utils import extract_model_from_parallel

    return extract_model_from_parallel(model, keep_torch_compile=False)


def _has_users_hooks(model: Any) -> bool:
    """Whether code from outside the libraries hooks into the forward pass, or replaces it."""
    from torch.nn.modules import module as shared

    hooks = [*shared._global_forward_hooks.values(), *shared._global_forward_pre_hooks.values()]
    for part in model.modules():
        hooks += (*part._forward_hooks.values(), *part._forward_pre_hooks.values())
        if "forward" in vars(part) and not vars(part).keys() & {"_original_forward", "_hf_hook"}:
            hooks.append(part.forward)
    packages = (str(getattr(getattr(each, "func", each), "__module__", "")) for each in hooks)
    return any(each.partition(".")[0] not in _LIBRARIES for each in packages)


def _adapter_state(layer: Any) -> list[Any]:
    return [layer.active_adapters, layer.disable_adapters, getattr(layer, "scaling", None)]


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value if isinstance(value, str | int | float | None) else str(value)


@contextmanager
def preserve_random_state() -> Iterator[None]:
    """Puts the global random generators back, so that training goes on as it would have."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            cudnn = torch.backends.cudnn
            stack.callback(setattr, cudnn, "deterministic", cudnn.deterministic)
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            if torch.cuda.is_available():
                stack.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
            if torch.backends.mps.is_available():
                stack.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
        yield


class InMemoryModel(LocalModel):
    def __init__(self, settings: ModelSettings, loaded: LoadedModel, name: str) -> None:
        self._given, self._name = loaded, name
        super().__init__(settings)

    def _identify(self) -> Model:
        settings, loaded = self._settings, self._given
        allowed: tuple[str, ...] = _BACKEND_ARGUMENTS
        if loaded.lm is not None:
            allowed = ("revision",) if loaded.module is None else ()
        for key in settings.arguments.keys() - allowed:
            raise TextclfError(
                f"{key} cannot apply to this model, which is already loaded; model_args may hold: "
                + (", ".join(allowed) or "nothing")
            )
        if loaded.module is None:  # Nothing shows which model it is, so it is like no other.
            revision, dtype = str(settings.arguments.get("revision", uuid.uuid4().hex)), ""
        else:
            revision, dtype = LOCAL + loaded.digest(), str(loaded.module.dtype)
        arguments = {**settings.raw_arguments, "pretrained": self._name}
        weights = {"pretrained": Weights(self._name, revision)}
        return identify(settings.backend.name, arguments, weights, dtype)

    def _open(self) -> Any:
        return self._given.as_lm(self._settings.arguments, self._settings.batch_size)

    def _load_tokenizer(self) -> None:
        """Returns None, since the whole model is already loaded."""

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with super()._guarded(), self._given.eval_mode():
            yield
