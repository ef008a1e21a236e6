from dataclasses import replace

import numpy as np

from textclf_tasks import Options, load_task
from textclf_tasks.corpora.corpus import Item
from textclf_tasks.spec.labels import LabelSpace
from textclf_tasks.systems.interface import Job, Labelled
from textclf_tasks.systems.learners import LEARNERS

DEMO = load_task("textclf_demo")


def job(name, texts, gold, test, dev=((), ()), seed=0, **options):
    """A job for a baseline, over three classes."""
    gold = np.array(gold)
    labels = LabelSpace(("a", "b", "c"), multilabel=gold.ndim == 2)
    return Job(
        replace(DEMO, labels=labels, metric=labels.metrics[0]),
        Options.parse(DEMO),
        [Item(str(number), text, text) for number, text in enumerate(test)],
        seed,
        train=Labelled(texts, gold),
        dev=Labelled(dev[0], np.array(dev[1])),
        settings=LEARNERS.get(name).settings(options),
    )
