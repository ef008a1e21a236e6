"""What only the user may allow: a study file can neither collect a key nor run code."""

from collections.abc import Mapping
from typing import Any

from textclf_tasks.backends.hosted.keys import (
    KEYS_VARIABLE,
    Key,
    default_variable,
    how_to_allow,
    origin,
)
from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.sweeps.model_configs import MODEL_KEYS
from textclf_tasks.spec.fields import Fields

_PERMISSIONS = {"key_env", "trust_remote_code"}


def over_the_files(in_file: object, given: object) -> object:
    """Returns the user's `model_args`. If they only allow something, the file's stay too."""
    if not in_file or _arguments(given).keys() - _PERMISSIONS:
        return given
    if isinstance(in_file, str) and isinstance(given, str) and "{" not in in_file + given:
        return f"{in_file},{given}"  # which keeps its numbers as they were typed
    return _arguments(in_file) | _arguments(given)


def check_permissions(in_file: Mapping[str, Any], given: Mapping[str, Any], path: str) -> None:
    """Refuses what a study file allows, unless the user's own settings allow it too."""
    blocks = in_file.get("models") if "models" not in given else None
    shared = {key: in_file[key] for key in in_file.keys() - given.keys()}
    if not (blocks or in_file.keys() & {"model", "model_args", "gen_kwargs"}):
        return
    users, servers = _arguments(given.get("model_args", "")), set()
    for block in blocks if isinstance(blocks, list) else [{}]:
        if not isinstance(block, Mapping) or "baseline" in block:
            continue  # It has an error of its own.
        model = Fields(block, (*MODEL_KEYS, "shots"), f"a model of {path}").values
        asked = _arguments(shared.get("model_args", "")) | _arguments(model.get("model_args", ""))
        url = str((users | asked).get("base_url", ""))
        servers |= {origin(url)} if url else set()
        named = Key.of(url, asked).variable
        if asked.get("key_env") and named not in (users.get("key_env"), default_variable(url)):
            raise TextclfError(
                f"{path} would send {named} to a server, but only you can name a key. If you "
                f"trust that server, {how_to_allow(url, named)}"
            )
        if asked.get("trust_remote_code") and not users.get("trust_remote_code"):
            raise TextclfError(
                f"{path} sets trust_remote_code, but a study file may not run code. If you trust "
                "its models, give --model_args trust_remote_code=True"
            )
        backend = str(model.get("model") or {**in_file, **given}.get("model")).casefold()
        settings = shared.get("gen_kwargs"), model.get("gen_kwargs")
        if backend.startswith("litellm") and "://" in str(settings):
            raise TextclfError(
                f"{path} names a server in gen_kwargs, to which LiteLLM would send your key. If "
                "you trust that server, give --gen_kwargs yourself"
            )
    if users.get("key_env") and len(servers) > 1:
        raise TextclfError(
            f"key_env would send one key to all {len(servers)} servers of {path}. Give each its "
            f"own, as in: export {KEYS_VARIABLE}=openrouter.ai=OPENROUTER_API_KEY"
        )


def _arguments(given: object) -> dict[str, Any]:
    from textclf_tasks.lab.systems.language_models.loading import parse_arguments

    return parse_arguments("model_args", given)
