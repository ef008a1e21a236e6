"""Reads a server's response: the reply that it holds, or how the request failed."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from textclf_tasks.prompting.answer_parser import REASONING_START
from textclf_tasks.prompting.first_token import REASONS_FIRST, begins_reasoning
from textclf_tasks.prompting.replies import (
    AT_THE_LIMIT,
    FILTERED,
    FINISHED,
    TOKEN_COUNTS,
    TOO_LONG,
    Reply,
)

NO_ECHO = (
    "the server sent no log-probabilities for the prompt, as it ignores `echo`, so it cannot "
    "score labels. Use --model textclf_api --mode top_logprobs, with a base_url that ends in /v1 "
    """(under lm_eval: --metadata '{"mode": "top_logprobs"}')"""
)
FILTER = re.compile(
    r"content[_ ]?(filter|policy|management)|invalid_prompt|moderation|inspection|safety"
    r"|sensitive|prohibited|guardrail|refusal",
    re.I,
)
_SHOWN = 400  # characters of a server's message
_NO_CREDIT = re.compile(r"insufficient.(quota|balance|credit)|credit balance", re.I)
_KEY_IS_SPENT = re.compile(r"(key|budget|spend\w*|monthly) limit|quota|credits", re.I)  # under 403
_BUSY = re.compile(r"overloaded|rate.limit|temporarily|timed out|(internal|server).error", re.I)
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d{1,9}(\.\d+)?)s")  # Gemini's, in the body
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window)|maximum (model )?length|(prompt|input) is too long"
    r"|input tokens? exceed|inputs?\W+tokens.{0,40}must",
    re.I,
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
_REFUSED_WHILE_REASONING = re.compile(r"max_.*tokens|temperature|top_p|.*logprobs")
_ALIASES = {"response_format": "json_schema", "logprobs": "log ?prob\\w*"}
_FINISH_REASONS = {
    **dict.fromkeys(("stop", "eos", "end_turn", "stop_sequence"), FINISHED),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens"), AT_THE_LIMIT),
    "model_context_window_exceeded": AT_THE_LIMIT,
}
ABORTED = ("error", "abort", "insufficient_system_resource")
_UNLISTED = -9999  # OpenAI's log-probability for a token that it did not rank
MALFORMED = (LookupError, TypeError, AttributeError, ValueError)


class FailureKind(Enum):
    TRANSIENT = auto()
    RATE_LIMITED = auto()
    BLANK = auto()  # No text and no reason: an outage, or a model that says nothing.
    THIS_REQUEST = auto()
    TOO_LONG = auto()  # It says nothing of the next task, whose prompts may be shorter.
    EVERY_ITEM = auto()  # of this task
    EVERY_REQUEST = auto()

    @property
    def is_worth_retrying(self) -> bool:
        return self in (FailureKind.TRANSIENT, FailureKind.RATE_LIMITED, FailureKind.BLANK)


class Failure(Exception):
    """A failed request. `billed` is set if the server may charge, with any tokens that it gave.

    `finish` is set where the cause may lie in this one prompt, as other requests must show.
    """

    status: int | None = None  # of the response

    def __init__(
        self,
        kind: FailureKind,
        message: str,
        wait: float | None = None,
        billed: Reply | None = None,
        finish: str = "",
    ) -> None:
        super().__init__(message)
        self.kind, self.wait, self.billed, self.finish = kind, wait, billed, finish

    def reworded(self, message: str) -> "Failure":
        failure = Failure(self.kind, message, self.wait, self.billed, self.finish)
        failure.status = self.status
        return failure

    def as_reply(self) -> Reply:
        """Returns what stands for the answer, if the cause did lie in this prompt."""
        if self.finish in (FILTERED, TOO_LONG):
            return Reply(str(self).partition("\n")[0], self.finish, tokens_in=0, tokens_out=0)
        return Reply(finish=self.finish) if self.finish else self.billed or Reply()


def failure_in(
    status: int, body: Any, headers: Mapping[str, str], sent: Mapping[str, Any]
) -> Failure:
    """Returns what an error in a response means."""
    failure = _failure(status, body, sent)
    failure.status = status
    if failure.kind.is_worth_retrying:
        delay = _RETRY_DELAY.search(str(body))
        failure.wait = float(delay[1]) if delay else _retry_after(headers)
    return failure


def _error_in(body: Any) -> tuple[Mapping[str, Any], str]:
    """Returns an error's fields and its message."""
    error = body.get("error", body) if isinstance(body, Mapping) else body
    details = error if isinstance(error, Mapping) else {}
    message = details.get("message") or details.get("detail") or error or ""
    if isinstance(message, list) and "detail" in details:  # FastAPI's, which repeat the request
        message = "; ".join(f"{each.get('loc')}: {each.get('msg')}" for each in map(dict, message))
    return details, " ".join(str(message).split())


