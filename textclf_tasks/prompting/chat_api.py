"""Prompts as the messages of a chat API, whoever sends them."""

import json
from collections.abc import Mapping
from typing import Any

from textclf_tasks.prompting.chat import Messages
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.prompting.generation import as_sent, for_the_api


def chat_api_framing(multiturn: bool = True, system: str | None = None) -> Framing:
    """Returns the framing of `textclf_api`, whose prompts and signatures it gives."""
    return Framing(_as_context, multiturn, system, sends_as_given=True)


def _as_context(messages: Messages, **_: Any) -> tuple[str]:
    return (json.dumps(messages, ensure_ascii=False),)  # as lm-eval wraps a chat for an API


def messages_in(context: Any) -> Messages:
    if isinstance(context, str):
        return [{"role": "user", "content": context}]
    return json.loads(context[0])


def request_body(model: str, context: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the body of a request to OpenAI's chat completions."""
    return {"model": model, "messages": messages_in(context), **as_sent(for_the_api(settings))}
