from dataclasses import replace

import numpy as np

from textclf_tasks import load_task
from textclf_tasks.lab.systems.baselines.registry import BASELINES
from textclf_tasks.lab.systems.baselines.training_data import LabelledTexts, TrainingJob
from textclf_tasks.spec.labels import LabelSpace

DEMO = load_task("textclf_demo")


def job(name, texts, gold, test, dev=((), ()), seed=0, **options):
    """A job for a baseline, over three classes."""
    gold = np.array(gold)
    labels = LabelSpace(("a", "b", "c"), multilabel=gold.ndim == 2)
    return TrainingJob(
        replace(DEMO, labels=labels, metric=labels.metrics[0]),
        LabelledTexts(texts, gold),
        LabelledTexts(dev[0], np.array(dev[1])),
        list(test),
        seed,
        BASELINES.get(name).settings(options),
    )
