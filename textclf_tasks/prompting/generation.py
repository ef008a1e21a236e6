"""The settings that a model writes with: the user's, and ours only where they gave none."""

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.fields import as_integer

LIMITS = ("max_tokens", "max_completion_tokens", "max_gen_toks", "max_new_tokens")
_API_LIMITS = LIMITS[:2]
# A chat model may explain before it answers, and stops by itself. A base model runs on.
# Some servers refuse an empty list of stop strings, so it holds one that no answer has.
_CHAT = {"until": ["</s>"], "max_gen_toks": 256}
_PLAIN = {"until": ["\n\n"], "max_gen_toks": 32}
_FIRST_TOKEN = {"max_tokens": 1, "logprobs": True, "top_logprobs": 20}  # the most that APIs list
_SPELL_CHECKED = {*LIMITS, "temperature"}  # A server may ignore a misspelt one.
# lm-eval parses the text `none` as None, which leaves a setting out. These have a real `none`.
HAS_A_NONE = re.compile(r"(.*_)?effort|reasoning_format|thinking_level|tool_choice")
_RESERVED = ("model", "messages", "stream", "n")

Settings = dict[str, Any]


def as_typed(given: Mapping[str, Any]) -> Settings:
    """Returns the settings with the word `none` put back, where that is one of their values."""
    settings = {key: as_typed(v) if isinstance(v, Mapping) else v for key, v in given.items()}
    lost = (key for key in given if given[key] is None and HAS_A_NONE.fullmatch(str(key)))
    return settings | dict.fromkeys(lost, "none")


def for_lm_eval(given: Mapping[str, Any], is_chat: bool) -> Settings:
    """Returns the settings over our defaults, under the names that lm-eval's backends know."""
    settings = _renamed(given, "max_gen_toks", "until")
    temperature = _temperature(settings)
    settings |= {"temperature": temperature or 0.0, "do_sample": bool(temperature)}
    defaults = _CHAT if is_chat else _PLAIN
    return defaults | {key: value for key, value in settings.items() if value is not None}


def for_the_api(given: Mapping[str, Any], lists_tokens: bool = False) -> Settings:
    """Returns the user's settings over those of greedy decoding, for `as_sent` to finish."""
    for key in given.keys() & _RESERVED:
        raise TextclfError(f"{key!r} cannot be set in gen_kwargs; remove it")
    limit = next((key for key in _API_LIMITS if given.get(key) is not None), _API_LIMITS[0])
    settings = _renamed(given, limit, "stop")
    settings["temperature"] = _temperature(settings)
    settings["do_sample"] = samples(settings) or None  # lm-eval's cache reads it
    if lists_tokens:
        settings = _renamed(_FIRST_TOKEN, limit, "stop") | settings
    return {
        key: value
        for key, value in settings.items()
        if value not in (None, []) or key == "temperature"
    }


def as_sent(settings: Mapping[str, Any]) -> Settings:
    """Returns the settings that go to the server. A temperature of None is left to it."""
    return {key: each for key, each in settings.items() if each is not None and key != "do_sample"}


def label_schema(words: Sequence[str]) -> Settings:
    """Returns a JSON schema that allows only a label, in an object for OpenAI's strict mode."""
    schema = {
        "type": "object",
        "properties": {"label": {"type": "string", "enum": list(words)}},
        "required": ["label"],
        "additionalProperties": False,
    }
    form = {"name": "label", "strict": True, "schema": schema}
    return {"response_format": {"type": "json_schema", "json_schema": form}}


def samples(settings: Mapping[str, Any]) -> bool:
    """Whether answers are random. With no temperature a server uses its own, which is seldom 0."""
    return settings.get("temperature") != 0


def token_limit(settings: Mapping[str, Any]) -> int | None:
    return next((settings[key] for key in LIMITS if settings.get(key) is not None), None)


def _renamed(given: Mapping[str, Any], limit: str, stop: str) -> Settings:
    for key in given.keys() - _SPELL_CHECKED:
        for close in difflib.get_close_matches(key, _SPELL_CHECKED, n=1, cutoff=0.9):
            raise TextclfError(f"unknown setting {key!r} in gen_kwargs; did you mean {close!r}?")
    settings = as_typed({k: v for k, v in given.items() if k not in (*LIMITS, "until", "stop")})
    limits = {key: as_integer(key, given[key], 1) for key in LIMITS if given.get(key) is not None}
    if len(set(limits.values())) > 1:
        raise TextclfError(f"{' and '.join(limits)} in gen_kwargs are one setting; keep one")
    if given.keys() & LIMITS:
        settings[limit] = next(iter(limits.values()), None)
    for key in ("until", "stop"):
        if key in given:
            settings[stop] = [given[key]] if isinstance(given[key], str) else given[key]
    return settings


def _temperature(given: Mapping[str, Any]) -> float | None:
    if given.get("do_sample") is False:
        return 0.0
    temperature = given.get("temperature", 1.0 if given.get("do_sample") else 0.0)
    if temperature is None:
        return None
    try:
        if float(temperature) >= 0:
            return float(temperature)
    except (TypeError, ValueError):
        pass
    raise TextclfError(f"temperature must be a number, 0 or more, not {temperature!r}")
