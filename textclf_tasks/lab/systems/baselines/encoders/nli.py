"""Entailment of a hypothesis for each class (Yin et al. 2019)."""

import numpy as np
from scipy.special import log_softmax

from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.systems.baselines.encoders.loading import load_encoder
from textclf_tasks.lab.systems.baselines.neural.loop import max_length
from textclf_tasks.lab.systems.interface import Job

_PURPOSE = "an entailment model, such as facebook/bart-large-mnli"


def nli(job: Job) -> np.ndarray:
    encoder = load_encoder(job, "AutoModelForSequenceClassification", _PURPOSE)
    names = {name.casefold(): int(n) for n, name in encoder.model.config.id2label.items()}
    entails = next((n for name, n in names.items() if name.startswith("entail")), None)
    if entails is None:
        raise TextclfError(
            f"{job.settings['encoder']} is not {_PURPOSE}: its classes are {', '.join(names)}"
        )
    hypotheses = job.task.encoder_prompts["nli"][job.turn].sentences()
    encoded = encoder.tokenizer(
        [text for text in job.test for _ in hypotheses],
        hypotheses * len(job.items),
        truncation="only_first",
        max_length=max_length(encoder.tokenizer, encoder.model),
        split_special_tokens=True,
    )
    inputs = [dict(zip(encoded, row, strict=True)) for row in zip(*encoded.values(), strict=True)]
    logits: np.ndarray = np.zeros((len(inputs), len(names)))
    for number, row in encoder.logits(inputs):
        logits[number] = row.tolist()
    logits = logits.reshape(len(job.items), len(hypotheses), -1)
    if not job.labels.multilabel:
        return log_softmax(logits[..., entails], axis=1)
    fallback = 0 if entails else -1
    denies = next((n for name, n in names.items() if name.startswith("contra")), fallback)
    return logits[..., entails] - logits[..., denies]
