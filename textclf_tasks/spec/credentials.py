"""What of a model's arguments may be stored or printed.

A credential is dropped, so that a new key is not a new model. What is known to be safe stays
as it is. Anything else becomes a digest, which still tells two models apart.
"""

import ast
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from textclf_tasks.spec.digest import digest

HIDDEN = "***"
_KEY_PREFIXES = "api|access|auth|bearer|hf|refresh|sas|secret|security|session|subscription"
_CREDENTIAL = re.compile(
    rf"key|token|sig|(.*_)?(({_KEY_PREFIXES})_?(key|token)(_id)?|auth|authorization|bearer|cookies?"
    r"|credentials?|pass(word|wd|phrase)|pwd|secret|signature|functions_key|private_key)"
)
_HEADERS = re.compile(r"(.*_)?headers?")
_SAFE = {
    *("pretrained", "model", "path", "engine", "peft", "delta", "tokenizer", "tokenizer_path"),
    *("lora_local_path", "steer_path", "revision", "tokenizer_revision", "subfolder", "gguf_file"),
    *("release", "version", "api_version", "deployment", "backend", "tokenizer_backend"),
    *("softmax_dtype", "mixed_precision_dtype", "kv_cache_dtype", "attn_implementation"),
    *("quantization", "autogptq", "bnb_4bit_compute_dtype", "bnb_4bit_quant_type", "load_format"),
    *("tokenizer_mode", "truncation_side", "think_end_token", "eos_string", "tp_plan"),
    *("decision_api", "chat_template_args", "reasoning_effort", "max_length", "max_model_len"),
}
_SAFE_VALUE = re.compile(r"True|False|None|-?\d{1,6}(\.\d{1,6})?")
_SAFE_SEGMENT = re.compile(
    r"|v\d{1,2}(beta\d?)?|api|openai|chat|completions?|generate|messages|models|deployments"
)
_URL = re.compile(r"[a-z][a-z0-9+.-]{0,20}://", re.IGNORECASE)
_USER = re.compile(r"(?<=://)[^\s/]{1,2000}@")
_SCHEME_AND_KEY = re.compile(r"\b(Bearer|Basic) [\w.~+/=-]{8,}")
_PAIR = re.compile(r"""(?<![\w-])([\w-]{1,60})(=|['"]: ['"])([^\s,&'"?]+)""")
_QUERY_PAIR = re.compile(r"""([?&])([\w.-]{1,60})=([^\s,&'")]+)""")


def _normalised(name: object) -> str:
    return re.sub(r"[-. ]", "_", str(name).casefold())


def is_credential(name: object, value: object = "") -> bool:
    """Whether an argument is a credential. Headers are, unless they can be told apart by name."""
    if _HEADERS.fullmatch(_normalised(name)):
        return not isinstance(_parsed(value), Mapping)
    return bool(_CREDENTIAL.fullmatch(_normalised(name)))


def without_credentials(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the values sorted by name, with no credentials at any depth."""
    kept = {}
    for name in sorted(values, key=str):
        value = _parsed(values[name])
        if is_credential(name, value):
            continue
        if isinstance(value, Mapping) and not (value := without_credentials(value)):
            continue
        kept[name] = value
    return kept


def storable(arguments: Mapping[str, Any]) -> dict[str, str]:
    """Returns the arguments with no credentials, and with a digest for any value not known safe."""
    kept = without_credentials(arguments)
    return {name: _storable(name, str(kept[name])) for name in arguments if name in kept}


def is_plain(name: str) -> bool:
    """Whether an argument is known to be a mere setting, or a server's address."""
    return _normalised(name) in _SAFE | {"base_url", "add_bos_token", "seed", "max_gen_toks"}


def as_digest(value: object) -> str:
    return f"#{digest(str(value), 10)}"


def scrubbed(text: str, arguments: Mapping[str, Any] | None = None) -> str:
    """Returns the text without these arguments' credentials, or anything that looks like one."""
    secrets = [*_secrets(arguments or {}), *_keys_in_the_environment()]
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= 4:
            text = text.replace(secret, HIDDEN)
    text = _SCHEME_AND_KEY.sub(rf"\1 {HIDDEN}", _USER.sub(f"{HIDDEN}@", text))
    text = _QUERY_PAIR.sub(
        lambda m: m[0] if _is_safe(m[2], m[3]) else f"{m[1]}{m[2]}={HIDDEN}", text
    )
    return _PAIR.sub(lambda m: f"{m[1]}{m[2]}{HIDDEN}" if is_credential(m[1]) else m[0], text)


def long_keys(arguments: Mapping[str, Any]) -> list[str]:
    """Returns the credentials that are too long to be words of an answer."""
    named = os.environ.get(str(arguments.get("key_env")), "").strip()
    keys = [*_secrets(arguments), *_keys_in_the_environment(), named]
    return [key for key in keys if len(key) >= 16]


def _keys_in_the_environment() -> Iterator[str]:
    for name in os.environ:
        if name.endswith(("_KEY", "_TOKEN")) and len(key := os.environ[name].strip()) >= 8:
            yield key


def _parsed(value: Any) -> Any:
    """Returns the dict that a text spells, or else the value as it is."""
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(value)
    return value


def _is_safe(name: str, value: str) -> bool:
    is_setting = _normalised(name) in _SAFE or bool(_SAFE_VALUE.fullmatch(value))
    return is_setting and not is_credential(name)


def _storable(name: str, value: str) -> str:
    if _URL.match(value):
        with suppress(ValueError):
            return _storable_url(value)
    elif _is_safe(name, value):
        return value
    return as_digest(value)


def _storable_url(url: str) -> str:
    parts = urlsplit(url)
    segments = parts.path.split("/")
    path = "/".join(each if _SAFE_SEGMENT.fullmatch(each) else as_digest(each) for each in segments)
    query = "&".join(
        # A name with no value may itself be a key.
        f"{name}={_storable(name, value)}" if value else as_digest(name)
        for name, value in sorted(parse_qsl(parts.query, keep_blank_values=True))
        if not is_credential(name)
    )
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}?{query}".removesuffix("?")


def _secrets(values: Mapping[str, Any], are_secret: bool = False) -> Iterator[str]:
    for name, given in values.items():
        value, is_secret = _parsed(given), are_secret or is_credential(name, given)
        if isinstance(value, Mapping):
            yield from _secrets(value, is_secret)
        elif is_secret:
            yield from (str(value), str(value).rpartition(" ")[2])  # also without "Bearer"
        elif _URL.match(str(value)):
            with suppress(ValueError):
                parts = urlsplit(str(value))
                query = dict(parse_qsl(parts.query))
                yield from _secrets({"password": parts.password or ""} | query)
                yield from (each for each in parts.path.split("/") if len(each) > 15)