def _failure(status: int, body: Any, sent: Mapping[str, Any]) -> Failure:
    details, message = _error_in(body)
    with suppress(LookupError, TypeError):  # OpenRouter wraps the provider's own error.
        raw = details["metadata"]["raw"]
        with suppress(ValueError, TypeError):
            raw = json.loads(raw)
        inner, words = _error_in(raw)
        details, message = {**details, **inner}, f"{message}: {words}"
    whole = " ".join([*(str(details.get(key) or "") for key in ("code", "type", "param")), message])
    said = f"the server answered with status {status}: {message[:_SHOWN]}".removesuffix(": ")
    if status in (200, 400) and re.fullmatch(r"[45]\d\d", str(details.get("code"))):
        status = int(details["code"])  # as OpenRouter sends it
    if status == 401:  # The message may quote a part of the key.
        return Failure(FailureKind.EVERY_REQUEST, "the server refused the key, with status 401")
    if status == 402 or _NO_CREDIT.search(whole) or (status == 403 and _KEY_IS_SPENT.search(whole)):
        return Failure(FailureKind.EVERY_REQUEST, f"{said}\n  Add credit to the account or key.")
    if status in (408, 409, 429) or status >= 500:
        kind = FailureKind.RATE_LIMITED if status == 429 else FailureKind.TRANSIENT
        return Failure(kind, said)
    if status == 413 or _TOO_LONG.search(whole):
        fix = "Use fewer --shots, a lower --max_words, or a server with a longer context."
        return Failure(FailureKind.TOO_LONG, f"{said}\n  {fix}", finish=TOO_LONG)
    if _BUSY.search(whole):
        return Failure(FailureKind.TRANSIENT, said)
    if FILTER.search(whole):
        return Failure(FailureKind.THIS_REQUEST, said, finish=FILTERED)
    if status == 200:
        return Failure(FailureKind.TRANSIENT, said)
    if "output limit was reached" in message:  # OpenAI's words when only reasoning fitted
        said += f"\n  Raise the limit in --gen_kwargs.{reasoning_hint(sent)}"
        return Failure(FailureKind.THIS_REQUEST, said, billed=Reply(), finish=AT_THE_LIMIT)
    if setting := _setting_in(f"{details.get('param') or ''} {message}", sent):
        fix = _FIX_BY_SETTING.get(setting, "change it in --gen_kwargs, or remove it")
        hint = reasoning_hint(sent) if _REFUSED_WHILE_REASONING.fullmatch(setting) else ""
        return Failure(
            FailureKind.EVERY_REQUEST, f"{said}\n  If it refuses {setting}, {fix}.{hint}"
        )
    if status in (403, 404, 405):
        said += "\n  Check model, the key and its credit, and base_url, which mostly ends in /v1."
    if status in (404, 405):
        return Failure(FailureKind.EVERY_REQUEST, said)
    # Each provider words its filter in its own way, and some send it with 403.
    return Failure(FailureKind.THIS_REQUEST, said, finish=FILTERED)


def reasoning_hint(sent: Mapping[str, Any]) -> str:
    if sent.get("reasoning_effort") == "none":
        return ""
    return " If the model reasons, --gen_kwargs reasoning_effort=none may be all that it needs."


def _setting_in(message: str, sent: Mapping[str, Any]) -> str | None:
    """Returns the setting that the message names first, or None."""
    found = {}
    for name in sent.keys() - {
        "model",
        "messages",
        "prompt",
        "system",
        "input",
        "state",
        "questions",
    }:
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


def has_known_shape(body: Any) -> bool:
    """Whether `parse_reply` knows the shape of a response, or it is no JSON object at all."""
    return not isinstance(body, Mapping) or bool(body.keys() & {"choices", "stop_reason", "error"})


