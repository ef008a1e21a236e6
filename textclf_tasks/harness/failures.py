"""Says what a server's error means: whether to try again, and whose fault it is."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from textclf_tasks.prompting.replies import AT_THE_LIMIT, FILTERED, TOO_LONG, Reply

UNAUTHORISED = "the server refused the key, with status 401"
FILTER = re.compile(
    r"content[_ ]?(filter|policy|management)|invalid_prompt|moderation|inspection|safety"
    r"|sensitive|prohibited|guardrail|refusal",
    re.I,
)
_SHOWN = 400  # characters of a server's message
_NO_CREDIT = re.compile(r"insufficient.(quota|balance|credit)|credit balance", re.I)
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
    """A failed request. `billed` is set if the server may charge, with any tokens that it gave.

    `finish` is set where the cause may lie in this one prompt, as other requests must show.
    """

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
        return Failure(self.kind, message, self.wait, self.billed, self.finish)

    def as_reply(self) -> Reply:
        """Returns what stands for the answer, if the cause did lie in this prompt."""
        if self.finish in (FILTERED, TOO_LONG):
            return Reply(str(self).partition("\n")[0], self.finish, tokens_in=0, tokens_out=0)
        return Reply(finish=self.finish) if self.finish else self.billed or Reply()


def failure_in(
    status: int, body: Any, headers: Mapping[str, str], sent: Mapping[str, Any]
) -> Failure:
    """Returns what an error in a response means."""
    error = body.get("error", body) if isinstance(body, Mapping) else body
    details = error if isinstance(error, Mapping) else {}
    message = " ".join(str(details.get("message") or error or "").split())
    whole = " ".join([*(str(details.get(key) or "") for key in ("code", "type", "param")), message])
    said = f"the server answered with status {status}: {message[:_SHOWN]}".removesuffix(": ")
    if status == 200 and re.fullmatch(r"[45]\d\d", str(details.get("code"))):
        status = int(details["code"])  # as OpenRouter sends it
    if status == 401:  # The message may quote a part of the key.
        return Failure(FailureKind.EVERY_REQUEST, UNAUTHORISED)
    if status == 402 or _NO_CREDIT.search(whole):
        return Failure(FailureKind.EVERY_REQUEST, f"{said}\n  Add credit to the account.")
    if status in (408, 409, 429) or status >= 500:
        kind = FailureKind.RATE_LIMITED if status == 429 else FailureKind.TRANSIENT
        return Failure(kind, said, _retry_after(headers))
    if status == 413 or _TOO_LONG.search(whole):
        fix = "Use fewer --shots, a lower --max_words, or a server with a longer context."
        return Failure(FailureKind.TOO_LONG, f"{said}\n  {fix}", finish=TOO_LONG)
    if FILTER.search(whole):
        return Failure(FailureKind.THIS_REQUEST, said, finish=FILTERED)
    if status == 200:
        return Failure(FailureKind.TRANSIENT, said, _retry_after(headers))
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
        said += "\n  Check model, the key and base_url, which for textclf_api mostly ends in /v1."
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
