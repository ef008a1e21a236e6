import numpy as np

from textclf_tasks.spec.labels import LabelSpace
from textclf_tasks.systems.baselines.catalog import settings_for
from textclf_tasks.systems.baselines.interface import Job, Labelled


def job(name, texts, gold, test, dev=((), ()), seed=0, **options):
    """A job for a baseline, over three classes."""
    gold = np.array(gold)
    labels = LabelSpace(("a", "b", "c"), multilabel=gold.ndim == 2)
    train, dev = Labelled(texts, gold), Labelled(dev[0], np.array(dev[1]))
    return Job(train, dev, test, labels, labels.metrics[0], seed, settings_for(name, options), "")
