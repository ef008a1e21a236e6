"""Identifies the weights behind a name or a path, and whether they are a language model's."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.credentials import scrubbed

LOCAL = "files-"
# Each argument that names a checkpoint, and a file that it has on the Hub if it can be there.
CHECKPOINT_FILES = {
    "pretrained": "config.json",
    "delta": "config.json",
    "peft": "adapter_config.json",
    "tokenizer": "tokenizer_config.json",
    **dict.fromkeys(("tokenizer_path", "lora_local_path", "steer_path"), ""),
}
_DTYPES = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}  # by safetensors' names
# Documents, logs and a trainer's state. A file of any other kind may be read, and so counts.
_NEVER_LOADED = re.compile(
    r"(readme|licen[cs]e|notice|copying|use_policy|events\.out|rng_state|scheduler|scaler"
    r"|training_args).*|.*\.(md|rst|pdf|html|png|jpe?g|gif|svg|log|out|err|csv|tsv|jsonl|parquet"
    r"|ipynb|sh)|(?!.*(config|token|vocab|merges|index|template|params|modules)).*\.(json|txt)",
    re.IGNORECASE,
)
_OTHER_HEADS = {
    "ForSequenceClassification": "a classifier",
    "ForTokenClassification": "a classifier",
    "ForMultipleChoice": "a classifier",
    "ForQuestionAnswering": "a question-answering model",
    "ForMaskedLM": "an encoder",
    "EncoderModel": "an encoder",
}
_ENCODERS = {
    *("bert", "roberta", "distilbert", "xlm-roberta", "camembert", "albert", "electra", "mpnet"),
    *("deberta", "deberta-v2", "modernbert", "big_bird", "longformer", "nomic_bert", "ernie"),
}


class Checkpoint:
    """The files that one of a model's arguments names now, found without loading them."""

    def __init__(self, arguments: Mapping[str, Any], key: str, loaded: bool = False) -> None:
        """With `loaded`, takes the commit from the cache, since the Hub may be ahead of it."""
        self._arguments, self._key, self._given = arguments, key, str(arguments[key])
        self._path = Path(self._given).expanduser()
        self._on_hub: Path | None = None
        self.revision = self._revision(loaded)  # empty if it cannot be known
        self.name = self._path.resolve().name if self.revision.startswith(LOCAL) else self._given

    @classmethod
    def at(cls, place: str) -> "Checkpoint":
        """Returns the checkpoint at a path or a Hub name, asking the Hub only if not cached."""
        known = cls({"pretrained": place}, "pretrained", loaded=True)
        return known if known.revision else cls({"pretrained": place}, "pretrained")

    def check(self) -> None:
        """Raises if the files changed. Weights are memory-mapped, so call it after scoring."""
        if self.revision and self._revision(loaded=True) != self.revision:
            raise TextclfError(
                f"{self._given} changed after the sweep began, so nothing more is saved for it; "
                "run the command again to score it as it is now"
            )

    def config(self) -> dict[str, Any]:
        """Returns its config.json, or {} if it has none."""
        paths = [path for path in (*self._files(), self._on_hub) if path]
        with suppress(StopIteration, OSError, ValueError, TypeError):
            return dict(json.loads(next(p for p in paths if p.name == "config.json").read_bytes()))
        return {}

    def dtype(self) -> str:
        """Returns the dtype that transformers would load it in, or "" if its files do not tell."""
        from safetensors import SafetensorError, safe_open

        config = self.config()
        if declared := config.get("dtype") or config.get("torch_dtype"):
            return str(declared)
        kinds = set()
        with suppress(OSError, SafetensorError):
            for path in self._on_hub.parent.iterdir() if self._on_hub else self._files():
                if path.suffix == ".safetensors":
                    with safe_open(path, "numpy") as file:
                        names = file.keys()
                        kinds |= {_DTYPES.get(file.get_slice(n).get_dtype()) for n in names}
        found = list(filter(None, kinds))
        return found[0] if len(found) == 1 else ""

    def last_changed(self) -> float:
        """Returns when its files were last written or moved, or 0 if it is on the Hub."""
        stats = [each.stat() for each in self._loadable()]
        stats += [self._path.lstat()] if stats else []
        return max((max(each.st_mtime, each.st_ctime) for each in stats), default=0)

    def _revision(self, loaded: bool) -> str:
        files = self._loadable()
        return _files_digest(files) if files else self._hub_commit(loaded)

    def _files(self) -> list[Path]:
        path = self._path
        if self._key == "pretrained":
            path /= str(self._arguments.get("subfolder", ""))
        try:
            if not path.is_dir():
                return [path] if path.is_file() else []
        except OSError:  # a name too long for a path
            return []
        files = (each for each in path.iterdir() if not each.name.startswith((".", "optimizer")))
        return sorted(each for each in files if each.is_file())

    def _loadable(self) -> list[Path]:
        files = self._files()
        return [each for each in files if not _NEVER_LOADED.fullmatch(each.name)] or files

    def _hub_commit(self, loaded: bool) -> str:
        from huggingface_hub import hf_hub_download

        arguments, key = self._arguments, self._key
        if not CHECKPOINT_FILES[key]:
            return ""
        try:
            path = hf_hub_download(
                self._given,
                str(arguments.get("gguf_file") or CHECKPOINT_FILES[key]),
                subfolder=arguments.get("subfolder") if key == "pretrained" else None,
                revision=str(arguments.get("revision", "main")),
                token=arguments.get("token"),
                cache_dir=arguments.get("cache_dir"),
                local_files_only=loaded,
            )
        except Exception as error:
            if loaded or not needs_revision(arguments, key):
                return ""
            raise TextclfError(
                f"{key}={scrubbed(self._given)} is neither a folder nor a model that the Hugging "
                f"Face Hub or its cache can supply ({type(error).__name__}); check the name"
            ) from error
        self._on_hub = Path(path)
        parts = self._on_hub.parts
        return parts[parts.index("snapshots") + 1]


