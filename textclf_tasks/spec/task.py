"""A task as its YAML file declares it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from textclf_tasks.errors import TextclfError, choose
from textclf_tasks.spec.fields import Fields, as_integer
from textclf_tasks.spec.labels import MAX_CLASSES, LabelSpace, parse_tree
from textclf_tasks.spec.template import (
    EncoderPrompt,
    Template,
    Words,
    parse_encoder_prompts,
    parse_template,
)

if TYPE_CHECKING:
    from textclf_tasks.spec.table_source import TableSource

TASK_CLASS = "textclf_tasks.harness.task.ClassificationTask"
HARNESS_KEYS = ("task", "class", "task_alias", "tag", "num_fewshot", "metadata")
OWN_KEYS = (
    *("extends", "title", "about", "dataset", "metric", "labels", "descriptions", "tree"),
    *("answers", "max_words", "max_chars", "generate", "default_template", "templates", "rivals"),
    *("items_per_shot_set", "question"),
)

ANY_QUESTION = "Which label fits this text best?"
ALL = "all"
NO_CUT = 10**9  # more than any text holds


class Limits(NamedTuple):
    """The most words and characters of a text that a prompt shows."""

    max_words: int
    max_chars: int


def as_limit(name: str, value: object) -> int:
    if str(value).strip().casefold() == ALL:
        return NO_CUT
    try:
        return min(as_integer(name, value, minimum=1), NO_CUT)
    except TextclfError:
        raise TextclfError(f"{name} must be a whole number from 1, or all, not {value!r}") from None


@dataclass(frozen=True)
class TaskSpec:
    name: str
    title: str
    version: int
    dataset: "str | TableSource"  # the name of a built-in dataset, or the user's own data
    metric: str
    labels: LabelSpace
    templates: Mapping[str, Template]
    default_template: str
    max_words: int
    max_chars: int
    generate: str  # asks for a label in generate mode
    yes_no: tuple[str, ...]  # the words for yes and no, in a multi-label task
    defaults: Mapping[str, Any]  # options set in the file's `metadata`
    path: Path | None = field(default=None, compare=False)
    about: str = ""  # a sentence for a report's reader
    encoder_prompts: Mapping[str, tuple[EncoderPrompt, ...]] = field(default_factory=dict)
    items_per_shot_set: int = 0  # the blocks of a few-shot run that asks for none; 0 for one set
    question: str = ""  # what a decision API is asked

    def wordings(self, encoder: str, has_blocks: bool) -> tuple[EncoderPrompt, ...]:
        """Returns the wordings that take turns for a baseline. Without blocks it gets the first."""
        return self.encoder_prompts.get(encoder, ())[: None if has_blocks else 1]

    @property
    def text_columns(self) -> tuple[str, ...]:
        return ("text",) if isinstance(self.dataset, str) else self.dataset.text


def parse_task(config: Mapping[str, Any], path: Path | None) -> TaskSpec:
    where = str(path or config.get("task", "the task"))
    fields = Fields(config, HARNESS_KEYS + OWN_KEYS, where)
    dataset, multilabel = fields.get("dataset"), False
    columns: tuple[str, ...] = ()
    if not isinstance(dataset, str):
        from textclf_tasks.spec.table_source import parse_table_source

        dataset = parse_table_source(dataset, path.parent if path else None, where)
        columns, multilabel = dataset.text, bool(dataset.label_separator)
    words = _label_words(fields)
    if multilabel and "tree" in fields:
        raise TextclfError(f"{where} cannot have both a tree and several labels an item")
    names = tuple(words)
    parents = parse_tree(fields.get("tree"), names, where) if "tree" in fields else ()
    labels = LabelSpace(names, parents, multilabel)
    described = _descriptions(fields, names)
    templates = {
        name: parse_template(
            block, words, described, columns, multilabel, f"template {name!r} of {where}"
        )
        for name, block in fields.block("templates").items()
    }
    if not templates:
        raise TextclfError(f"{where} needs at least one template")
    default = fields.text("default_template", next(iter(templates)))
    default = choose("default_template", default, templates, f"in {where}")
    metadata = fields.block("metadata", {})
    version = Fields({"version": metadata.pop("version", 1)}, ["version"], where).integer("version")
    headlines = [name for name in labels.metrics if name != "hamming_loss"]
    default_words = dict(zip(names, templates[default].words, strict=True))
    return TaskSpec(
        name=fields.text("task"),
        title=fields.text("title", fields.text("task")),
        version=version,
        dataset=dataset,
        metric=choose("metric", fields.text("metric", headlines[0]), headlines, f"in {where}"),
        labels=labels,
        templates=templates,
        default_template=default,
        max_words=as_limit(f"'max_words' in {where}", fields.get("max_words", 200)),
        max_chars=as_limit(f"'max_chars' in {where}", fields.get("max_chars", 1200)),
        generate=fields.text("generate", "").strip(),
        yes_no=_yes_no(fields) if multilabel else (),
        defaults=metadata,
        path=path,
        about=fields.text("about", "").strip(),
        encoder_prompts=parse_encoder_prompts(fields.block("rivals", {}), default_words, where),
        items_per_shot_set=as_integer(
            f"'items_per_shot_set' in {where}", fields.get("items_per_shot_set", 0)
        ),
        question=_question(fields, multilabel),
    )


def _label_words(fields: Fields) -> Words:
    words: dict[str, Any]
    if isinstance(fields.get("labels"), list):
        words = {name: name for name in fields.texts("labels")}
    else:
        words = {name: word or name for name, word in fields.block("labels").items()}
    for name, word in words.items():
        if isinstance(word, Mapping):
            raise TextclfError(
                f"label {name!r} in {fields.where} takes one word; describe it under "
                "`descriptions:`, and put a word that holds a colon in quotes"
            )
        if not isinstance(name, str) or not isinstance(word, str | list):
            raise TextclfError(f"label {name!r} in {fields.where} must be text; put it in quotes")
    if not 2 <= len(words) <= MAX_CLASSES:
        raise TextclfError(f"{fields.where} needs 2 to {MAX_CLASSES:,} labels, not {len(words):,}")
    return words


def _descriptions(fields: Fields, names: tuple[str, ...]) -> tuple[str, ...]:
    where = f"under 'descriptions' in {fields.where}"
    texts = dict.fromkeys(names, "")
    for name, text in fields.block("descriptions", {}).items():
        if not isinstance(text, str):
            raise TextclfError(f"{name!r} {where} must be text; put it in quotes")
        texts[choose("label", name, names, where)] = " ".join(text.split())
    return tuple(texts.values()) if any(texts.values()) else ()


def _question(fields: Fields, multilabel: bool) -> str:
    default = "Is this text about {label}?" if multilabel else ANY_QUESTION
    question = fields.text("question", default).strip()
    if ("{label}" in question) != multilabel or "{text}" in question or "{labels}" in question:
        needs = "{label}, and no other" if multilabel else "no"
        raise TextclfError(
            f"'question' in {fields.where} must hold {needs} placeholder, since the text and the "
            "options are sent apart from it"
        )
    return question


def _yes_no(fields: Fields) -> tuple[str, ...]:
    words = tuple(fields.texts("answers"))
    if len(words) != 2 or words[0].casefold() == words[1].casefold():
        raise TextclfError(f"'answers' in {fields.where} must be two words, as in [yes, no]")
    return words
