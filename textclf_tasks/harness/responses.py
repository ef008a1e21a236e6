"""Reads a server's response, in OpenAI's shapes or Anthropic's, and says what an error means."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from textclf_tasks.prompting.replies import AT_THE_LIMIT, FILTERED, FINISHED, Reply

UNAUTHORISED = "the server refused the key, with status 401"
_SHOWN = 400  # characters of a server's message
_FILTER = re.compile(r"content[_ ]?(filter|policy|management)|invalid_prompt|moderation", re.I)
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window)|maximum (model )?length|(prompt|input) is too long", re.I
)
_FIX_BY_SETTING = {
    "max_tokens": "use --model textclf_api --gen_kwargs max_completion_tokens=N",
    "max_completion_tokens": "use --model textclf_api --gen_kwargs max_tokens=N",
    "temperature": "leave it to the server, with --model textclf_api --gen_kwargs temperature=None",
    "top_logprobs": "ask for fewer with --gen_kwargs top_logprobs=5, or use --mode generate",
    "logprobs": "use --mode generate",
    "response_format": "drop --constrain",
    "stop": "use --model textclf_api, which sends no stop strings unless you give some",
}
_ALIASES = {"response_format": "json_schema", "logprobs": "log ?prob\\w*"}


def error_reply(
    status: int, body: Any, headers: Mapping[str, str], sent: Mapping[str, Any]
) -> Reply:
    """Returns the reply that a content filter's error stands for. Any other raises `Failure`."""
    error = body.get("error", body) if isinstance(body, Mapping) else body
    details = error if isinstance(error, Mapping) else {}
    message = " ".join(str(details.get("message") or error or "").split())
    codes = " ".join(str(details.get(key) or "") for key in ("code", "type", "param"))
    said = f"the server answered with status {status}: {message[:_SHOWN]}".removesuffix(": ")
    if status == 200 and re.fullmatch(r"[45]\d\d", str(details.get("code"))):
        status = int(details["code"])  # as OpenRouter sends it
    if status == 401:  # The message may quote a part of the key.
        raise Failure(FailureKind.EVERY_REQUEST, UNAUTHORISED)
    if status == 402 or "insufficient_quota" in codes:
        raise Failure(FailureKind.EVERY_REQUEST, f"{said}\n  Add credit to the account.")
    if status in (408, 409, 429) or status >= 500:
        kind = FailureKind.RATE_LIMITED if status == 429 else FailureKind.TRANSIENT
        raise Failure(kind, said, _retry_after(headers))
    if status == 413 or _TOO_LONG.search(f"{codes} {message}"):
        fix = "Use fewer --shots, a lower --max_words, or a server with a longer context."
        raise Failure(FailureKind.TOO_LONG, f"{said}\n  {fix}")
    if cause := _FILTER.search(f"{codes} {message}"):  # The rest might quote a key.
        return Reply(cause[0], FILTERED, tokens_in=0, tokens_out=0)
    if status == 200:
        raise Failure(FailureKind.TRANSIENT, said, _retry_after(headers))
    if status in (403, 404, 405):
        fix = "Check model, the key and base_url, which for textclf_api mostly ends in /v1."
        raise Failure(FailureKind.EVERY_REQUEST, f"{said}\n  {fix}")
    if setting := _setting_in(f"{details.get('param') or ''} {message}", sent):
        fix = _FIX_BY_SETTING.get(setting, "change it in --gen_kwargs, or remove it")
        raise Failure(FailureKind.EVERY_REQUEST, f"{said}\n  If it refuses {setting}, {fix}.")
    raise Failure(FailureKind.THIS_REQUEST, said)


