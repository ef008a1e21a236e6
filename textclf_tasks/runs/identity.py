"""Which model made a run: enough to tell it from any other, and no secret."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from textclf_tasks.errors import TextclfError

# Arguments that change how fast a score comes, not what it is.
_NEUTRAL = {
    *("batch_size", "max_batch_size", "device", "device_map", "parallelize", "token_budget"),
    *("cache_dir", "local_files_only", "trust_remote_code", "logits_cache", "offload_folder"),
    *("num_concurrent", "max_retries", "timeout", "verify_certificate", "gpu_memory_utilization"),
    *("tensor_parallel_size", "data_parallel_size", "max_memory_per_gpu", "max_cpu_memory"),
}
_SECRET = re.compile(r"(hf_|auth_|use_auth_|access_)?token|headers?|.*(key|secret|password)", re.I)
_URL_SECRETS = re.compile(r"(?<=//)[^/]*@|\?.*")
_NAME_KEYS = ("pretrained", "model", "path", "engine")
CHECKPOINT_FILES = {
    "pretrained": "config.json",
    "delta": "config.json",
    "peft": "adapter_config.json",
    "tokenizer": "tokenizer_config.json",
}


@dataclass(frozen=True)
class Model:
    name: str
    backend: str
    revision: str = ""  # a commit, or a digest of a local folder; empty where it cannot be known
    dtype: str = ""
    arguments: dict[str, str] = field(default_factory=dict)  # the others that can change a score
    display_name: str = ""

    @property
    def key(self) -> tuple[object, ...]:
        return (self.name, self.revision, self.dtype, *sorted(self.arguments.items()))


def identify(
    backend: str, arguments: Mapping[str, Any], revisions: Mapping[str, str], dtype: str
) -> Model:
    """`revisions` holds what is known of each checkpoint argument."""
    kept = {}
    for key, value in arguments.items():
        if key not in _NEUTRAL and key != "dtype" and not _SECRET.fullmatch(key):
            kept[key] = _URL_SECRETS.sub("", str(value)) if "://" in str(value) else str(value)
            if key in CHECKPOINT_FILES and revisions.get(key):
                is_local = revisions[key].startswith("files-")
                kept[key] = Path(value).resolve().name if is_local else kept[key]
                kept[key] += "" if key == "pretrained" else f"@{revisions[key]}"
    name = next((kept.pop(key) for key in _NAME_KEYS if key in kept), backend)
    asked = kept.pop("revision", "main")
    revision = revisions.get("pretrained") or ("" if asked == "main" else asked)
    return Model(name, backend, revision, dtype.removeprefix("torch."), kept)


def find_revisions(arguments: Mapping[str, Any]) -> dict[str, str]:
    """The present state of each checkpoint that the arguments name, without loading it."""
    revisions = {}
    for key in CHECKPOINT_FILES.keys() & arguments.keys():
        files = local_files(arguments, key)
        revisions[key] = files_digest(files) if files else _hub_commit(arguments, key)
    return revisions


def local_files(arguments: Mapping[str, Any], key: str) -> list[Path]:
    path = Path(str(arguments[key])).expanduser()
    if key == "pretrained":
        path /= str(arguments.get("subfolder", ""))
    if not path.is_dir():
        return [path] if path.is_file() else []
    files = (each for each in path.iterdir() if not each.name.startswith((".", "optimizer")))
    return sorted(each for each in files if each.is_file())


def files_digest(files: list[Path]) -> str:
    import xxhash  # many times faster than SHA-256 over gigabytes of weights

    total = xxhash.xxh3_64()
    for path in files:
        total.update(path.name.encode())
        with path.open("rb") as stream:
            while chunk := stream.read(1 << 22):
                total.update(chunk)
    return f"files-{total.hexdigest()}"


def _hub_commit(arguments: Mapping[str, Any], key: str) -> str:
    from huggingface_hub import hf_hub_download

    try:
        path = hf_hub_download(
            str(arguments[key]),
            str(arguments.get("gguf_file") or CHECKPOINT_FILES[key]),
            subfolder=arguments.get("subfolder") if key == "pretrained" else None,
            revision=str(arguments.get("revision", "main")),
            token=arguments.get("token"),
            cache_dir=arguments.get("cache_dir"),
        )
    except Exception as error:
        if key == "tokenizer" or "base_url" in arguments:  # An API's names need not be on the Hub.
            return ""
        raise TextclfError(
            f"{key}={arguments[key]} is neither a folder nor a model that the Hugging Face Hub "
            f"or its cache can supply ({type(error).__name__}); check the name"
        ) from error
    parts = Path(path).parts
    return parts[parts.index("snapshots") + 1]
