"""TREC question classification (Li and Roth 2002)."""

from functools import partial

from textclf_tasks.corpora.builtin.detokenize import detokenize
from textclf_tasks.corpora.corpus import Example, Splits
from textclf_tasks.corpora.sources import SENT_CONV, Dataset, Files, Source
from textclf_tasks.corpora.splits import hold_out, stratified_order

_HOME = "https://cogcomp.seas.upenn.edu/Data/QA/QC"
_TRAIN = Source(
    "train_5500.label",
    (f"{_HOME}/train_5500.label", f"{SENT_CONV}/TREC.train"),
    "9e4c8bdcaffb96ed61041bd64b564183d52793a8e91d84fc3a8646885f466ec3",
)
_TEST = Source(
    "TREC_10.label",
    (f"{_HOME}/TREC_10.label", f"{SENT_CONV}/TREC.test"),
    "033f22c028c2bbba9ca682f68ffe204dc1aa6e1cf35dd6207f2d4ca67f0d0e8e",
)


def _questions(data: bytes, part: str, fine: bool) -> list[Example]:
    examples = []
    for number, line in enumerate(data.splitlines(), 1):
        label, question = line.decode("latin-1").strip().split(" ", 1)
        label = label if fine else label.split(":")[0]
        examples.append(Example(f"{part}-{number}", detokenize(question), label, question))
    return examples


def _parse(files: Files, fine: bool) -> Splits:
    train, dev = hold_out(_questions(files[_TRAIN.name], "train", fine), 0.1)
    test = stratified_order(_questions(files[_TEST.name], "test", fine))
    return {"train": train, "dev": dev, "test": test}


_SIZES = {"train": 4907, "dev": 545, "test": 500}
TREC = Dataset((_TRAIN, _TEST), partial(_parse, fine=False), _SIZES)
TREC_FINE = Dataset((_TRAIN, _TEST), partial(_parse, fine=True), _SIZES)
