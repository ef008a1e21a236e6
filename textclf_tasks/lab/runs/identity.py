"""Which model made a run, with no secret."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from textclf_tasks.harness.models import BACKENDS, HF_NAMES, KEYED_SPEED_ARGUMENTS, SPEED_ARGUMENTS
from textclf_tasks.harness.patches import API_BACKEND, PLAIN_BACKEND
from textclf_tasks.spec.credentials import storable
from textclf_tasks.spec.seams import IMPORTED

_NAME_KEYS = ("pretrained", "model", "path", "engine")
BASELINE = "baseline"  # the backend of a system that is trained here
INSPECT = "inspect"
ELSEWHERE = (IMPORTED, INSPECT)  # backends that our commands cannot run


@dataclass(frozen=True)
class Model:
    name: str
    backend: str
    revision: str = ""  # a commit, or a digest of a local folder; empty where it cannot be known
    dtype: str = ""
    arguments: dict[str, str] = field(default_factory=dict)  # the others that can change a score
    display_name: str = ""
    doubt: str = ""  # what keeps it apart from a model that may, or may not, be the same

    @property
    def key(self) -> tuple[object, ...]:
        known = (self.name, self.backend, self.revision, self.dtype, self.doubt)
        return (*known, *sorted(self.arguments.items()))

    @property
    def weights(self) -> tuple[object, ...]:
        """What is equal for the same weights under any backend."""
        return self.name, self.revision, self.doubt, *sorted(self.arguments.items())


class Weights(NamedTuple):
    name: str
    revision: str


def identify(
    backend: str, arguments: Mapping[str, Any], weights: Mapping[str, Weights], dtype: str
) -> Model:
    """Returns a model's identity. `weights` holds what is known of each checkpoint argument."""
    ignored = {"dtype", *SPEED_ARGUMENTS, *KEYED_SPEED_ARGUMENTS}
    kept = storable({key: value for key, value in arguments.items() if key not in ignored})
    if backend in (API_BACKEND, INSPECT) and "base_url" in kept:
        kept["base_url"] = kept["base_url"].rstrip("/")
    known = {key: each for key, each in weights.items() if each.revision and key in kept}
    for key, each in known.items():
        kept[key] = each.name if key == "pretrained" else f"{each.name}@{each.revision}"
    name = next((kept.pop(key) for key in _NAME_KEYS if key in kept), backend)
    revision = kept.pop("revision", "main")
    if "pretrained" in known:
        revision = known["pretrained"].revision
    revision = "" if revision == "main" else revision
    return Model(name, backend_name(backend), revision, dtype.removeprefix("torch."), kept)


def key_of_answers(model: Model, arguments: Mapping[str, Any]) -> tuple[object, ...]:
    """Returns what stands for a hosted model in the key of a stored answer. It is frozen."""
    keyed = storable({key: arguments[key] for key in arguments.keys() & KEYED_SPEED_ARGUMENTS})
    return replace(model, arguments=model.arguments | keyed).key


def backend_name(alias: str) -> str:
    """Returns the name of the code that made a stored run. Our scorer's is never stored as `hf`."""
    if alias in HF_NAMES:
        return PLAIN_BACKEND
    return BACKENDS[alias].name if alias in BACKENDS else alias


def folder_name(model: Model) -> str:
    return safe_name(model.name)


def safe_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", name).strip("._")[-80:] or "unnamed"
