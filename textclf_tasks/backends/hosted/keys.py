"""Which key goes to which server. Only the user decides that, and never a file."""

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from textclf_tasks.backends.hosted.responses import Failure
from textclf_tasks.errors import TextclfError

KEYS_VARIABLE = "TEXTCLF_KEYS"
OPENAI, ANTHROPIC = "OPENAI", "ANTHROPIC"  # as their variables begin
_OWN_SERVERS = {
    OPENAI: r"https://([a-z]+\.)?api\.openai\.com",
    ANTHROPIC: r"https://api\.anthropic\.com",
}
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]{0,60}")


def origin(url: str) -> str:
    """Returns a URL up to its path. A user name stays, since parsers differ on where it ends."""
    found = re.match(r"(https?://)?([^/?#]*)", url.strip().lower())
    assert found
    return (found[1] or "https://") + found[2]


def is_own_server(url: str, provider: str = OPENAI) -> bool:
    return bool(re.fullmatch(_OWN_SERVERS[provider], origin(url)))


def is_trusted(url: str, provider: str = OPENAI) -> bool:
    """Whether the provider's own client would send its key to this server."""
    chosen = os.environ.get(f"{provider}_BASE_URL", "")
    return is_own_server(url, provider) or bool(chosen and origin(chosen) == origin(url))


def default_variable(url: str, provider: str = OPENAI) -> str:
    """Returns the name of the variable whose key the environment gives a server, or ""."""
    for entry in os.environ.get(KEYS_VARIABLE, "").replace(",", " ").split():
        server, _, name = entry.rpartition("=")
        if not (server and _VARIABLE.fullmatch(name)):  # It may hold a key, so it is not shown.
            raise TextclfError(
                f"{KEYS_VARIABLE} must give each server the name of a variable, and not a key, as "
                "in openrouter.ai=OPENROUTER_API_KEY,http://localhost:8000=VLLM_API_KEY"
            )
        if origin(server) == origin(url):
            return name
    return f"{provider}_API_KEY" if is_trusted(url, provider) else ""


def how_to_allow(url: str, name: str = "NAME") -> str:
    server = re.sub(r"//.*@", "//", origin(url)).removeprefix("https://")
    return f"give --model_args key_env={name}, or export {KEYS_VARIABLE}={server}={name}"


class Key(NamedTuple):
    url: str
    variable: str  # empty if the server gets no key

    @classmethod
    def of(cls, url: str, arguments: Mapping[str, Any], provider: str = OPENAI) -> "Key":
        named = str(arguments.get("key_env") or "")
        if named and not _VARIABLE.fullmatch(named):  # It may be the key itself.
            raise TextclfError("key_env must name an environment variable, in capitals")
        return cls(url, named or default_variable(url, provider))

    @property
    def value(self) -> str:
        key = os.environ.get(self.variable, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise TextclfError(f"{self.variable} holds a character that no key has; set it again")
        return key

    def explained(self, failure: Failure) -> Failure:
        """Adds what to do, if the server may have refused for want of the right key."""
        if failure.status not in (401, 403) or (self.value and failure.status == 403):
            return failure
        if self.value:
            return failure.reworded(f"{failure}; check {self.variable}")
        if self.variable:
            return failure.reworded(f"{failure}\n  Set {self.variable} to your key.")
        return failure.reworded(
            f"{failure}\n  No key was sent, as OPENAI_API_KEY goes only to OpenAI. Name the "
            f"variable that holds this server's key: {how_to_allow(self.url)}."
        )
