"""A small topic task that ships in the package. A language model wrote and labelled it."""

from pathlib import Path

from textclf_tasks.corpora.corpus import Example, Splits
from textclf_tasks.corpora.sources import Dataset, Files
from textclf_tasks.corpora.splits import stratified_order


def _parse(_: Files) -> Splits:
    splits: Splits = {"train": [], "dev": [], "test": []}
    lines = Path(__file__).with_suffix(".tsv").read_text(encoding="utf-8").splitlines()
    for number, line in enumerate(lines, 1):
        split, label, text = line.split("\t")
        splits[split].append(Example(f"demo-{number}", text, label, text))
    return {split: stratified_order(examples) for split, examples in splits.items()}


DEMO = Dataset((), _parse, {"train": 32, "dev": 16, "test": 100})
