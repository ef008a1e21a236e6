"""A language model that the caller has loaded, as a `System`."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from textclf_tasks.errors import TextclfError
from textclf_tasks.harness.held import Held
from textclf_tasks.harness.hosted.under_lm_eval import guard
from textclf_tasks.runs.identity import Model, Weights, identify
from textclf_tasks.spec.checkpoints import LOCAL
from textclf_tasks.systems.prompted import ModelSettings, Prompted

_FOR_THE_BACKEND = (
    *("max_length", "add_bos_token", "prefix_token_id", "token_budget", "mixed_precision_dtype"),
    *("enable_thinking", "think_end_token", "chat_template_args"),
)


class InMemory(Prompted):
    is_in_memory = True

    def __init__(self, settings: ModelSettings, held: Held) -> None:
        self._held = held
        super().__init__(settings)

    def _identify(self) -> Model:
        settings, held = self._settings, self._held
        allowed = ("revision",) if held.module is None else () if held.is_lm else _FOR_THE_BACKEND
        for key in settings.arguments.keys() - allowed:
            raise TextclfError(
                f"{key} cannot apply to this model, which is already loaded; model_args may hold: "
                + (", ".join(allowed) or "nothing")
            )
        if held.module is None:  # Nothing shows which model it is, so it is like no other.
            revision, dtype = str(settings.arguments.get("revision", uuid.uuid4().hex)), ""
        else:
            revision, dtype = LOCAL + held.digest(), str(held.module.dtype)
        name = settings.stage.label if settings.stage else held.name
        arguments, weights = {**settings.spelt, "pretrained": name}, Weights(name, revision)
        return identify(settings.backend.name, arguments, {"pretrained": weights}, dtype)

    def _open(self) -> Any:
        lm = self._held.as_lm(self._settings.arguments, self._settings.batch_size)
        if self._settings.backend.remote:
            guard(lm)
        return lm

    def _without_weights(self) -> None:
        """It has them."""

    @contextmanager
    def _discreetly(self) -> Iterator[None]:
        with super()._discreetly(), self._held.evaluating():
            yield
