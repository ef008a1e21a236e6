"""A method turns an item and its shots into requests, and the responses into one row."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from textclf_tasks.corpora.corpus import Example
from textclf_tasks.prompting.answers import INVALID, AnswerParser
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.prompting.wording import Wording
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.task import TaskSpec


class Request(NamedTuple):
    context: Any
    continuation: str | None  # None asks the model to write


class Direct:
    """The log-probability of each label word after the text."""

    def __init__(self, task: TaskSpec, wording: Wording, framing: Framing) -> None:
        self.task, self.wording, self.framing = task, wording, framing

    def requests(self, text: str, shots: Sequence[Example]) -> list[Request]:
        wording = self.wording
        turns = [(wording.query(shot.text), wording.word_of[shot.labels[0]]) for shot in shots]
        return self.ask(turns, wording.query(text), wording.words)

    def ask(self, turns: list[tuple[str, str]], query: str, words: Sequence[str]) -> list[Request]:
        context = self.framing.context(self.wording.instruction, turns, query)
        return [Request(context, self.framing.continuation(query, word)) for word in words]

    def read(self, responses: Sequence[Any]) -> Any:
        return list(responses)


class Channel(Direct):
    """The log-probability of the text after each label word (Min et al. 2022)."""

    def requests(self, text: str, shots: Sequence[Example]) -> list[Request]:
        wording = self.wording
        turns = [
            (self._label_first(wording.word_of[shot.labels[0]]), wording.shown(shot.text))
            for shot in shots
        ]
        shown = [wording.shown(text)]
        return [self.ask(turns, self._label_first(word), shown)[0] for word in wording.words]

    def _label_first(self, word: str) -> str:
        return f"{self.wording.cue.strip()} {word}\n{self.wording.lead.rstrip()}"


class PerLabel(Direct):
    """One yes-or-no question per label. The score is the log-odds of yes."""

    def requests(self, text: str, shots: Sequence[Example]) -> list[Request]:
        yes, no = self.task.answers
        requests = []
        for name, word in self.wording.word_of.items():
            turns = [
                (self.wording.query_about(shot.text, word), yes if name in shot.labels else no)
                for shot in shots
            ]
            requests += self.ask(turns, self.wording.query_about(text, word), (yes, no))
        return requests

    def read(self, responses: Sequence[Any]) -> Any:
        return [yes - no for yes, no in zip(responses[::2], responses[1::2], strict=True)]


class Generation(Direct):
    """The model writes its answer, and the row is the label read from it."""

    def __init__(self, task: TaskSpec, wording: Wording, framing: Framing) -> None:
        super().__init__(task, wording, framing)
        self.parser = AnswerParser(task.answers or wording.words)

    def ask(self, turns: list[tuple[str, str]], query: str, words: Sequence[str]) -> list[Request]:
        return [Request(self.framing.context(self.wording.instruction, turns, query), None)]

    def read(self, responses: Sequence[Any]) -> Any:
        return self.parser.parse(responses[0])


class PerLabelGeneration(Generation, PerLabel):
    def read(self, responses: Sequence[Any]) -> Any:
        """Per label: 1 for yes, 0 for no, or INVALID."""
        return [{0: 1, 1: 0}.get(self.parser.parse(answer), INVALID) for answer in responses]


def method_for(task: TaskSpec, options: Options, framing: Framing) -> Direct:
    generate = options.mode == "generate"
    if task.labels.multilabel:
        kind: type[Direct] = PerLabelGeneration if generate else PerLabel
    else:
        kind = Generation if generate else Channel if options.scoring == "channel" else Direct
    return kind(task, Wording(task, options.template, generate), framing)
