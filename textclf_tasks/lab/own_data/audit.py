"""What a task's data and wording hold that could mislead a reader of its scores."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from textclf_tasks.corpora.corpus import Corpus, Example, copy_key, normalise
from textclf_tasks.errors import TextclfError
from textclf_tasks.grouping import grouped
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.prompting.wording import shorten
from textclf_tasks.spec.near_misses import refuse_near_misses
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.task import TaskSpec
from textclf_tasks.spec.template import Template

IMBALANCE = 10  # times as many items in the largest class as in the smallest
RARE = 2
PROMPTS_MEASURED = 2000
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_PLACEHOLDER = re.compile(r"\{[\w. -]{1,80}\}")


class Finding(NamedTuple):
    level: str  # "note", "warning" or "error"
    message: str


def _warning(message: str) -> Finding:
    return Finding("warning", message)


def splits_of(corpus: Corpus) -> dict[str, list[Example]]:
    return {name: corpus.items(name) for name in ("train", "dev", "test") if name in corpus.names}


def class_counts(corpus: Corpus) -> dict[str, Counter[str]]:
    return {
        split: Counter(label for example in examples for label in example.labels)
        for split, examples in splits_of(corpus).items()
    }


def audit_labels(task: TaskSpec, counts: dict[str, Counter[str]]) -> Iterator[Finding]:
    """Yields findings on classes that are probably slips in the data."""
    names, totals = task.labels.names, sum(counts.values(), Counter())
    if rare := [name for name in names if 0 < totals[name] <= RARE]:
        yield _warning(f"classes with {RARE} items or fewer: {_some(rare)}")
    for alike in grouped(names, normalise).values():
        if len(alike) > 1:
            yield _warning(f"classes that differ only in punctuation: {_some(alike)}")
    known = set(map(normalise, names))
    separator = re.compile(r"[;|]|,(?!\d{3}\b)")  # but not that of 1,000
    parts = {name: [normalise(part) for part in separator.split(name)] for name in names}
    if joined := [name for name in names if len(parts[name]) > 1 and known & set(parts[name])]:
        yield _warning(f"classes that look like lists (--multilabel?): {_some(joined)}")
    if len(counts["test"]) == 1 and not task.labels.multilabel:
        yield _warning("every test item has one class; are the test labels hidden?")


def audit_wording(task: TaskSpec) -> Iterator[Finding]:
    """Yields findings on the task's options, label words and templates."""
    try:
        refuse_near_misses(task.defaults, task)
    except TextclfError as error:
        yield Finding("error", str(error))
    words = {word for template in task.templates.values() for word in template.words}
    if numbers := sorted(filter(_NUMBER.fullmatch, words)):
        yield _warning(
            f"label words that are bare numbers, and tell a model nothing: {_some(numbers)}. Give "
            "words under `labels`, or to `textclf new` with --class_names"
        )
    for name, template in task.templates.items():
        layout = template.between_shots + template.before_label + template.probe
        if "\\n" in template.instruction + template.prompt + layout:
            yield _warning(f"template {name}: \\n breaks a line only in double quotes")
        yield from _audit_placeholders(f"template {name}", template, task.text_columns)
        if template.probe:
            yield from _audit_probe(f"template {name}", template)
        if template.was_stripped:
            yield _warning(
                f"template {name}: the spaces or line breaks that end its prompt are dropped; "
                'to keep them, move them to `before_label`, as in before_label: "\\n"'
            )


def _audit_probe(lead: str, template: Template) -> Iterator[Finding]:
    if literal := _PLACEHOLDER.findall(template.probe):
        yield _warning(f"{lead}: the model sees {_some(literal)} in the probe as written")
    is_spaced = template.before_label.endswith(" ")
    if is_spaced and template.probe.endswith(" "):
        yield _warning(f"{lead}: a label brings its own space; drop the probe's last")
    if template.before_label and not is_spaced and not template.probe[-1].isspace():
        yield _warning(
            f"{lead}: nothing parts the probe from a label; end it with {template.before_label!r}"
        )


def _audit_placeholders(lead: str, template: Template, columns: Sequence[str]) -> Iterator[Finding]:
    segments = template.split_prompt(template.prompt)
    found = _PLACEHOLDER.findall(" ".join([template.instruction, *segments[::2]]))
    if literal := [name for name in dict.fromkeys(found) if name not in ("{label}", "{labels}")]:
        offered = ", ".join(f"{{{name}}}" for name in columns)
        yield _warning(
            f"{lead}: the model sees {_some(literal)} as written. A prompt takes {{text}}, "
            f"or else its columns: {offered}"
        )
    if left_out := [name for name in template.columns if name not in segments[1::2]]:
        yield _warning(f"{lead}: columns that the prompt leaves out: {_some(left_out)}")


