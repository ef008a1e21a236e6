"""The Stanford Sentiment Treebank (Socher et al. 2013), with five classes and with two."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import partial

from textclf_tasks.corpora.builtin.detokenize import detokenize
from textclf_tasks.corpora.corpus import Example, Splits
from textclf_tasks.corpora.sources import Dataset, Files, Source
from textclf_tasks.corpora.splits import stratified_order

_TREES = Source(
    "trainDevTestTrees_PTB.zip",
    (
        "https://nlp.stanford.edu/sentiment/trainDevTestTrees_PTB.zip",
        "https://raw.githubusercontent.com/Shawn1993/cnn-text-classification-pytorch/"
        "555a0d9d2cf74b0322a3366da927cc0d61dda171/trainDevTestTrees_PTB.zip",
    ),
    "5c613a4f673fc74097d523a2c83f38e0cc462984d847b82c7aaf36b01cbbbfcc",
)
_FIVE = ("very_negative", "negative", "neutral", "positive", "very_positive")
_TWO = ("negative", "negative", None, "positive", "positive")
# Not \s or split(): three leaves hold a no-break space.
_NODE = re.compile(r"\((\d) ([^()]*)|\)")


def phrases(tree: str) -> Iterator[tuple[str, int]]:
    """Yields the text and rating of every node of a parse tree; the whole sentence comes last."""
    leaves: list[str] = []
    open_nodes = []
    for rating, leaf in _NODE.findall(tree):
        if rating:
            open_nodes.append((len(leaves), int(rating)))
            if leaf:
                leaves.append(leaf)
        else:
            start, closed = open_nodes.pop()
            yield " ".join(leaves[start:]), closed


def _parse(files: Files, classes: tuple[str | None, ...]) -> Splits:
    splits = {}
    training_phrases: dict[str, int] = {}
    with zipfile.ZipFile(io.BytesIO(files[_TREES.name])) as archive:
        for split in ("train", "dev", "test"):
            sentences = []
            for number, line in enumerate(archive.read(f"trees/{split}.txt").splitlines(), 1):
                nodes = list(phrases(line.decode()))
                text, rating = nodes[-1]
                if label := classes[rating]:
                    sentences.append(Example(f"{split}-{number}", detokenize(text), label, text))
                if split == "train":
                    training_phrases.update(nodes)
            splits[split] = stratified_order(sentences)
    # No prompt shows a phrase, so they stay tokenised.
    splits["phrases"] = [
        Example(f"phrase-{number}", text, label, text)
        for number, (text, rating) in enumerate(training_phrases.items(), 1)
        if (label := classes[rating])
    ]
    return splits


SST1 = Dataset(
    (_TREES,),
    partial(_parse, classes=_FIVE),
    {"train": 8544, "dev": 1101, "test": 2210, "phrases": 159_274},
)
SST2 = Dataset(
    (_TREES,),
    partial(_parse, classes=_TWO),
    {"train": 6920, "dev": 872, "test": 1821, "phrases": 77_616},
)
