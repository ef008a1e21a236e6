"""MR (Pang and Lee 2005) and Subj (Pang and Lee 2004): a file per class, and no official split."""

from functools import partial

from textclf_tasks.corpora.builtin.detokenize import detokenize
from textclf_tasks.corpora.corpus import Example, Splits
from textclf_tasks.corpora.sources import SENT_CONV, Dataset, Files, Source
from textclf_tasks.corpora.splits import with_folds

_HOME = "www.cs.cornell.edu/people/pabo/movie-review-data"
_POLARITY_FILES = {
    "rt-polaritydata/rt-polarity.neg": "negative",
    "rt-polaritydata/rt-polarity.pos": "positive",
}
_SUBJECTIVITY_FILES = {"plot.tok.gt9.5000": "objective", "quote.tok.gt9.5000": "subjective"}
_POLARITY = Source(
    "rt-polaritydata.tar.gz",
    (
        f"https://{_HOME}/rt-polaritydata.tar.gz",
        "https://storage.googleapis.com/seldon-datasets/sentence_polarity_v1/"
        "rt-polaritydata.tar.gz",
    ),
    "a05befe52aafda71d458d188a1c54506a998b1308613ba76bbda2e5029409ce9",
    members=tuple(_POLARITY_FILES),
    content_sha256="d454afc0a068342b0edaf8ebe32dea26f5f3df01b0e949378b4caeed7e2829c0",
)
_SUBJECTIVITY = Source(
    "rotten_imdb.tar.gz",
    (f"http://{_HOME}/rotten_imdb.tar.gz",),
    None,  # none is published
    members=tuple(_SUBJECTIVITY_FILES),
    content_sha256="f83113c65f85acbe0d827d1eeed26911436b88b2d7fbba9fe18c6ae466fe2f1b",
    unpacked={
        "plot.tok.gt9.5000": Source(
            "subj.objective",
            (f"{SENT_CONV}/subj.objective",),
            "5ddc9b44dc60d64d651347fcd7bdd489b0c70661e3f768215c16eea36f51204a",
        ),
        "quote.tok.gt9.5000": Source(
            "subj.subjective",
            (f"{SENT_CONV}/subj.subjective",),
            "73a2dcf8dc3cbcc7f068a70ef9f021c86b2a8e4dac81566b7fd015b3e938f2c5",
        ),
    },
)


def _parse(files: Files, classes: dict[str, str]) -> Splits:
    examples = []
    for name, label in classes.items():
        for number, line in enumerate(files[name].splitlines(), 1):
            text = line.decode("cp1252").strip()
            examples.append(Example(f"{label}-{number}", detokenize(text), label, text))
    return {"test": with_folds(examples)}


MR = Dataset((_POLARITY,), partial(_parse, classes=_POLARITY_FILES), {"test": 10_662})
SUBJ = Dataset((_SUBJECTIVITY,), partial(_parse, classes=_SUBJECTIVITY_FILES), {"test": 10_000})
