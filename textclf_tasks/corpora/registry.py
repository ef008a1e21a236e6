"""From a task's `dataset:` to its corpus."""

from functools import cache

from textclf_tasks.corpora.corpus import Corpus
from textclf_tasks.corpora.demo import DEMO
from textclf_tasks.corpora.movie_reviews import MR, SUBJ
from textclf_tasks.corpora.newsgroups import NEWSGROUPS, NEWSGROUPS_FINE
from textclf_tasks.corpora.prepared import prepared
from textclf_tasks.corpora.sst import SST1, SST2
from textclf_tasks.corpora.tables import table_corpus
from textclf_tasks.corpora.trec import TREC, TREC_FINE
from textclf_tasks.errors import choose, unknown
from textclf_tasks.spec.task import TaskSpec

DATASETS = {
    "mr": MR,
    "sst1": SST1,
    "sst2": SST2,
    "subj": SUBJ,
    "trec": TREC,
    "trec_fine": TREC_FINE,
    "20ng": NEWSGROUPS,
    "20ng_fine": NEWSGROUPS_FINE,
    "demo": DEMO,
}


def load_corpus(task: TaskSpec) -> Corpus:
    """The task's data. A built-in dataset is downloaded and verified on first use."""
    if not isinstance(task.dataset, str):
        return table_corpus(task.dataset, task.labels.names)
    name = choose("dataset", task.dataset, DATASETS, f"for {task.name}")
    return _builtin(name, task.labels.names)


@cache
def _builtin(name: str, labels: tuple[str, ...]) -> Corpus:
    corpus = prepared(name, DATASETS[name])
    examples = corpus.items("test") + corpus.training(None)
    for label in sorted({example.labels[0] for example in examples} - set(labels)):
        raise unknown("label", label, labels, f"in the {name} data: add it under `labels`")
    return corpus