def checkpoints_in(arguments: Mapping[str, Any], loaded: bool = False) -> dict[str, Checkpoint]:
    """Returns the checkpoints that a model's arguments name, by argument."""
    named = (key for key in CHECKPOINT_FILES if isinstance(arguments.get(key), str | Path | int))
    return {key: Checkpoint(arguments, key, loaded) for key in named if arguments[key] != ""}


def needs_revision(arguments: Mapping[str, Any], key: str) -> bool:
    """Whether the argument names weights that are loaded here, and not behind an API."""
    is_weights = key in CHECKPOINT_FILES and not key.startswith("tokenizer")
    return is_weights and bool(arguments[key]) and "base_url" not in arguments


def _files_digest(files: list[Path]) -> str:
    stats = ((path, path.stat()) for path in files)
    return _read_digest(
        tuple((path, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in stats)
    )


@lru_cache(maxsize=256)
def _read_digest(stamped: tuple[tuple[Any, ...], ...]) -> str:
    import xxhash  # many times faster than SHA-256 over gigabytes of weights

    total = xxhash.xxh3_64()
    for path, *_ in stamped:
        total.update(path.name.encode())
        with path.open("rb") as stream:
            while chunk := stream.read(1 << 22):
                total.update(chunk)
    return f"{LOCAL}{total.hexdigest()}"


def check_is_a_language_model(name: object, config: Mapping[str, Any]) -> None:
    """Refuses other models, which transformers would score with a head that was never trained."""
    classes = [str(each) for each in config.get("architectures") or ()]
    kinds = [kind for end, kind in _OTHER_HEADS.items() for each in classes if each.endswith(end)]
    if config.get("model_type") in _ENCODERS and not config.get("is_decoder"):
        kinds.append("an encoder")
    if kinds:
        raise TextclfError(
            f"{name} is {kinds[0]} ({', '.join(classes) or config['model_type']}), not a language "
            "model, so its scores for label words would mean nothing. Run an encoder with "
            "`textclf baseline NAME --encoder MODEL`, where NAME is nli, embedding, masked_lm, "
            "setfit or finetune; or run it by its own pipeline and `textclf import` its predictions"
        )
