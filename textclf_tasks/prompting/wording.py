"""Fills a template. Substitution is literal: no text is ever read as a template."""

import re
from itertools import islice

from textclf_tasks.spec.options import Options
from textclf_tasks.spec.task import Limits, TaskSpec

# Punctuation counts as words do, because it costs as many tokens.
_WORD = re.compile(r"\w+|[^\w\s]")
_PLACEHOLDER = re.compile(r"\{labels?\}")


def shorten(text: str, limits: Limits) -> str:
    """The text within the limits, cut alike for every model."""
    if len(text) <= min(limits):
        return text
    head = text[: limits.max_chars]
    surplus = next(islice(_WORD.finditer(head), limits.max_words, None), None)
    if surplus:
        head = head[: surplus.start()]
    return text if head == text else f"{head.rstrip()}..."


class Wording:
    def __init__(self, task: TaskSpec, options: Options) -> None:
        self.limits = options.limits(task)
        chosen = task.templates[options.template]
        self.words, self.answers = chosen.words, task.answers
        self.word_of = dict(zip(task.labels.names, self.words, strict=True))
        self._listed = ", ".join(self.words)
        self._parts = chosen.prompt.split("{text}")
        asked = ", ".join(task.answers) or self._listed
        request = task.generate.replace("{labels}", asked) if options.generates else ""
        self.instruction = " ".join(filter(None, (self._fill(chosen.instruction), request)))
        self.lead, self.cue = map(self._fill, self._parts)

    def shown(self, text: str) -> str:
        return shorten(text, self.limits)

    def query(self, text: str) -> str:
        return f"{self.lead}{self.shown(text)}{self.cue}"

    def query_about(self, text: str, word: str) -> str:
        lead, cue = (self._fill(part, word) for part in self._parts)
        return f"{lead}{self.shown(text)}{cue}"

    def _fill(self, wording: str, word: str = "{label}") -> str:
        return _PLACEHOLDER.sub(
            lambda name: word if name[0] == "{label}" else self._listed, wording
        )
