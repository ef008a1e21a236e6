"""What a decision API is asked about a text, and the class scores in its reply."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from textclf_tasks.corpora.corpus import Example
from textclf_tasks.prompting.replies import Reason, Reply
from textclf_tasks.prompting.shuffles import shuffled
from textclf_tasks.prompting.wording import Wording, shorten
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.task import TaskSpec

QUESTIONS = "questions"  # the one setting of a request, whose context is the text
LEAST_PROBABILITY = 1e-8  # stands for a rounded 0, and is about what float32 tells from 1
_TIE_BREAK = 1e-4

# `question`, and `options` with their descriptions. A yes-or-no one also names its `label`.
Question = dict[str, Any]


class DecisionQuestions:
    """Asks in one template's label words. `texts` are all those of the split that get them."""

    def __init__(self, task: TaskSpec, wording: Wording, texts: Iterable[str]) -> None:
        self._task, self._wording = task, wording
        # Not the split's own order, in which the classes alternate.
        self._places = {text: place for place, text in enumerate(sorted(set(texts), key=digest))}
        self._meanings = {}
        for number, name in enumerate(task.labels.names):
            others = ", ".join(word for of, word in wording.template.synonyms if of == number)
            lines = [
                *wording.template.descriptions[number : number + 1],
                others and f"Also: {others}",
            ]
            self._meanings[name] = "\n".join(filter(None, lines))

    @property
    def digest(self) -> str:
        task = self._task
        shown = [task.question, self._wording.word_of, self._meanings, task.labels.parents]
        return digest([*shown, task.max_words, task.max_chars])

    def about(self, text: str, shots: Sequence[Example]) -> list[Question]:
        word_of, question = self._wording.word_of, self._task.question

        def described(name: str, applies: bool = True) -> str | None:
            texts = (each.text for each in shots if (name in each.labels) == applies)
            quoted = [
                json.dumps(shorten(t, self._wording.limits), ensure_ascii=False) for t in texts
            ]
            lines = [self._meanings[name] if applies else "", *(f"Example: {t}" for t in quoted)]
            return "\n".join(filter(None, lines)) or None

        if not self._task.labels.multilabel:
            options = [(word_of[name], described(name)) for name in self._order(text)]
            return [{"question": question, "options": options}]
        return [
            {
                "question": question.replace("{label}", word),
                "label": word,
                "options": [("true", described(name)), ("false", described(name, False))],
            }
            for name, word in word_of.items()
        ]

    def _order(self, text: str) -> list[str]:
        """Among as many texts as there are classes, each class stands once in each place."""
        names = sorted(self._task.labels.names)
        place = self._places.get(text, int(digest(text), 16))
        square, row = divmod(place, len(names))
        order = list(shuffled(names, f"options/{square}"))
        return order[row:] + order[:row]

    def read(self, replies: Sequence[Reply]) -> dict[str, Any]:
        """Returns an item's `scores`, and why it is `invalid`, if it is."""
        (reply,), words = replies, self._wording.words
        logprobs = {} if reply.refusal else dict(reply.top)
        if self._task.labels.multilabel:
            scores = [_log_odds(logprobs[w]) if w in logprobs else -math.inf for w in words]
        else:
            scores = [logprobs.get(word, -math.inf) for word in words]
            if logprobs.get(reply.text) == max(scores) and scores.count(max(scores)) > 1:
                scores[words.index(reply.text)] += _TIE_BREAK
        unanswered = Reason.REFUSED if logprobs else reply.refusal or Reason.EMPTY
        return {"scores": scores, "invalid": int(unanswered if -math.inf in scores else 0)}


def _log_odds(logprob: float) -> float:
    return logprob - math.log(max(-math.expm1(logprob), LEAST_PROBABILITY))


def as_text(questions: Sequence[Question]) -> str:
    """Lays the questions out for a reader."""
    lines = []
    for each in questions:
        lines.append(each["question"])
        for option, description in each["options"]:
            lines += [f"- {option}", *(f"    {line}" for line in (description or "").splitlines())]
    return "\n".join(lines)
