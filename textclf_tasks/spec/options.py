"""A run's options, each declared once. Signatures, flags, axes and row names follow from here."""

import difflib
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields, replace
from string import ascii_uppercase
from typing import Any

from textclf_tasks.errors import TextclfError, choose
from textclf_tasks.spec.conflicts import conflict_in
from textclf_tasks.spec.fields import as_flag, as_integer
from textclf_tasks.spec.labels import one_starts_another
from textclf_tasks.spec.option import Changes, Form, Option, declare
from textclf_tasks.spec.plugins import Piece, Registry
from textclf_tasks.spec.rewording import formats_of, with_unrelated_words
from textclf_tasks.spec.seams import (
    AS_SAMPLED,
    CALIBRATIONS,
    DECODINGS,
    GLOBAL_ENTROPY,
    LETTERS,
    LOCAL_ENTROPY,
    MODES,
    OWN_WORDS,
    SAMPLERS,
    SCORINGS,
    SENTENCE_ENCODER,
    SHOT_LABELS,
    UNRELATED,
    WORDS,
    Mode,
)
from textclf_tasks.spec.task import ALL, NO_CUT, Limits, TaskSpec, as_limit
from textclf_tasks.spec.template import Template

DEFAULT_SEED = 1234  # lm-eval's own few-shot seed
MAX_ORDER = 10_000
PLUGIN_KEY = "plugin"  # in lm-eval's --metadata


class OptionConflict(TextclfError):
    """Options that are each valid, but mean nothing together."""


def _template(task: TaskSpec, given: Any) -> str:
    return choose("template", given, task.templates, f"for {task.name}")


def _order(_: TaskSpec, given: Any) -> int:
    order = as_integer("order", given)
    if order > MAX_ORDER:
        raise TextclfError(f"order must be from 0 to {MAX_ORDER:,}, not {order}")
    return order


def _percent(_: TaskSpec, given: Any) -> int:
    digits = str(given).strip().removesuffix("%").strip()
    if not digits.isdecimal() or len(digits) > 3 or int(digits) > 100:
        raise TextclfError(f"percent_correct must be a whole number from 0 to 100, not {given!r}")
    return int(digits)


def _format_number(options: "Options", task: TaskSpec) -> int | None:
    """After a template's last format, the numbers start again."""
    number = options.prompt_format
    return (number and number % len(formats_of(task.templates[options.template]))) or None


def _thresholds(task: TaskSpec, given: Any) -> tuple[float, ...] | None:
    if not task.labels.multilabel:
        return None
    names = task.labels.names
    if not isinstance(given, Mapping):
        given = dict.fromkeys(names, given)
    cutoffs = dict.fromkeys(names, 0.5)
    for label, value in given.items():
        name = choose("label", label, names, "in thresholds")
        try:
            cutoffs[name] = float(value)
        except (TypeError, ValueError):
            cutoffs[name] = -1
        if not 0 <= cutoffs[name] <= 1:
            raise TextclfError(f"the threshold of {name!r} must be from 0 to 1, not {value!r}")
    return tuple(cutoffs.values())


def _scores_classes(options: "Options", task: TaskSpec) -> bool:
    return not options.generates and not task.labels.multilabel


def _signed_end(options: "Options", task: TaskSpec) -> bool | None:
    if options.ends_labels(task):
        return True
    return False if replace(options, label_end=None).ends_labels(task) else None


def _limit(name: str, unit: str) -> Any:
    def sign(options: "Options", task: TaskSpec) -> int | str | None:
        limit = getattr(options.limits(task), name)
        if limit == getattr(task, name):
            return None
        return ALL if limit == NO_CUT else limit

    return declare(
        None,
        Changes.PROMPT,
        f"cut texts at this many {unit}, or all for no cut",
        lambda _, given: as_limit(name, given),
        row=f"{name}={{}}",
        sign=sign,
    )


