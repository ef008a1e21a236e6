"""Lays a prompt out as plain text or as a chat."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from textclf_tasks.spec.digest import digest

Turn = tuple[str, str]  # a shot's query and its answer
Messages = list[dict[str, str]]
AWAITED = "awaited"


def _after(query: str, answer: str) -> str:
    return answer if query[-1:].isspace() else f" {answer}"


@dataclass(frozen=True)
class Framing:
    # Gives text, or for a chat API lm-eval's wrapper of the messages.
    chat_template: Callable[[Messages], Any] | None = None
    multiturn: bool = True
    system: str | None = None
    # A chat whose template is the model's, which has not loaded. It can be signed, but not shown.
    awaits_template: bool = False

    @property
    def is_chat(self) -> bool:
        return self.awaits_template or self.chat_template is not None

    def context(self, instruction: str, turns: Sequence[Turn], query: str) -> Any:
        assert not self.awaits_template
        if self.chat_template and self.multiturn:
            exchange = [*(text for turn in turns for text in turn), query]
        else:
            exchange = ["\n\n".join([*(shot + _after(shot, said) for shot, said in turns), query])]
        # Not a system message: some chat templates have none, and lm-eval then drops it.
        if instruction:
            exchange[0] = f"{instruction}\n\n{exchange[0]}"
        if not self.chat_template:
            return f"{self.system}\n\n{exchange[0]}" if self.system else exchange[0]
        messages = [{"role": "system", "content": self.system}] if self.system else []
        for position, text in enumerate(exchange):
            messages.append({"role": "assistant" if position % 2 else "user", "content": text})
        return self.chat_template(messages)

    def continuation(self, query: str, answer: str) -> str:
        return answer if self.chat_template else _after(query, answer)

    def signed(self, shots: int) -> dict[str, Any]:
        """The signature's fields. A chat template is known by what it makes of a fixed chat."""
        fields: dict[str, Any] = {"system": digest(self.system) if self.system else None}
        if self.is_chat:
            fields |= {"chat": AWAITED, "multiturn": self.multiturn if shots else None}
        if self.chat_template:
            sample = Framing(self.chat_template, True, self.system).context("", [("a", "b")], "c")
            fields["chat"] = digest(sample)
        return fields
