"""Waits for lm-eval to be imported, then tells it of our tasks and backend.

`hook.pth` runs this at every Python start, so it imports only what Python has loaded already.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

OFF_SWITCH = "TEXTCLF_NO_HOOK"
_PATCHES = {
    "lm_eval.tasks._index": "add_tasks",
    "lm_eval.models": "add_backends",
    "lm_eval.models.huggingface": "take_notes_on_loading",
}


class _Finder:
    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name not in _PATCHES:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None and spec.loader is not None:
                spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "ModuleType") -> None:
        self._loader.exec_module(module)
        _patch(module)


def _patch(module: "ModuleType") -> None:
    try:
        from textclf_tasks.harness import patches

        getattr(patches, _PATCHES[module.__name__])(module)
    except Exception as error:  # noqa: BLE001  A fault of ours must not stop lm-eval.
        import logging

        logging.getLogger("lm_eval").warning("textclf-tasks could not plug in: %r", error)


def install() -> None:
    wanted = os.environ.get(OFF_SWITCH, "") in ("", "0")
    if wanted and not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
        for name in _PATCHES.keys() & sys.modules.keys():  # Another .pth file may import lm-eval.
            _patch(sys.modules[name])