def audit_data(task: TaskSpec, corpus: Corpus) -> Iterator[Finding]:
    """Yields findings on the classes, duplicates, overlap between splits and shortened texts."""
    splits, counts = splits_of(corpus), class_counts(corpus)
    yield from audit_labels(task, counts)
    for split in (split for split in counts if split != "dev"):
        if absent := [name for name in task.labels.names if not counts[split][name]]:
            yield _warning(f"classes with no {split} item: {_some(absent)}")
    size = len(splits["test"])
    always = [name for name, count in counts["test"].items() if count == size > RARE]
    if always and task.labels.multilabel:
        yield _warning(f"labels that are on in every test item: {_some(always)}")
    by_size = counts["test"].most_common() or [("", 0)]
    (largest, most), (smallest, fewest) = by_size[0], by_size[-1]
    if most > IMBALANCE * fewest:
        yield _warning(
            f"the test classes are unbalanced: {largest} has {most:,} items and {smallest} "
            f"{fewest:,}; read macro_f1 beside accuracy"
        )
    copies: dict[str, dict[str, list[Example]]] = {split: defaultdict(list) for split in splits}
    labels = defaultdict(set)
    for split, examples in splits.items():
        for example in examples:
            text = copy_key(example.text)
            copies[split][text].append(example)
            labels[text].add(example.label)
        if repeats := [each for alike in copies[split].values() for each in alike[1:]]:
            yield _example_warning(repeats, f"duplicates within {split}")
    conflicts = [
        next(by_text[text][0] for by_text in copies.values() if text in by_text)
        for text, seen in labels.items()
        if len(seen) > 1
    ]
    if conflicts:
        yield _example_warning(conflicts, "texts with conflicting labels")
    for first, second in combinations(splits, 2):
        overlap = [text for text in copies[second] if text in copies[first]]
        if shared := [example for text in overlap for example in copies[second][text]]:
            yield _example_warning(shared, f"{second} items that overlap with {first}")
    limits = Options.parse(task).limits(task)
    if cut := sum(shorten(item.text, limits) != item.text for item in splits["test"]):
        yield Finding("note", f"test texts cut by max_words or max_chars: {cut:,}")


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def _example_warning(examples: Sequence[Example], what: str) -> Finding:
    return _warning(f"{what}: {len(examples):,}, such as {examples[0].text[:60]!r}")


def audit_tokens(plan: PromptPlan, tokenizer: Any, max_length: int) -> Iterator[Finding]:
    """Yields findings on the prompt lengths and label tokens of one template."""
    lead = f"template {plan.options.template}"
    items = plan.items[:PROMPTS_MEASURED]
    longest = (
        max(plan.requests(item), key=lambda r: len(r[0]) + len(r[1] or "")) for item in items
    )
    prompts = [context + (ending or "") for context, ending in longest]
    lengths = np.array(list(map(len, tokenizer(prompts, verbose=False).input_ids)))
    over = int((lengths > max_length).sum())
    yield Finding(
        "warning" if over else "note",
        f"{lead} at {plan.shots.count} shots: {len(lengths):,} prompts have a median of "
        f"{np.median(lengths):.0f} tokens and at most {lengths.max():,}"
        + (f"; {over:,} are over the limit of {max_length:,} so a run would stop" if over else ""),
    )
    words = plan.task.yes_no or plan.methods[0].wording.scored_words
    is_ended = plan.options.ends_labels(plan.task)
    tokens = {word: tokenizer.encode(f" {word}", add_special_tokens=False) for word in words}
    for first, second in combinations(sorted(words, key=lambda word: len(tokens[word])), 2):
        if tokens[first] == tokens[second]:
            yield Finding(
                "error", f"{lead}: {first!r} and {second!r} collide: their tokens are equal"
            )
        elif tokens[first] == tokens[second][: len(tokens[first])] and not is_ended:
            yield _warning(
                f"{lead}: {second!r} starts with {first!r}, so it can never win without label_end"
            )
    if lost := [word for word in words if tokenizer.unk_token_id in tokens[word]]:
        yield _warning(f"{lead}: words with an unknown token: {_some(lost)}")
    shortest = min(map(len, tokens.values()))
    if longer := [word for word in words if len(tokens[word]) > shortest]:
        yield Finding("note", f"{lead}: more tokens, and so less probability, for {_some(longer)}")