def parse_reply(body: Any, sent: Mapping[str, Any]) -> Reply:
    """Returns the reply in a response with status 200, which may yet hold an error."""
    try:
        choice = body["choices"][0] if body.get("choices") else {}
        if error := body.get("error") or choice.get("error"):
            raise failure_in(200, {"error": error}, {}, sent)
        if choice.get("finish_reason") in ABORTED:
            raise Failure(FailureKind.TRANSIENT, "the server broke off its answer", billed=Reply())
        reply, has_text = _openai_reply(choice) if choice else _anthropic_reply(body)
        reply = replace(reply, **reply_fields(body))
    except MALFORMED:
        raise Failure(
            FailureKind.TRANSIENT, f"the server sent status 200 and no answer: {str(body)[:200]!r}"
        ) from None
    if reply.finish == FILTERED:
        return reply
    has_output = reply.text or reply.reasoning or reply.finish == AT_THE_LIMIT
    if has_output and sent.get("top_logprobs") and not reply.top:
        raise Failure(
            FailureKind.THIS_REQUEST,
            "the server sent no top_logprobs. If it has none for this model, use --mode generate."
            + reasoning_hint(sent),
            billed=reply,
        )
    if objection := objection_to(reply, sent):
        raise Failure(FailureKind.EVERY_REQUEST, objection, billed=reply)
    if has_output or reply.top:
        return reply
    if has_text and reply.tokens_out:  # The model ended its turn at once.
        return reply
    raise Failure(FailureKind.BLANK, "the server sent an answer with nothing in it", billed=reply)


def objection_to(reply: Reply, sent: Mapping[str, Any]) -> str | None:
    """Returns why a reply shows that the server did not do what it was asked, if it does."""
    if type(reply.score) is int:  # the sum of no log-probabilities
        return NO_ECHO
    if begins_reasoning(reply):
        return REASONS_FIRST
    text, form = reply.text.strip(), sent.get("response_format")
    is_prose = text and "{" not in text and not REASONING_START.match(text)
    is_whole = reply.finish != AT_THE_LIMIT and not reply.refusal
    if isinstance(form, Mapping) and "json_schema" in form and is_prose and is_whole:
        return (
            "the server ignored the JSON schema, as Anthropic's compatible endpoint does, so its "
            "answers are not constrained; drop --constrain"
        )
    return None


def reply_fields(body: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the model's name and the counts of all the billed tokens, as a reply has them."""
    usage = dict(body.get("usage") or {})
    for part in ("prompt", "completion", "input", "output"):
        usage |= usage.get(f"{part}_tokens_details") or {}

    def count(*names: str) -> Any:
        return next((usage[name] for name in names if isinstance(usage.get(name), int)), None)

    read = count("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
    written = count("cache_write_tokens", "cache_creation_input_tokens")
    prompt, answer = count("prompt_tokens"), count("completion_tokens", "output_tokens")
    if prompt is None and (given := count("input_tokens")) is not None:
        # Anthropic's count leaves out its cache, and OpenAI's does not.
        prompt = given if "input_tokens_details" in usage else given + (read or 0) + (written or 0)
    # Some servers leave reasoning out of the answer's count, but not out of the total.
    if None not in (prompt, total := count("total_tokens")):
        answer = max(answer or 0, total - prompt)
    if answer is not None and (reasoning := count("reasoning_tokens") or 0) > answer:
        answer += reasoning
    counts = zip(TOKEN_COUNTS, (prompt, answer, read, written), strict=True)
    model = str(body.get("model") or "").rpartition("/")[2]  # llama.cpp may give a private path.
    return {name: each for name, each in counts if each is not None} | {"model": model}


def _openai_reply(choice: Mapping[str, Any]) -> tuple[Reply, bool]:
    if finish_of(choice.get("finish_reason")) == FILTERED and not choice.get("message"):
        return Reply(str(choice.get("text") or ""), FILTERED), True
    message = choice["message"] if "message" in choice else {"content": choice["text"]}
    if message.get("refusal"):
        return Reply(str(message["refusal"]), FILTERED), True
    content = message.get("content")
    first = ((choice.get("logprobs") or {}).get("content") or [{}])[0]
    listed = [(_token(each), each["logprob"]) for each in first.get("top_logprobs") or ()]
    reply = Reply(
        _text(content),
        finish_of(choice.get("finish_reason")),
        tuple((token, float(p)) for token, p in listed if p is not None and p > _UNLISTED),
        reasoning=str(message.get("reasoning_content") or message.get("reasoning") or ""),
    )
    return reply, content is not None


def _anthropic_reply(body: Mapping[str, Any]) -> tuple[Reply, bool]:
    reasoning = "".join(block.get("thinking", "") for block in body["content"])
    finish = finish_of(body["stop_reason"])
    return Reply(_text(body["content"]), finish, reasoning=reasoning), True


def finish_of(reason: object) -> str:
    return (
        FILTERED
        if FILTER.search(str(reason))
        else _FINISH_REASONS.get(str(reason).strip().lower(), "")
    )


def _token(listed: Mapping[str, Any]) -> str:
    """Returns a listed token's text. If it holds part of a character, those bytes are escaped."""
    spelt = bytes(listed.get("bytes") or ()).decode(errors="backslashreplace")
    return spelt if "\\x" in spelt else str(listed["token"])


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
