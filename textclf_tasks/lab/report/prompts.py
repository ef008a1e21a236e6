"""A run's exact prompt for its first item, made again from its task."""

from typing import Any, NamedTuple

from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.runs.lookup import TaskLookup, has_users_sampler, plan_of
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.prompting.chat import Messages
from textclf_tasks.prompting.decision_questions import QUESTIONS, as_text
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.prompting.shots import ORDER_COLUMN

_MOST_CHARACTERS = 8000
_MOST_ENDINGS = 30


class Prompt(NamedTuple):
    text: str
    note: str


class PromptCache:
    """Rebuilds each distinct prompt once, since most runs of a report share theirs."""

    def __init__(self, lookup: TaskLookup) -> None:
        self._lookup = lookup
        self._cache: dict[str, Prompt] = {}

    def of(self, run: Run) -> Prompt | None:
        signature = run.signature
        if not signature.mode_info.prompted:
            return None
        chosen = list(run.columns.get(ORDER_COLUMN, ())[:1])  # by the model
        key = repr((run.config, signature.data, signature.prompt, run.ids[0], chosen))
        if key not in self._cache:
            try:
                self._cache[key] = self._prompt(run)
            except TextclfError as error:
                self._cache[key] = Prompt("", f"It cannot be shown: {error}.")
        return self._cache[key]

    def _prompt(self, run: Run) -> Prompt:
        if not (data := self._lookup.of(run)):
            raise TextclfError("the task's data is not at hand")
        if has_users_sampler(run):
            raise TextclfError("a plug-in chose its shots; `textclf show` prints it")
        config = run.config
        framing = Framing(_as_turns if config.chat else None, config.multiturn)
        plan, item = plan_of(run, data, framing), data.items[run.ids[0]]
        if "shot_encoder" in config.options:  # A record must not make us load a model.
            raise TextclfError("an encoder chose its shots; `textclf show` prints it")
        plan.shots.restore([item], run.columns)
        requests = plan.requests(item)
        text = requests[0].context
        endings = [repr(ending) for context, ending in requests if context == text and ending]
        if run.signature.mode_info.decides:
            text += f"\n\n{as_text(plan.generation_for(item)[QUESTIONS])}"
        notes = [f"For item {run.ids[0]}."]
        if endings:
            notes.append(f"Scored after it: {', '.join(endings[:_MOST_ENDINGS])}.")
        if len({request.context for request in requests}) > 1:
            notes.append("The item has a prompt like it for each other label.")
        if config.chat:
            notes.append("The model's own chat template stands in place of the roles in brackets.")
        if config.has_system_instruction:
            notes.append("A system instruction came first, of which the record has only a digest.")
        if (extra := len(text) - _MOST_CHARACTERS) > 0:
            half = _MOST_CHARACTERS // 2
            gap = f"[... {extra:,} characters; see textclf show ...]"
            text = f"{text[:half]}\n{gap}\n{text[-half:]}"
        return Prompt(text, " ".join(notes))


def _as_turns(messages: Messages, add_generation_prompt: bool = True, **_: Any) -> str:
    turns = "".join(f"[{each['role']}]\n{each['content']}\n\n" for each in messages)
    return f"{turns}[assistant]\n" if add_generation_prompt else turns
