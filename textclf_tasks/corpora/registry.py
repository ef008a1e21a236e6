"""Loads the corpus that a task's `dataset:` names."""

from functools import cache
from importlib import import_module

from textclf_tasks.corpora.cache import cached_corpus
from textclf_tasks.corpora.corpus import Corpus
from textclf_tasks.corpora.sources import Dataset
from textclf_tasks.errors import choose, unknown
from textclf_tasks.spec.task import TaskSpec

# Where each is declared in `builtin`. A run imports only its own.
DATASETS = {
    "mr": "movie_reviews.MR",
    "sst1": "sst.SST1",
    "sst2": "sst.SST2",
    "subj": "movie_reviews.SUBJ",
    "trec": "trec.TREC",
    "trec_fine": "trec.TREC_FINE",
    "20ng": "newsgroups.NEWSGROUPS",
    "20ng_fine": "newsgroups.NEWSGROUPS_FINE",
    "demo": "demo.DEMO",
}


def builtin_dataset(name: str) -> Dataset:
    module, _, attribute = DATASETS[name].partition(".")
    return getattr(import_module(f"{__package__}.builtin.{module}"), attribute)


def load_corpus(task: TaskSpec) -> Corpus:
    """Returns the task's data. A built-in dataset is downloaded and verified on first use."""
    if not isinstance(task.dataset, str):
        from textclf_tasks.corpora.tables.load import table_corpus

        return table_corpus(task.dataset, task.labels.names)
    name = choose("dataset", task.dataset, DATASETS, f"for {task.name}")
    return _builtin(name, task.labels.names)


@cache
def _builtin(name: str, labels: tuple[str, ...]) -> Corpus:
    corpus = cached_corpus(name, builtin_dataset(name))
    examples = corpus.items("test") + corpus.training(None)
    for label in sorted({example.labels[0] for example in examples} - set(labels)):
        raise unknown("label", label, labels, f"in the {name} data: add it under `labels`")
    return corpus
