import numpy as np

import textclf_tasks
from textclf_tasks import Predictions


@textclf_tasks.register_sampler("shortest", version=2, seeded=False)
def shortest(pool, item, k, rng):
    return sorted(pool, key=lambda example: (len(example.text), example.id))[:k]


@textclf_tasks.register_sampler("drawn", shared=True)
def drawn(pool, item, k, rng):
    start = int(rng.random() * (len(pool) - k))
    return pool[start : start + k]


@textclf_tasks.register_calibration("halved", probes=["N/A", "nothing"], per_item=True)
def halved(scores, prior):
    return scores - prior / 2


@textclf_tasks.register_system("shared_words", settings={"weight": 1.0}, seeded=False)
def shared_words(job):
    seen = [set() for _ in job.labels.names]
    for text, gold in zip(job.train.texts, job.train.gold, strict=True):
        seen[gold].update(text.lower().split())
    counts = [[len(words & set(text.lower().split())) for words in seen] for text in job.test]
    lengths = [len(text) for text in job.test]
    return Predictions(scores=job.settings["weight"] * np.array(counts), columns={"size": lengths})


@textclf_tasks.register_system("by_length", fits=True, learns_from=["all"], seeded=False)
def by_length(job):
    return lambda texts: Predictions(answers=[len(text) % len(job.labels) for text in texts])
