"""The wording that an encoder is given for a task's classes."""

from collections.abc import Mapping
from typing import NamedTuple

from textclf_tasks.errors import TextclfError, choose
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.fields import Fields
from textclf_tasks.spec.template import Words, check_once, words_by_class

DEFAULT_PROMPTS = {
    "nli": "This text is about {label}.",
    "embedding": "This text is about {label}.",
    "masked_lm": "{text} This is about {label}.",
}
ANSWER_EACH_LABEL = ("nli",)  # The others only rank them.


class EncoderPrompt(NamedTuple):
    prompt: str
    words: tuple[str, ...]  # one per class

    @property
    def signed(self) -> str:
        return digest(list(self))

    def sentences(self) -> list[str]:
        return [self.prompt.replace("{label}", word) for word in self.words]


def parse_encoder_prompts(
    blocks: Mapping[str, object], words: Words, where: str
) -> dict[str, EncoderPrompt]:
    place = f"under 'rivals' in {where}"
    given = {choose("rival", name, DEFAULT_PROMPTS, place): blocks[name] for name in blocks}
    return {
        name: _encoder_prompt(given.get(name) or {}, default, words, f"rival {name!r} of {where}")
        for name, default in DEFAULT_PROMPTS.items()
    }


def _encoder_prompt(block: object, default: str, words: Words, where: str) -> EncoderPrompt:
    fields = Fields(block, ("prompt", "words"), where)
    prompt = fields.text("prompt", default).strip()
    check_once("label", prompt, where)
    if "{text}" in default:
        check_once("text", prompt, where)
    elif "{text}" in prompt:
        raise TextclfError(f"the prompt of {where} describes a class, so it takes no {{text}}")
    if any(isinstance(each, list) for each in fields.block("words", {}).values()):
        raise TextclfError(f"{where} takes one word or phrase for each label, not a list")
    return EncoderPrompt(prompt, tuple(own[0] for own in words_by_class(fields, words)))