@dataclass(frozen=True)
class Options:
    template: str = declare(MISSING, Changes.PROMPT, "the wording", _template, axis="templates")
    split: str = declare("test", Changes.ITEMS, "the items to score", ("test", "dev"))
    sampler: str = declare(
        "balanced", Changes.SHOTS, "how shots are chosen", SAMPLERS, axis="samplers", row="{} shots"
    )
    per_class: bool = declare(
        False,
        Changes.SHOTS,
        "count the shots of each class",
        lambda _, given: as_flag("per_class", given),
        form=Form.SWITCH,
        applies=lambda *_: False,  # The signature has the total.
    )
    order: int | None = declare(
        None, Changes.SHOTS, "orders of the same shots", _order, axis="orders", form=Form.COUNT
    )
    shot_labels: str = declare(
        "gold", Changes.SHOTS, "the labels that shots show", SHOT_LABELS, row="{} labels"
    )
    mode: str = declare("logprob", Changes.PROMPT, "how the model answers", MODES, row="{}")
    scoring: str = declare(
        "direct", Changes.PROMPT, "what is scored", SCORINGS, row="{}", applies=_scores_classes
    )
    calibration: str = declare(
        "none",
        Changes.DECISION,
        "how scores are adjusted",
        CALIBRATIONS,
        row="{}",
        applies=_scores_classes,
    )
    decoding: str = declare(
        "flat",
        Changes.DECISION,
        "how a class tree is read",
        DECODINGS,
        row="{}",
        applies=lambda options, task: _scores_classes(options, task) and bool(task.labels.parents),
    )
    thresholds: tuple[float, ...] | None = declare(
        None, Changes.DECISION, "when a label is on", _thresholds, form=Form.BLOCK, row="thresholds"
    )
    label_end: bool | None = declare(
        None,
        Changes.PROMPT,
        "true or false: also score the answer's end; default: if one label starts another",
        lambda _, given: as_flag("label_end", given),
        row="label_end={}",
        sign=_signed_end,
    )
    max_words: int | None = _limit("max_words", "words")
    max_chars: int | None = _limit("max_chars", "characters")
    ask_for: str | None = declare(
        None,
        Changes.PROMPT,
        "add the task's `generate:` line, which asks for a label's word or for its letter",
        (WORDS, LETTERS),
        row="asks for {}",
        applies=lambda options, _: not (options.generates and options.ask_for == WORDS),
    )
    constrain: bool = declare(
        False,
        Changes.PROMPT,
        "have a chat API write nothing but a label, by a JSON schema",
        lambda _, given: as_flag("constrain", given),
        form=Form.SWITCH,
        row="constrained",
        signs_default=False,
    )
    shot_encoder: str = declare(
        SENTENCE_ENCODER,
        Changes.SHOTS,
        "the sentence encoder of the embedding sampler",
        lambda _, given: str(given).strip(),
        row="shots by {}",
        applies=lambda *_: False,  # The shots sign it, with its revision.
    )
    percent_correct: int = declare(
        100,
        Changes.SHOTS,
        "how many of the shots, in percent, keep their label; the rest get a wrong one",
        _percent,
        row="{}% correct",
        signs_default=False,
    )
    ordering: str = declare(
        AS_SAMPLED,
        Changes.PROMPT,
        "have the model choose the order of the shots, with no labels",
        (AS_SAMPLED, GLOBAL_ENTROPY, LOCAL_ENTROPY),
        row="{}",
        signs_default=False,
    )
    label_words: str = declare(
        OWN_WORDS,
        Changes.PROMPT,
        "the template's words, or unrelated ones such as foo and bar",
        (OWN_WORDS, UNRELATED),
        row="{} words",
        signs_default=False,
    )
    prompt_format: int | None = declare(
        None,
        Changes.PROMPT,
        "formats of the template, which differ in separators, spacing and case",
        lambda _, given: as_integer("prompt_format", given),
        axis="formats",
        form=Form.COUNT,
        sign=_format_number,
    )

    @classmethod
    def parse(cls, task: TaskSpec, metadata: Mapping[str, Any] | None = None) -> "Options":
        """The options in `metadata`, over the task's own. Other keys are left alone."""
        merged = {**task.defaults, **(metadata or {})}
        values = {
            name: option.parse(name, task, merged[name])
            for name, option in OPTIONS.items()
            if merged.get(name) is not None
        }
        options = cls(**{"template": task.default_template, **values})
        if conflict := conflict_in(options, task):
            raise OptionConflict(f"{conflict} ({task.name})")
        return options

    @property
    def generates(self) -> bool:
        return self.answers.writes

    @property
    def answers(self) -> Mode:
        return MODES[self.mode]

    def departs_in(self, name: str) -> bool:
        return bool(getattr(self, name) != DEFAULTS[name])

    def wording(self, task: TaskSpec) -> Template:
        """The template, in the format and with the words that these options ask for."""
        template = task.templates[self.template]
        if number := _format_number(self, task):
            template = formats_of(template)[number]
        return with_unrelated_words(template) if self.label_words == UNRELATED else template

    def request(self, task: TaskSpec) -> str:
        """The line that asks for a label, if the prompt has one."""
        line = task.templates[self.template].generate or task.generate
        return line if self.generates or self.ask_for else ""

    def words(self, task: TaskSpec) -> tuple[str, ...]:
        """What stands for each class in an answer."""
        words = self.wording(task).words
        return tuple(ascii_uppercase[: len(words)]) if self.ask_for == LETTERS else words

    def synonyms(self, task: TaskSpec) -> tuple[tuple[int, str], ...]:
        return () if self.ask_for == LETTERS else self.wording(task).synonyms

    def ends_labels(self, task: TaskSpec) -> bool:
        if self.answers.replies or SCORINGS[self.scoring].label_first:
            return False
        for given in (self.label_end, task.defaults.get("label_end")):
            if given is not None:
                return as_flag("label_end", given)
        others = (word for _, word in self.synonyms(task))
        return one_starts_another(task.answers or (*self.words(task), *others))

    def limits(self, task: TaskSpec) -> Limits:
        """A limit that is not given grows with the other, or it would still cut the text."""
        words, chars = self.max_words or task.max_words, self.max_chars or task.max_chars
        growth = max(words / task.max_words, chars / task.max_chars, 1)
        is_uncut = NO_CUT in (self.max_words, self.max_chars)

        def in_step(limit: int) -> int:
            return NO_CUT if is_uncut else min(round(limit * growth), NO_CUT)

        return Limits(self.max_words or in_step(words), self.max_chars or in_step(chars))

    def signed(self, task: TaskSpec, *changes: Changes) -> dict[str, Any]:
        """The signature's fields for the options that change these things."""
        return {
            name: option.signed(name, self, task)
            for name, option in OPTIONS.items()
            if option.changes in changes and option.applies(self, task)
            if option.signs_default or self.departs_in(name)
        }

    def pieces(self) -> dict[str, Piece]:
        """The registered functions that these options name, by option."""
        return {
            name: option.values.get(getattr(self, name))
            for name, option in OPTIONS.items()
            if isinstance(option.values, Registry)
        }


OPTIONS: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(Options)}
DEFAULTS = {each.name: each.default for each in fields(Options)}


def near_misses(metadata: Mapping[str, Any]) -> dict[str, str]:
    """Keys that look like a mistyped option, each with the option that it resembles."""
    misses = {key: "--num_fewshot" for key in ("shots", "num_fewshot") if key in metadata}
    for key in metadata:
        close = difflib.get_close_matches(
            str(key).casefold(), [*OPTIONS, PLUGIN_KEY], n=1, cutoff=0.8
        )
        if close and key != close[0] and key not in ("model", "encoding", "max_workers"):
            misses[key] = close[0]
    return misses


def ignored_keys(metadata: Mapping[str, Any]) -> list[str]:
    return [
        f"{key!r} under metadata is ignored; is it {option!r}?"
        for key, option in near_misses(metadata).items()
    ]
