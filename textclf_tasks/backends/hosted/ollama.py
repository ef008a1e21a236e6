"""Finds the prompts that Ollama may have cut. It drops early messages, and does not say so."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urljoin

import requests

from textclf_tasks.backends.hosted.responses import Failure, FailureKind
from textclf_tasks.prompting.replies import TOO_LONG, Reply

_MESSAGE_OVERHEAD = 16  # more tokens than a chat template adds to a message


def check_response(url: str, response: Any, sent: Mapping[str, Any], reply: Reply) -> None:
    if response.get("system_fingerprint") == "fp_ollama":
        check_read_whole(url, sent, reply)


def check_read_whole(url: str, sent: Mapping[str, Any], reply: Reply) -> None:
    """Raises unless the context had room for one more message, which Ollama would have kept."""
    messages: Sequence[Mapping[str, Any]] = sent.get("messages", ())
    sizes = (len(str(each["content"]).encode(errors="replace")) for each in messages[:-1])
    room = max(sizes, default=0) + _MESSAGE_OVERHEAD  # A token is at least a byte.
    count, context = reply.tokens_in or 0, _context_length(url, sent["model"])
    if context and count + room > context:
        raise Failure(
            FailureKind.TOO_LONG,
            f"Ollama read {count:,} tokens of a prompt, so near its context of {context:,} that it "
            "may have dropped the first messages\n  Use fewer --shots, or start it with a higher "
            "OLLAMA_CONTEXT_LENGTH.",
            billed=reply,
            finish=TOO_LONG,
        )


def _context_length(url: str, model: str) -> int | None:
    """Returns the context that the model is loaded with, or None if a proxy hides that."""
    try:
        loaded = requests.get(urljoin(url, "/api/ps"), timeout=30).json()["models"]
        lengths = {each["name"].casefold(): each["context_length"] for each in loaded}
    except (requests.RequestException, LookupError, TypeError):
        return None
    return lengths.get(model.casefold()) or lengths.get(f"{model.casefold()}:latest")
