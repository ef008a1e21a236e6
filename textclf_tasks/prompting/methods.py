"""A method turns an item and its shots into requests, and the responses into one row."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from textclf_tasks.corpora.corpus import Example
from textclf_tasks.prompting.answers import INVALID, AnswerParser
from textclf_tasks.prompting.framing import Framing, Turn
from textclf_tasks.prompting.wording import Wording
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.seams import SCORINGS
from textclf_tasks.spec.task import TaskSpec


class Request(NamedTuple):
    context: Any
    continuation: str | None  # None asks the model to write


class Question(NamedTuple):
    turns: list[Turn]
    query: str
    answers: Sequence[str]


Questions = Callable[[Wording, str, Sequence[Example]], Iterator[Question]]


def _direct(wording: Wording, text: str, shots: Sequence[Example]) -> Iterator[Question]:
    """Each label word after the text."""
    turns = [(wording.query(shot.text), wording.word_of[shot.labels[0]]) for shot in shots]
    yield Question(turns, wording.query(text), wording.words)


def _channel(wording: Wording, text: str, shots: Sequence[Example]) -> Iterator[Question]:
    """The text after each label word (Min et al. 2022)."""

    def label_first(word: str) -> str:
        return f"{wording.cue.strip()} {word}\n{wording.lead.rstrip()}"

    turns = [
        (label_first(wording.word_of[shot.labels[0]]), wording.shown(shot.text)) for shot in shots
    ]
    for word in wording.words:
        yield Question(turns, label_first(word), [wording.shown(text)])


def _per_label(wording: Wording, text: str, shots: Sequence[Example]) -> Iterator[Question]:
    """One yes-or-no question per label."""
    yes, no = wording.answers
    for name, word in wording.word_of.items():
        turns = [
            (wording.query_about(shot.text, word), yes if name in shot.labels else no)
            for shot in shots
        ]
        yield Question(turns, wording.query_about(text, word), wording.answers)


class Method:
    """Puts the questions to the model: it scores each answer, or writes its own."""

    def __init__(self, task: TaskSpec, options: Options, framing: Framing) -> None:
        self.wording, self._framing = Wording(task, options.template, options.generates), framing
        self._multilabel = task.labels.multilabel
        self._questions: Questions = _direct
        if self._multilabel:
            self._questions = _per_label
        elif SCORINGS[options.scoring].label_first:
            self._questions = _channel
        self._parser = (
            AnswerParser(task.answers or self.wording.words) if options.generates else None
        )

    def requests(self, text: str, shots: Sequence[Example]) -> list[Request]:
        questions = self._questions(self.wording, text, shots)
        return [
            request for each in questions for request in self.ask(self.wording.instruction, each)
        ]

    def ask(self, instruction: str, question: Question) -> list[Request]:
        turns, query, answers = question
        context = self._framing.context(instruction, turns, query)
        if self._parser:
            return [Request(context, None)]
        return [Request(context, self._framing.continuation(query, each)) for each in answers]

    def read(self, responses: Sequence[Any]) -> Any:
        """Class scores or the class written; per label, the log-odds of yes or 1, 0 or INVALID."""
        if self._parser and self._multilabel:
            return [{0: 1, 1: 0}.get(self._parser.parse(answer), INVALID) for answer in responses]
        if self._parser:
            return self._parser.parse(responses[0])
        if self._multilabel:
            return [yes - no for yes, no in zip(responses[::2], responses[1::2], strict=True)]
        return list(responses)
