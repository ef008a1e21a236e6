"""The `--model_args` of `textclf_api`. A sweep checks them before it runs anything."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from textclf_tasks.backends.hosted.decision_apis import DECISION_APIS, OPENAI, SYSTEM_ONE
from textclf_tasks.backends.hosted.keys import Key, is_own_server
from textclf_tasks.errors import TextclfError, choose, unknown
from textclf_tasks.spec.credentials import is_credential
from textclf_tasks.spec.fields import as_amount, as_integer

MAX_CONCURRENT = 1000  # connections that the `openai` client opens
_EXAMPLE = "such as https://api.openai.com/v1 or http://localhost:8080/v1"
_FOR_ANY_BACKEND = ("batch_size", "max_batch_size", "device")  # lm-eval passes these to each


@dataclass(frozen=True, repr=False)  # The URL may hold a key.
class ServerSettings:
    model: str = ""
    base_url: str = ""
    num_concurrent: int = 4
    max_retries: int = 4
    timeout: float = 600
    key_env: str = ""
    revision: str = ""  # Not sent. It tells apart two models that a server gives one name.
    decision_api: str = ""

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "ServerSettings":
        """Returns the checked settings in `--model_args`."""
        given = {key: value for key, value in arguments.items() if key not in _FOR_ANY_BACKEND}
        names = [each.name for each in fields(cls)]
        for name in sorted(given.keys() - names):
            if is_credential(name):
                raise TextclfError(
                    f"{name} in model_args would be saved with the results; put the key in an "
                    "environment variable: OPENAI_API_KEY for OpenAI, or else key_env=NAME"
                )
            raise unknown("argument", name, names, "of textclf_api (settings go in --gen_kwargs)")
        typed = cls(**given)
        if typed.model in ("", None) or not typed.base_url:
            raise TextclfError(f"textclf_api needs model=NAME and base_url=URL, {_EXAMPLE}")
        concurrency = as_integer("num_concurrent", typed.num_concurrent, 1)
        if concurrency > MAX_CONCURRENT:
            raise TextclfError(
                f"num_concurrent must be at most {MAX_CONCURRENT:,}, not {concurrency:,}"
            )
        retries = as_integer("max_retries", typed.max_retries)
        timeout = as_amount("timeout", typed.timeout)
        url = _checked(str(typed.base_url))
        api = typed.decision_api or (OPENAI if is_own_server(url) else SYSTEM_ONE)
        key_env, api = Key.of(url, given).variable, choose("decision_api", api, DECISION_APIS)
        return cls(str(typed.model), url, concurrency, retries, timeout, key_env, decision_api=api)

    @property
    def root(self) -> str:
        return self.base_url.partition("?")[0]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.base_url).query))

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).netloc.rpartition("@")[2]


def _checked(url: str) -> str:
    if not re.match(r"https?://[^/?\s]+", url):
        raise TextclfError(f"base_url must begin with http:// or https://, {_EXAMPLE}")
    if url.partition("?")[0].rstrip("/").endswith("/completions"):
        raise TextclfError(f"base_url must end before /chat/completions, {_EXAMPLE}")
    return url
