"""Fills a template. Substitution is literal: no text is ever read as a template."""

import re
from collections.abc import Sequence
from itertools import islice, zip_longest

import numpy as np

from textclf_tasks.corpora.corpus import MultiColumnText
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.task import Limits, TaskSpec
from textclf_tasks.spec.template import BETWEEN_SHOTS

# Punctuation counts as words do, because it costs as many tokens.
_WORD = re.compile(r"\w+|[^\w\s]")
_PLACEHOLDER = re.compile(r"\{labels?\}")


def shorten(text: str, limits: Limits) -> str:
    """Cuts a text to the limits, alike for every model. Each of its columns is cut alone."""
    if len(text) <= min(limits):
        return text
    if isinstance(text, MultiColumnText):
        return MultiColumnText(shorten(part, limits) for part in text.parts)
    head = text[: limits.max_chars]
    surplus = next(islice(_WORD.finditer(head), limits.max_words, None), None)
    if surplus:
        head = head[: surplus.start()]
    return text if head == text else f"{head.rstrip()}..."


class Wording:
    """A task's template, filled with its label words. A query is `lead`, the text, then `cue`."""

    def __init__(self, task: TaskSpec, options: Options) -> None:
        self.limits = options.limits(task)
        template = self.template = options.resolved_template(task)
        self.words, self.yes_no = options.words(task), task.yes_no
        self.word_of = dict(zip(task.labels.names, self.words, strict=True))
        self.choices = task.yes_no or self.words  # what an answer may be
        self._is_multilabel = task.labels.multilabel
        bare = _listed(self.words, template.words, ())
        # Every word that is scored, and the class that it counts for.
        scored = [*enumerate(self.words), *options.synonyms(task)]
        self.classes, self.scored_words = zip(*scored, strict=True)
        # A last space belongs to the label's first token, and the rest to the prompt.
        self.is_spaced = template.before_label.endswith(" ")
        prompt = template.prompt + template.before_label.removesuffix(" ")
        segments = template.split_prompt(prompt)
        columns = template.columns or ("text",)
        self._placed = [columns.index(name) for name in segments[1::2]]
        parts = [template.instruction, options.generate_line(task), *segments[::2]]
        lists = [bare, ", ".join(task.yes_no) or bare, *[bare] * (len(parts) - 2)]
        # Only the first list of the classes describes them.
        for place, part in enumerate(parts):
            if "{labels}" in part and not (task.yes_no and place == 1):
                lists[place] = _listed(self.words, template.words, template.descriptions)
                break
        instruction, request, *self._parts = zip(parts, lists, strict=True)
        self.instruction = " ".join(filter(None, (_fill(*instruction), _fill(*request))))
        self.lead, *self._between, self.cue = (_fill(*part) for part in self._parts)

    @property
    def quote(self) -> str:
        """The quotation mark that stands on both sides of the text, if there is one."""
        return '"' if self.lead.endswith('"') and self.cue.startswith('"') else ""

    @property
    def cue_alone(self) -> str:
        """The cue as it reads with no text before it."""
        return self.cue.removeprefix(self.quote).lstrip()

    def digest_extras(self) -> list[object]:
        """Returns what the template sets beyond its words, for the prompt's digest; often []."""
        template = self.template
        synonyms = self.scored_words[len(self.words) :]
        extras: list[object] = [synonyms, template.between_shots, self.is_spaced, template.probe]
        extras = [] if extras == [(), BETWEEN_SHOTS, True, ""] else [*extras, self.classes]
        return extras + ([self._placed, self._between] if len(template.columns) > 1 else [])

    def class_scores(self, responses: Sequence[float]) -> list[float]:
        """Returns a score per class or, in a multi-label task, each label's log-odds of yes."""
        if self._is_multilabel:
            return [yes - no for yes, no in zip(responses[::2], responses[1::2], strict=True)]
        if len(responses) == len(self.words):
            return list(responses)
        summed = np.full(len(self.words), -np.inf)
        np.logaddexp.at(summed, list(self.classes), responses)
        return summed.tolist()

    def shown(self, text: str) -> str:
        """Returns all that stands between the lead and the cue."""
        return self._filled(text, self._between)

    def query(self, text: str) -> str:
        return f"{self.lead}{self.shown(text)}{self.cue}"

    def query_about(self, text: str, word: str) -> str:
        lead, *between, cue = (_fill(*part, word) for part in self._parts)
        return f"{lead}{self._filled(text, between)}{cue}"

    def _filled(self, text: str, between: Sequence[str]) -> str:
        cut, columns = shorten(text, self.limits), self.template.columns
        if len(columns) < 2:
            return cut
        parts = cut.parts if isinstance(cut, MultiColumnText) else [cut] * len(columns)  # a probe
        pairs = zip(self._placed, [*between, ""], strict=True)
        return "".join(parts[column] + after for column, after in pairs)


def _fill(wording: str, listed: str, word: str = "{label}") -> str:
    return _PLACEHOLDER.sub(lambda name: word if name[0] == "{label}" else listed, wording)


def _listed(choices: Sequence[str], words: Sequence[str], descriptions: Sequence[str]) -> str:
    """Lists each class's word or letter and, in brackets, what it stands for."""
    entries = []
    for choice, word, description in zip_longest(choices, words, descriptions):
        meaning = ": ".join(filter(None, (word if word != choice else "", description)))
        entries.append(f"{choice} ({meaning})" if meaning else choice)
    return ", ".join(entries)
