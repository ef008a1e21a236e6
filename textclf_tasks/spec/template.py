"""The wordings of a task: its templates, their automatic variants, and encoders' prompts."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from textclf_tasks.errors import TextclfError, choose
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.fields import Fields

MAX_CLASS_WORDS = 100
BETWEEN_SHOTS, BEFORE_LABEL = "\n\n", " "
TEMPLATE_KEYS = (
    *("instruction", "prompt", "words", "generate", "descriptions"),
    *("between_shots", "before_label", "probe"),
)

Words = Mapping[str, object]  # by class: a word, or a list of them


@dataclass(frozen=True)
class Template:
    instruction: str
    prompt: str
    words: tuple[str, ...]  # one per class
    generate: str = ""  # in place of the task's
    descriptions: tuple[str, ...] = ()  # one per class, if {labels} shows any
    # Further words, each after its class's number. They are scored, and never shown.
    synonyms: tuple[tuple[int, str], ...] = ()
    between_shots: str = BETWEEN_SHOTS
    before_label: str = BEFORE_LABEL
    probe: str = ""  # what PMI conditions on, in place of the cue
    columns: tuple[str, ...] = ()  # all of the task's, if the prompt places them one by one
    was_stripped: bool = field(default=False, compare=False)

    def split_prompt(self, prompt: str) -> list[str]:
        """Splits a prompt into its fixed wording and, at the odd places, the names of its texts."""
        return re.split(rf"\{{({'|'.join(map(re.escape, self.columns or ['text']))})\}}", prompt)


def parse_template(
    block: object,
    words: Words,
    described: tuple[str, ...],
    columns: Sequence[str],
    multilabel: bool,
    where: str,
) -> Template:
    fields = Fields(block, TEMPLATE_KEYS, where)
    prompt = fields.text("prompt").rstrip()
    placed = _placed_columns(prompt, columns, where)
    if ("{label}" in prompt) != multilabel:
        raise TextclfError(
            f"the prompt of {where} must hold {{label}}: each label is asked about in turn"
            if multilabel
            else f"the prompt of {where} holds {{label}}, but the label word is added after it"
        )
    by_class = words_by_class(fields, words)
    synonyms = tuple(
        (number, word) for number, class_words in enumerate(by_class) for word in class_words[1:]
    )
    if synonyms and multilabel:
        raise TextclfError(
            f"a multi-label task takes one word for each label, and {where} has more"
        )
    return Template(
        fields.text("instruction", "").strip(),
        prompt,
        tuple(class_words[0] for class_words in by_class),
        fields.text("generate", "").strip(),
        described if _shows_descriptions(fields) else (),
        synonyms,
        _text_or_empty(fields, "between_shots", BETWEEN_SHOTS),
        _text_or_empty(fields, "before_label", BEFORE_LABEL),
        fields.text("probe", ""),
        placed,
        prompt != fields.text("prompt"),
    )


def _placed_columns(prompt: str, columns: Sequence[str], where: str) -> tuple[str, ...]:
    """Returns all the columns if the prompt places them one by one, or () if it uses {text}."""
    named = [name for name in columns if f"{{{name}}}" in prompt]
    is_a_column = "text" in columns and len(columns) > 1
    if not named or ("{text}" in prompt and not is_a_column):
        check_once(columns[0] if is_a_column else "text", prompt, where)
        return ()
    for name in named:
        check_once(name, prompt, where)
    return tuple(columns)


def check_once(placeholder: str, prompt: str, where: str) -> None:
    if prompt.count(f"{{{placeholder}}}") != 1 or f"{{{{{placeholder}}}}}" in prompt:
        raise TextclfError(
            f"the prompt of {where} must hold {{{placeholder}}} once, in single braces"
        )


def words_by_class(fields: Fields, inherited: Words) -> list[list[str]]:
    """Returns each class's words: those under the block's `words`, or else the task's."""
    where, found = fields.where, []
    reworded = {
        choose("label", name, inherited, f"in {where}"): word
        for name, word in fields.block("words", {}).items()
    }
    owners: dict[str, str] = {}
    for name, given in {**inherited, **reworded}.items():
        words = given if isinstance(given, list) else [given]
        if not words or not all(isinstance(word, str) and word.strip() for word in words):
            raise TextclfError(f"label {name!r} needs a word in {where}")
        if len(words) > MAX_CLASS_WORDS:
            raise TextclfError(f"label {name!r} has over {MAX_CLASS_WORDS} words in {where}")
        found.append(list(dict.fromkeys(word.strip() for word in words)))
        for word in found[-1]:
            if (other := owners.setdefault(word.casefold(), name)) != name:
                raise TextclfError(f"{other!r} and {name!r} share the word {word!r} in {where}")
    return found


