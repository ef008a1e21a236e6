"""Reads a server's response, in OpenAI's shapes or Anthropic's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from textclf_tasks.harness.failures import FILTER, Failure, FailureKind, failure_in, reasoning_hint
from textclf_tasks.prompting.first_token import REASONS_FIRST, begins_reasoning
from textclf_tasks.prompting.replies import AT_THE_LIMIT, FILTERED, FINISHED, TOKEN_COUNTS, Reply

_FINISH_REASONS = {
    **dict.fromkeys(("stop", "eos", "end_turn", "stop_sequence"), FINISHED),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens"), AT_THE_LIMIT),
    "model_context_window_exceeded": AT_THE_LIMIT,
}
ABORTED = ("error", "abort", "insufficient_system_resource")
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
            raise failure_in(200, {"error": error}, {}, sent)
        if choice.get("finish_reason") in ABORTED:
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
            "the server sent no top_logprobs. If it has none for this model, use --mode generate."
            + reasoning_hint(sent),
            billed=reply,
        )
    if begins_reasoning(reply):
        raise Failure(FailureKind.EVERY_REQUEST, REASONS_FIRST, billed=reply)
    if has_output or reply.top:
        return reply
    if has_text and reply.tokens_out:  # The model ended its turn at once.
        return reply
    raise Failure(FailureKind.BLANK, "the server sent an answer with nothing in it", billed=reply)


def parse_usage(body: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the counts of all the tokens that are billed, under a reply's names."""
    usage = dict(body.get("usage") or {})
    for part in ("prompt_tokens_details", "completion_tokens_details"):
        usage |= usage.get(part) or {}

    def count(*names: str) -> Any:
        return next((usage[name] for name in names if isinstance(usage.get(name), int)), None)

    read = count("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
    written = count("cache_write_tokens", "cache_creation_input_tokens")
    prompt, answer = count("prompt_tokens"), count("completion_tokens", "output_tokens")
    if prompt is None and (uncached := count("input_tokens")) is not None:  # as Anthropic counts
        prompt = uncached + (read or 0) + (written or 0)
    # Some servers leave reasoning out of the answer's count, but not out of the total.
    if None not in (prompt, total := count("total_tokens")):
        answer = max(answer or 0, total - prompt)
    if answer is not None and (reasoning := count("reasoning_tokens") or 0) > answer:
        answer += reasoning
    counts = zip(TOKEN_COUNTS, (prompt, answer, read, written), strict=True)
    return {name: each for name, each in counts if each is not None}


def _openai_reply(choice: Mapping[str, Any]) -> tuple[Reply, bool]:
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