def _setting_in(message: str, sent: Mapping[str, Any]) -> str | None:
    """Returns the setting that the message names first, or None."""
    found = {}
    for name in sent.keys() - {"model", "messages", "prompt", "system"}:
        if match := re.search(rf"\b({re.escape(name)}|{_ALIASES.get(name, '(?!)')})\b", message):
            found[match.start()] = name
    return found[min(found)] if found else None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Returns the seconds that the server asks us to wait. `Retry-After` may also hold a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    with suppress(KeyError, ValueError, TypeError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


class FailureKind(Enum):
    TRANSIENT = auto()
    RATE_LIMITED = auto()
    BLANK = auto()  # No text and no reason: an outage, or a model that says nothing.
    THIS_REQUEST = auto()
    TOO_LONG = auto()  # It says nothing of the next task, whose prompts may be shorter.
    EVERY_REQUEST = auto()

    @property
    def is_worth_retrying(self) -> bool:
        return self in (FailureKind.TRANSIENT, FailureKind.RATE_LIMITED, FailureKind.BLANK)


class Failure(Exception):
    """A failed request. `billed` is set if the server may charge, with any tokens that it gave."""

    def __init__(
        self,
        kind: FailureKind,
        message: str,
        wait: float | None = None,
        billed: Reply | None = None,
    ) -> None:
        super().__init__(message)
        self.kind, self.wait, self.billed = kind, wait, billed


_FINISH_REASONS = {
    **dict.fromkeys(("stop", "eos", "end_turn", "stop_sequence"), FINISHED),
    **dict.fromkeys(("length", "max_tokens", "model_context_window_exceeded"), AT_THE_LIMIT),
    **dict.fromkeys(("content_filter", "refusal"), FILTERED),
}
_ABORTED = ("error", "abort", "insufficient_system_resource")
_UNLISTED = -9999  # OpenAI's log-probability for a token that it did not rank
_MALFORMED = (LookupError, TypeError, AttributeError, ValueError)


def has_known_shape(body: Any) -> bool:
    """Whether `parse_reply` knows the shape of a response, or it is no JSON object at all."""
    return not isinstance(body, Mapping) or bool(body.keys() & {"choices", "stop_reason", "error"})


def parse_reply(body: Any, sent: Mapping[str, Any]) -> Reply:
    """Returns the reply in a response with status 200, which may yet hold an error."""
    try:
        choice = body["choices"][0] if body.get("choices") else {}
        if error := body.get("error") or choice.get("error"):
            return error_reply(200, {"error": error}, {}, sent)
        if choice.get("finish_reason") in _ABORTED:
            raise Failure(FailureKind.TRANSIENT, "the server broke off its answer", billed=Reply())
        reply, has_text = _openai_reply(choice) if choice else _anthropic_reply(body)
        reply = replace(reply, **parse_usage(body))
    except _MALFORMED:
        raise Failure(
            FailureKind.TRANSIENT, f"the server sent status 200 and no answer: {str(body)[:200]!r}"
        ) from None
    if reply.finish == FILTERED:
        return reply
    has_output = reply.text or reply.reasoning or reply.finish == AT_THE_LIMIT
    if has_output and sent.get("top_logprobs") and not reply.top:
        raise Failure(
            FailureKind.THIS_REQUEST,
            "the server sent no top_logprobs. If it has none for this model, as for most that "
            "reason first, use --mode generate",
            billed=reply,
        )
    if has_output or reply.top:
        return reply
    if has_text and reply.tokens_out:  # The model ended its turn at once.
        return reply
    raise Failure(FailureKind.BLANK, "the server sent an answer with nothing in it", billed=reply)


def parse_usage(body: Mapping[str, Any]) -> dict[str, Any]:
    usage = body.get("usage") or {}
    counts = {
        "tokens_in": usage.get("prompt_tokens", usage.get("input_tokens")),
        "tokens_out": usage.get("completion_tokens", usage.get("output_tokens")),
    }
    return {name: count for name, count in counts.items() if isinstance(count, int)}


def _openai_reply(choice: Mapping[str, Any]) -> tuple[Reply, bool]:
    message = choice["message"] if "message" in choice else {"content": choice["text"]}
    if message.get("refusal"):
        return Reply(str(message["refusal"]), FILTERED), True
    content = message.get("content")
    first = ((choice.get("logprobs") or {}).get("content") or [{}])[0]
    listed = [(str(each["token"]), each["logprob"]) for each in first.get("top_logprobs") or ()]
    reply = Reply(
        _text(content),
        _FINISH_REASONS.get(choice.get("finish_reason"), ""),  # type: ignore[arg-type]
        tuple((token, float(p)) for token, p in listed if p is not None and p > _UNLISTED),
        reasoning=str(message.get("reasoning_content") or message.get("reasoning") or ""),
    )
    return reply, content is not None


def _anthropic_reply(body: Mapping[str, Any]) -> tuple[Reply, bool]:
    reasoning = "".join(block.get("thinking", "") for block in body["content"])
    finish = _FINISH_REASONS.get(body["stop_reason"], "")
    return Reply(_text(body["content"]), finish, reasoning=reasoning), True


def _text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(block["text"] for block in content if block.get("type") == "text")


def read_generation(lm: Any, body: Any, sent: Mapping[str, Any]) -> Reply:
    """Returns the reply in a response, with any reasoning up to `think_end_token` set apart."""
    reply = parse_reply(body, sent)
    if token := getattr(lm, "think_end_token", None):
        reasoning, found, text = reply.text.rpartition(token)
        return replace(reply, text=text.lstrip(), reasoning=reasoning) if found else reply
    return reply