def _text_or_empty(fields: Fields, key: str, default: str) -> str:
    """Returns the key's text, where an empty text is a value and not a missing one."""
    return fields.text(key, "") if key in fields.values else default


def _shows_descriptions(template: Fields) -> bool:
    if isinstance(template.get("descriptions", True), Mapping):
        raise TextclfError(
            f"'descriptions' in {template.where} is true or false; write the descriptions "
            "themselves at the top level, beside `labels:`"
        )
    return template.flag("descriptions", True)


# The three kinds of change are those of Sclar et al. 2024.
_SEPARATORS = (": ", ":", " : ", ":: ", "::", "::: ", " - ", "- ", " ", "\t", "\n\t", "\n    ")
_JOINS = ("\n", " \n", "\n ", "; \n", " ", "  ", ", ", " -- ", " || ", " <sep> ")
_CASES: tuple[Callable[[str], str], ...] = (str, str.title, str.upper, str.lower)
_FIELD = re.compile(r"(?P<name>[^\W\d_][\w ]{0,30}):(?: |$)")
_JOIN = re.compile(r"\n+|(?<=\{text\}) ")
_UNRELATED = ("foo", "bar", "baz", "qux", "zot", "wug", "dax", "fep")


@lru_cache(maxsize=64)
def formats_of(template: Template) -> list[Template]:
    """Returns the template and then every distinct format of it, in a fixed random order."""
    lines, found = _JOIN.split(template.prompt), {}
    for separator, join, case in product(_SEPARATORS, _JOINS, _CASES):
        parts, before_label = list(lines), template.before_label
        for number, line in enumerate(lines):
            if field := _FIELD.match(line):
                parts[number] = case(field["name"]) + separator + line[field.end() :]
                if field.end() == len(line) and number == len(lines) - 1:
                    parts[number], before_label = case(field["name"]), separator
        prompt = join.join(parts)
        found[prompt + before_label] = replace(template, prompt=prompt, before_label=before_label)
    found.pop(template.prompt + template.before_label, None)
    return [template, *(found[key] for key in sorted(found, key=digest))]


@lru_cache(maxsize=64)
def with_unrelated_words(template: Template) -> Template:
    """Returns the template with nonsense label words (Wei et al. 2023). None starts another."""
    words = list(_UNRELATED)
    if len(template.words) > len(words):
        sounds = product("gkmnprstvj", "aeiou", "gkmnpv", "aeiou", "bdz")
        words += sorted(map("".join, sounds), key=digest)
    return replace(
        template, words=tuple(words[: len(template.words)]), synonyms=(), descriptions=()
    )


@lru_cache(maxsize=64)
def numbered_template(classes: int) -> Template:
    """Returns HELMET's form (Yen et al. 2024). A task's own wording might name a class.

    All numbers have as many digits, so that none starts another.
    """
    first = next(start for start in (0, 10, 100, 1000) if classes <= max(9 * start, 10))
    return Template(
        "",
        "{text}\nlabel:",
        tuple(str(first + number) for number in range(classes)),
        "Label the last text as the examples are labelled. Answer with one of these numbers and "
        "nothing else: {labels}.",
    )


DEFAULT_PROMPTS = {
    "nli": "This text is about {label}.",
    "embedding": "This text is about {label}.",
    "masked_lm": "{text} This is about {label}.",
}
ANSWER_EACH_LABEL = ("nli",)  # The others only rank them.


class EncoderPrompt(NamedTuple):
    prompt: str
    words: tuple[str, ...]  # one per class

    def sentences(self) -> list[str]:
        return [self.prompt.replace("{label}", word) for word in self.words]


def digest_of_wordings(wordings: Sequence[EncoderPrompt]) -> str:
    digests = [digest(list(each)) for each in wordings]
    return digest(digests) if digests[1:] else digests[0]


def parse_encoder_prompts(
    blocks: Mapping[str, object], words: Words, where: str
) -> dict[str, tuple[EncoderPrompt, ...]]:
    """Returns each encoder's wordings. Several take turns by block, as templates do."""
    place = f"under 'rivals' in {where}"
    given = {choose("rival", name, DEFAULT_PROMPTS, place): blocks[name] for name in blocks}
    found = {}
    for name, default in DEFAULT_PROMPTS.items():
        listed = given.get(name) or {}
        found[name] = tuple(
            _encoder_prompt(block, default, words, f"rival {name!r} of {where}")
            for block in (listed if isinstance(listed, list) else [listed])
        )
    return found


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
    return EncoderPrompt(
        prompt, tuple(class_words[0] for class_words in words_by_class(fields, words))
    )
