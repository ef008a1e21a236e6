"""Probes a model's chat template for where an answer begins and ends, and what it drops."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

from textclf_tasks.errors import TextclfError, described

Messages = list[dict[str, str]]
# As lm-eval's `apply_chat_template`. It gives text, or for a chat API a wrapper of the messages.
Render = Callable[..., Any]

PINNED_DATE = datetime(2024, 7, 26)  # what Llama 3's templates print when they have no clock
_DATE_FORMATS = (
    *("%A, %B %d, %Y", "%B %d, %Y", "%b %d, %Y", "%d %B %Y", "%d %b %Y"),
    *("%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y"),
)
_ANSWER = "Qz0answer0zQ"
_PARTS = ("Qz0first0zQ", "Qz0reply0zQ", "Qz0second0zQ")
_SYSTEM = "Qz0system0zQ"
_END_OF_TURN = re.compile(r"\s*(<[^<>\s]+>|\[[^\[\]\s]+\])")


class Chat:
    def __init__(self, render: Render) -> None:
        self._render = render

    def context(self, system: str | None, exchange: Sequence[str], writes: bool) -> Any:
        """Renders a chat up to where the model writes or, for scoring, where an answer begins.

        The two differ where a template opens a reasoning block or a channel, or ends in a colon.
        """
        context = self._dated_context(system, exchange, writes)
        return _undated(context, " ".join([system or "", *exchange])) if self._is_dated else context

    @cached_property
    def _is_dated(self) -> bool:
        """Whether the template prints today's date, because its clock could not be replaced."""
        rendered = self._render(_messages(None, _PARTS[:1])) if self.gives_text else ""
        return _undated(rendered, "") != rendered

    def _dated_context(self, system: str | None, exchange: Sequence[str], writes: bool) -> Any:
        if system and not self.takes_system(writes):
            system, exchange = None, [f"{system}\n\n{exchange[0]}", *exchange[1:]]
        if len(exchange) > 1 and not self.takes_turns:
            raise TextclfError(
                "the model's chat template drops or refuses earlier turns, so the shots would not "
                "reach it; put them in one turn with --fewshot_as_multiturn false"
            )
        if writes or not self.gives_text:
            return self._render(_messages(system, exchange))
        if system and not self._keeps_system_once_answered:
            return self._render(_messages(system, exchange)) + self._answer_opening
        return self._before_an_answer(system, exchange)

    def sample(self, system: str | None, writes: bool) -> Any:
        """Renders a fixed chat, which tells one template from another."""
        return self.context(system, "abc" if self.takes_turns else "c", writes)

    def _before_an_answer(self, system: str | None, exchange: Sequence[str]) -> str:
        messages = _messages(system, [*exchange, _ANSWER])
        context, found, _ = self._render(messages, add_generation_prompt=False).rpartition(_ANSWER)
        if not found:
            raise TextclfError("the model's chat template drops answers, so none can be scored")
        return context

    @cached_property
    def gives_text(self) -> bool:
        try:
            rendered = self._render(_messages(None, _PARTS[:1]))
        except Exception as error:
            raise TextclfError(f"the model's chat template fails: {described(error)}") from error
        if isinstance(rendered, str) and _PARTS[0] not in rendered:
            raise TextclfError("the model's chat template drops the user's message")
        return isinstance(rendered, str)

    def takes_system(self, writes: bool) -> bool:
        """Whether a system message reaches the model. lm-eval drops a refused one, and logs it."""
        if writes or not self._keeps_system:
            return self._keeps_system
        return self._keeps_system_once_answered or self._answer_opening is not None

    @cached_property
    def _keeps_system(self) -> bool:
        return self._keeps(_SYSTEM, self._turns, is_open=True)

    @cached_property
    def _keeps_system_once_answered(self) -> bool:
        """Whether the system message survives an answer. Mistral's is in the last turn only."""
        return self._keeps(_SYSTEM, [*self._turns, _ANSWER], is_open=False)

    @cached_property
    def _answer_opening(self) -> str | None:
        """Returns what lies between the generation prompt and an answer, if one follows it."""
        prompt = self._render(_messages(None, self._turns))
        context = self._before_an_answer(None, self._turns)
        return context.removeprefix(prompt) if context.startswith(prompt) else None

    @property
    def _turns(self) -> Sequence[str]:
        return _PARTS if self.takes_turns else _PARTS[:1]

    @cached_property
    def takes_turns(self) -> bool:
        return self._keeps(None, _PARTS, True)

    @cached_property
    def answer_end(self) -> str:
        """Returns the token that closes an answer, or a line break if the template has none."""
        exchange = _PARTS if self.takes_turns else _PARTS[:2]
        after = self._render(_messages(None, exchange)).rpartition(_PARTS[1])[2]
        token = _END_OF_TURN.match(after)
        return token[0] if token else "\n"

    def _keeps(self, system: str | None, exchange: Sequence[str], is_open: bool) -> bool:
        if not self.gives_text:  # The server has the template.
            return True
        try:
            rendered = self._render(_messages(system, exchange), add_generation_prompt=is_open)
        except Exception:  # noqa: BLE001  A template refuses by raising, and backends wrap that.
            return False
        return all(text in rendered for text in (system or "", *exchange))


def _undated(text: str, typed: str) -> str:
    """Replaces today's date in a rendered text by the pinned one, unless the user typed it."""
    today = datetime.now()
    for spelling in _DATE_FORMATS:
        unpadded = spelling.replace("%d", str(today.day))
        for now in (today.strftime(spelling), today.strftime(unpadded)):
            if now not in typed:
                text = text.replace(now, PINNED_DATE.strftime(spelling))
    return text


def with_a_fixed_date(tokenizer: Any, template: Render) -> Render:
    """Returns `template`, which renders through this tokenizer, on a date that never changes."""
    source = tokenizer.chat_template
    dateless = _pin_date(source) if isinstance(source, str) else source

    def render(messages: Messages, **named: Any) -> Any:
        tokenizer.chat_template = dateless
        try:
            return template(messages, **named)
        finally:
            tokenizer.chat_template = source  # Other tasks of the run keep the real date.

    return template if dateless == source else render


def _pin_date(template: str) -> str:
    """Returns the Jinja template with a macro in place of the function that tells it the time."""
    if "strftime_now" not in template:
        return template
    codes = (f"%{code}" for code in "aAbBdHIjmMpSyYzZ")
    values = {code: PINNED_DATE.strftime(code) for code in codes}
    values |= {"%-d": "26", "%e": "26", "%-m": "7", "%F": "2024-07-26"}
    filters = "".join(f" | replace('{code}', '{text}')" for code, text in values.items())
    macro = f"{{% macro strftime_now(format) %}}{{{{ format{filters} }}}}{{% endmacro %}}"
    return f"{macro}\n{template}"


def _messages(system: str | None, exchange: Sequence[str]) -> Messages:
    messages = [{"role": "system", "content": system}] if system else []
    for position, text in enumerate(exchange):
        messages.append({"role": "assistant" if position % 2 else "user", "content": text})
    return messages
