"""The two formats of decision APIs, which give each option of a question a probability."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from textclf_tasks.backends.hosted.responses import (
    MALFORMED,
    Failure,
    FailureKind,
    failure_in,
    reply_fields,
)
from textclf_tasks.prompting.decision_questions import LEAST_PROBABILITY, Question
from textclf_tasks.prompting.replies import FILTERED, FINISHED, Reply

OPENAI, SYSTEM_ONE = "openai", "systemone"
_ABOUT_OPTIONS = re.compile(r"\b(options?|choices|criteria|slots|questions)\b", re.I)
_FEWER = (
    "vLLM and Ollama take 26 options, and the hosted services about 255. Use a task with fewer "
    "classes, another server, or --mode generate"
)


def _for_openai(text: str, questions: Mapping[str, Question]) -> dict[str, Any]:
    asked: list[dict[str, Any]] = []
    for name, each in questions.items():
        if "label" in each:  # It has no field for what yes and no mean.
            meanings = (f"If {value}:\n{meaning}" for value, meaning in each["options"] if meaning)
            instructions = "\n\n".join([each["question"], *meanings])
            asked.append({"type": "predicate", "name": name, "instructions": instructions})
            continue
        choices = [
            {"value": value} | ({"description": meaning} if meaning else {})
            for value, meaning in each["options"]
        ]
        asked.append(
            {"type": "choice", "name": name, "instructions": each["question"], "choices": choices}
        )
    return {"input": text, "questions": asked}


def _for_system_one(text: str, questions: Mapping[str, Question]) -> dict[str, Any]:
    asked = {}
    for name, each in questions.items():
        kind, criteria = "noul" if "label" in each else "choice", dict(each["options"])
        if kind == "noul":
            criteria = {value: meaning for value, meaning in criteria.items() if meaning}
        asked[name] = {"type": kind, "instructions": each["question"]}
        asked[name] |= {"criteria": criteria} if criteria else {}
    return {"state": text, "questions": asked}


class DecisionApi(NamedTuple):
    path: str
    other: str  # the format to try if the server lacks this one
    build: Callable[[str, Mapping[str, Question]], dict[str, Any]]

    def body(self, model: str, text: str, questions: Sequence[Question]) -> dict[str, Any]:
        return {"model": model, **self.build(text, _named(questions))}

    def explained(self, failure: Failure) -> Failure:
        """Returns what an error means on this route."""
        said = str(failure).partition("\n")[0]
        if failure.status in (404, 405):
            fix = f"If it has no route {self.path}, try decision_api={self.other} in model_args"
            return failure.reworded(f"{said}\n  {fix}; or else check model and base_url.")
        if (
            failure.status in (400, 422)
            and failure.finish == FILTERED
            and _ABOUT_OPTIONS.search(said)
        ):
            return Failure(FailureKind.EVERY_ITEM, f"{said}\n  If these are too many: {_FEWER}.")
        if failure.status == 502:  # OpenRouter's refusal, if it lasts while others are answered
            return Failure(failure.kind, said, failure.wait, finish=FILTERED)
        return failure


DECISION_APIS = {
    OPENAI: DecisionApi("/decisions", SYSTEM_ONE, _for_openai),
    SYSTEM_ONE: DecisionApi("/systemone", OPENAI, _for_system_one),
}


def _named(questions: Sequence[Question]) -> dict[str, Question]:
    return {f"question_{number}": each for number, each in enumerate(questions, 1)}


def parse_decision(response: Any, questions: Sequence[Question]) -> Reply:
    """Returns a reply in either format. `top` has each option, or each label that is answered."""
    choice, shares = "", {}
    try:
        if response.get("error"):
            raise failure_in(200, response, {}, {})
        named, answers, fields = _named(questions), response["answers"], reply_fields(response)
        if isinstance(answers, list):  # in the questions' order
            answers = dict(zip(named, answers, strict=True))
        for name, question in named.items():
            if (answer := answers[name]).get("type") == "refusal":
                continue
            if "label" in question:
                shares[question["label"]] = answer.get("noul", answer.get("probability"))
                continue
            choice, shares = answer["choice"], answer["probabilities"]
            if isinstance(shares, list):
                shares = {each["value"]: each["probability"] for each in shares}
            if shares.keys() != dict(question["options"]).keys() or choice not in shares:
                counts = f"{len(shares):,} options, which are not the {len(question['options']):,}"
                said = (
                    f"the server scored {counts} that it was sent. If these are too many: {_FEWER}"
                )
                raise Failure(FailureKind.EVERY_ITEM, said, billed=Reply(**fields))
        # Each may be rounded to two places.
        adds_up = not choice or abs(sum(shares.values()) - 1) < 0.01 + 0.005 * len(shares)
        if not (adds_up and all(0 <= share <= 1.01 for share in shares.values())):
            said = f"the server sent numbers that are no probabilities: {str(shares)[:200]}"
            raise Failure(FailureKind.THIS_REQUEST, said, billed=Reply(**fields))
    except MALFORMED:
        said = f"the server sent status 200 and no decision: {str(response)[:200]!r}"
        raise Failure(FailureKind.TRANSIENT, said, billed=Reply()) from None
    top = [(key, math.log(min(max(p, LEAST_PROBABILITY), 1))) for key, p in shares.items()]
    top.sort(key=lambda each: -each[1])
    return Reply(choice, FINISHED if top else FILTERED, tuple(top), **fields)
