"""A method turns an item and its shots into requests."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from textclf_tasks.corpora.corpus import FOLDS, Example
from textclf_tasks.prompting.framing import Framing, PromptPrefix, Turn
from textclf_tasks.prompting.wording import Wording
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.seams import SCORINGS
from textclf_tasks.spec.task import TaskSpec


class Request(NamedTuple):
    context: Any
    continuation: str | None  # None asks the model to write


class Question(NamedTuple):
    query: str
    choices: Sequence[str]


class PromptLayout(NamedTuple):
    questions: Callable[[Wording, str], list[Question]]  # about a text
    turns: Callable[[Wording, Example], list[Turn]]  # a shot before each question, or before all


def _label_first(wording: Wording, word: str) -> str:
    gap = " " if wording.is_spaced and not wording.cue[-1:].isspace() else ""
    return f"{wording.cue_alone}{gap}{word}\n{wording.lead.removesuffix(wording.quote).rstrip()}"


def _quoted(wording: Wording, text: str) -> str:
    return f"{wording.quote}{wording.shown(text)}{wording.quote}"


def _yes_or_no(wording: Wording, shot: Example) -> list[Turn]:
    yes, no = wording.yes_no
    return [
        (wording.query_about(shot.text, word), yes if name in shot.labels else no)
        for name, word in wording.word_of.items()
    ]


# Each label word after the text.
_DIRECT = PromptLayout(
    lambda wording, text: [Question(wording.query(text), wording.scored_words)],
    lambda wording, shot: [(wording.query(shot.text), wording.word_of[shot.labels[0]])],
)
# The text after each label word (Min et al. 2022).
_CHANNEL = PromptLayout(
    lambda wording, text: [
        Question(_label_first(wording, word), [_quoted(wording, text)]) for word in wording.words
    ],
    lambda wording, shot: [
        (_label_first(wording, wording.word_of[shot.labels[0]]), _quoted(wording, shot.text))
    ],
)
# One yes-or-no question per label.
_PER_LABEL = PromptLayout(
    lambda wording, text: [
        Question(wording.query_about(text, word), wording.yes_no) for word in wording.words
    ],
    _yes_or_no,
)


class Method:
    """Puts one template's questions to the model, which scores the answers or writes one."""

    def __init__(self, task: TaskSpec, options: Options, framing: Framing, ended: bool) -> None:
        self.options, self.wording = options, Wording(task, options)
        self._multilabel, self._writes = task.labels.multilabel, options.mode_info.model_writes
        self._layout = _CHANNEL if SCORINGS[options.scoring].label_first else _DIRECT
        if self._multilabel:
            self._layout = _PER_LABEL
        between = self.wording.template.between_shots
        is_spaced = self.wording.is_spaced or self._layout is _CHANNEL
        self._framing = framing
        if (between, is_spaced) != (framing.between_shots, framing.is_spaced):
            self._framing = replace(framing, between_shots=between, is_spaced=is_spaced)
        self._ended = ended
        if self._writes and not options.mode_info.decides:
            from textclf_tasks.prompting.reply_reader import ReplyReader

            self.reader = ReplyReader(task, options, self.wording, framing.is_chat)
        self._prefixes = lru_cache(maxsize=2 * FOLDS)(self._prefixes_for)

    def requests(self, text: str, shots: Sequence[Example]) -> list[Request]:
        prefixes = self._prefixes(tuple(shots))
        requests = []
        for number, question in enumerate(self._layout.questions(self.wording, text)):
            requests += self._ask(prefixes[number % len(prefixes)], question)
        return requests

    def cue_requests(self) -> list[Request]:
        wording = self.wording
        question = Question(wording.template.probe or wording.cue.lstrip(), wording.scored_words)
        return self._ask(PromptPrefix(self._framing, "", [], self._writes), question)

    def _prefixes_for(self, shots: tuple[Example, ...]) -> list[PromptPrefix]:
        by_shot = (self._layout.turns(self.wording, shot) for shot in shots)
        by_question = list(zip(*by_shot, strict=True)) or [()]
        instruction = self.wording.instruction
        return [
            PromptPrefix(self._framing, instruction, turns, self._writes) for turns in by_question
        ]

    def _ask(self, prefix: PromptPrefix, question: Question) -> list[Request]:
        query, choices = question
        context = prefix.context(query)
        if self._writes:
            return [Request(context, None)]
        endings = (self._framing.continuation(query, each, self._ended) for each in choices)
        return [Request(context, ending) for ending in endings]
