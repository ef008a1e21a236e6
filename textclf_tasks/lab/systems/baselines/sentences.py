"""Classifiers over sentence embeddings: frozen, or tuned as SetFit (Tunstall et al. 2022)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax
from sentence_transformers.util import batch_to_device
from sklearn.linear_model import LogisticRegression
from tqdm.auto import tqdm

from textclf_tasks.lab.systems.baselines.classical import Score, classifier
from textclf_tasks.lab.systems.baselines.training_data import Classify, LabelledTexts, TrainingJob
from textclf_tasks.lab.systems.baselines.training_loop import prepare, warm_up_and_decay
from textclf_tasks.lab.systems.meter import size_of
from textclf_tasks.prompting.embeddings import sentence_encoder, unit_vectors

COSINE_SCALE = 20  # as most sentence encoders are trained


def embedding(job: TrainingJob) -> Classify:
    encoder = sentence_encoder(job.settings["encoder"], str(prepare(job)))
    job.meter.ready(size_of(encoder.model), encoder.model.device)

    def embed(texts: Sequence[str]) -> np.ndarray:
        vectors, saved = encoder.encode_memoised(texts)
        job.meter.seconds += saved
        return vectors

    if not job.task.encoder_prompts:
        return _regression(job, embed)
    sentences = job.task.encoder_prompts["embedding"][job.turn].sentences()
    if len(job.train):  # Each class's sentence is one more example of it.
        gold = np.eye(len(sentences), dtype=int) if job.labels.multilabel else range(len(sentences))
        train = LabelledTexts([*sentences, *job.train.texts], np.r_[gold, job.train.gold])
        return _regression(replace(job, train=train), embed)
    classes = embed(sentences)
    return lambda texts: log_softmax(COSINE_SCALE * embed(texts) @ classes.T, axis=1)


def setfit(job: TrainingJob) -> Classify:
    device, settings, texts = prepare(job), job.settings, job.train.texts
    model = sentence_encoder(settings["encoder"], str(device)).load()
    torch.manual_seed(job.seed)
    generator = np.random.default_rng(job.seed)
    drawn = contrastive_pairs(job.train.gold, settings["pairs"], generator)
    pairs = generator.permutation(list(drawn))
    batches = np.split(pairs, range(settings["batch_size"], len(pairs), settings["batch_size"]))
    optimizer = torch.optim.AdamW(model.parameters(), settings["learning_rate"], fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: warm_up_and_decay(settings["warmup"], (step + 0.5) / len(batches))
    )
    prompt = model.prompts.get(model.default_prompt_name)
    model.train()
    for batch in tqdm(batches, desc="Training", unit="step", leave=False, mininterval=1):
        rows, places = np.unique(batch[:, :2].ravel(), return_inverse=True)
        features = batch_to_device(model.preprocess([texts[n] for n in rows], prompt), device)
        vectors = model(features)["sentence_embedding"][places]
        cosines = torch.cosine_similarity(vectors[::2], vectors[1::2])
        optimizer.zero_grad()
        (cosines - torch.tensor(batch[:, 2]).to(cosines)).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    job.meter.ready(size_of(model), device)
    return _regression(job, partial(unit_vectors, model))


def contrastive_pairs(
    gold: np.ndarray, count: int, generator: np.random.Generator
) -> Iterator[tuple[int, int, int]]:
    """Pairs each shot with `count` that share a label with it (1), and `count` that do not (0)."""
    for row, label in enumerate(gold):
        is_alike = (
            gold == label if gold.ndim == 1 else (gold @ label > 0) | (gold == label).all(axis=1)
        )
        for target, partners in enumerate(map(np.flatnonzero, (~is_alike, is_alike))):
            for other in generator.choice(partners, count) if len(partners) else ():
                yield row, int(other), target


def _regression(job: TrainingJob, embed: Classify) -> Classify:
    def fit(train: Any, gold: np.ndarray, weights: Any) -> Score:
        model = LogisticRegression(C=job.settings["c"], max_iter=1000)
        return model.fit(train, gold, weights).predict_log_proba

    return classifier(job, fit, embed(job.train.texts), embed)
