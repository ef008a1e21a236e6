"""Writes a user's files and their task."""

import random
from pathlib import Path

from support.command import HEAD


def noise(count, seed=0):
    """Rows of random words, whose labels mean nothing."""
    rng = random.Random(seed)
    texts = (" ".join(f"w{rng.randrange(10**6)}" for _ in range(4)) for _ in range(count))
    return [(text, "ab"[number % 2]) for number, text in enumerate(texts)]


def save_rows(name, rows):
    lines = "".join(f"{text},{label}\n" for text, label in [("text", "label"), *rows])
    Path(name).write_text(lines, encoding="utf-8")


def by_hand(keys="train: data.csv"):
    """Writes own.yaml, without what `textclf new` would add."""
    Path("own.yaml").write_text(
        f"task: own\n{HEAD}dataset: {{{keys}, text: text, label: label}}\nmetric: acc\n"
        "labels: {a: a, b: b}\ndefault_template: minimal\n"
        'templates: {minimal: {prompt: "Text: {text}\\nLabel:"}}\nmetadata: {version: 1}\n'
    )
    return "own.yaml"
