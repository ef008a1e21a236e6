"""Lays a prompt out as plain text or as a chat."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.template import BETWEEN_SHOTS

if TYPE_CHECKING:
    from textclf_tasks.prompting.chat import Chat, Render

Turn = tuple[str, str]  # a shot's query and its answer
AWAITED = "awaited"
_QUERY = "Qz0query0zQ"


@dataclass(frozen=True)
class Framing:
    """How a prompt's instruction, shots and query are joined: as plain text or as a chat."""

    chat_template: "Render | None" = None
    multiturn: bool = True
    system: str | None = None
    # A chat whose template is the model's, which has not loaded. It can be signed, but not shown.
    awaits_template: bool = False
    plain_end: str = "\n"  # what follows an answer where there is no chat
    sends_as_given: bool = False  # The backend sends generation settings as they are.
    takes_seeds: bool = False  # It samples by a request's own seed, and by no global one.
    between_shots: str = BETWEEN_SHOTS
    is_spaced: bool = True  # A space comes before an answer.

    @property
    def is_chat(self) -> bool:
        return self.awaits_template or self.chat_template is not None

    @cached_property
    def chat(self) -> "Chat | None":
        assert not self.awaits_template
        if not self.chat_template:
            return None
        from textclf_tasks.prompting.chat import Chat

        return Chat(self.chat_template)

    def context(self, instruction: str, turns: Sequence[Turn], query: str, writes: bool) -> Any:
        if self.chat and self.multiturn:
            exchange = [*(text for turn in turns for text in turn), query]
        else:
            shots = (shot + self._spaced(shot, said) for shot, said in turns)
            exchange = [self.between_shots.join([*shots, query])]
        # Not a system message: some chat templates have none.
        if instruction:
            exchange[0] = f"{instruction}\n\n{exchange[0]}"
        if self.chat:
            return self.chat.context(self.system, exchange, writes)
        return f"{self.system}\n\n{exchange[0]}" if self.system else exchange[0]

    def continuation(self, query: str, answer: str, ended: bool) -> str:
        if self.chat:
            return answer + self.chat.answer_end if ended else answer
        return self._spaced(query, answer + self.plain_end if ended else answer)

    def _spaced(self, query: str, answer: str) -> str:
        return f" {answer}" if self.is_spaced and not query[-1:].isspace() else answer

    def signed(self, shots: int, writes: bool) -> dict[str, Any]:
        """Returns the signature's fields. A chat template is known by how it renders a sample."""
        fields: dict[str, Any] = {"system": digest(self.system) if self.system else None}
        if self.is_chat:
            fields |= {"chat": AWAITED, "multiturn": self.multiturn if shots else None}
        if self.chat_template and self.chat:
            fields["chat"] = digest(self.chat.sample(self.system, writes))
        return fields


class PromptPrefix:
    """An instruction and its shots, laid out once for all the queries that follow them."""

    def __init__(
        self, framing: Framing, instruction: str, turns: Sequence[Turn], writes: bool
    ) -> None:
        self._framing, self._instruction, self._writes = framing, instruction, writes
        self._turns = turns
        self._is_new = True

    def context(self, query: str) -> Any:
        is_new, self._is_new = self._is_new, False
        # Shots that one item sees are not worth laying out twice.
        if not is_new and len(self._turns) > 1 and self._around and self._is_verbatim(query):
            return query.join(self._around)
        return self._render(self._turns, query)

    def _is_verbatim(self, query: str) -> bool:
        """Whether the chat template leaves the query unedited. One shot is enough to tell."""
        if not self._framing.chat:
            return True
        return self._render(self._turns[:1], query) == query.join(self._around_one_shot)

    @cached_property
    def _around(self) -> list[str]:
        context = self._render(self._turns, _QUERY)
        parts = context.split(_QUERY) if isinstance(context, str) else []
        return parts if len(parts) == 2 else []

    @cached_property
    def _around_one_shot(self) -> list[str]:
        return self._render(self._turns[:1], _QUERY).split(_QUERY)

    def _render(self, turns: Sequence[Turn], query: str) -> Any:
        return self._framing.context(self._instruction, turns, query, self._writes)
