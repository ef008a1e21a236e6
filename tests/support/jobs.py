from dataclasses import replace

import numpy as np

from textclf_tasks import Options, load_task
from textclf_tasks.corpora.corpus import Item
from textclf_tasks.lab.systems.baselines.baseline import BASELINES
from textclf_tasks.lab.systems.interface import Job, LabelledTexts
from textclf_tasks.spec.labels import LabelSpace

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
        train=LabelledTexts(texts, gold),
        dev=LabelledTexts(dev[0], np.array(dev[1])),
        settings=BASELINES.get(name).settings(options),
    )
