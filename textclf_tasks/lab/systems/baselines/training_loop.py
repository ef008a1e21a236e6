"""The training loop that every neural baseline shares."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm.auto import tqdm

from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.systems.baselines.training_data import Classify, TrainingJob
from textclf_tasks.lab.systems.meter import size_of
from textclf_tasks.scoring.decisions import Decision
from textclf_tasks.scoring.metrics import measure

_BATCHES_SORTED_TOGETHER = 20
_SCORING_BATCH = 64

Tokens = list[list[int]]


@dataclass
class TrainingSetup:
    """What `fit` trains with. The network maps padded token ids and their lengths to logits."""

    network: torch.nn.Module
    encode: Callable[[Sequence[str]], Tokens]
    optimizer: torch.optim.Optimizer
    padding: int = 0
    schedule: Callable[[float], float] = lambda progress: 1.0  # scales the learning rate
    before_step: Callable[[], object] = lambda: None  # may change the gradients
    after_step: Callable[[], object] = lambda: None  # may change the weights
    sort_batches: bool = False  # by length, where padding costs much


def prepare(job: TrainingJob) -> torch.device:
    """Seeds torch, and returns the device to train on."""
    torch.manual_seed(job.seed)
    torch.backends.cudnn.deterministic = True
    try:
        device = torch.device(job.device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise TextclfError(f"cannot use the device {job.device!r}; try cpu or cuda") from error
    return device


def max_length(tokenizer: Any, model: Any) -> int:
    """Returns an encoder's token limit. Only RoBERTa's tokenizer knows it skips two positions."""
    return min(tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", 10**6))


def warm_up_and_decay(warmup: float, progress: float) -> float:
    if progress < warmup:
        return progress / warmup
    return max(0.0, 1 - progress) / max(1 - warmup, 1e-9)


def class_weights(gold: np.ndarray) -> np.ndarray:
    """Returns items / (classes x class size) for each item, or if multi-label for each label."""
    if gold.ndim == 2:
        sizes = np.where(gold == 1, gold.sum(axis=0), len(gold) - gold.sum(axis=0))
        return len(gold) / (2 * sizes)
    sizes = np.bincount(gold)
    return len(gold) / (np.count_nonzero(sizes) * sizes[gold])


def loss_of(logits: Tensor, gold: Tensor, weights: Tensor, focal: float) -> Tensor:
    if gold.dim() == 2:
        losses = functional.binary_cross_entropy_with_logits(logits, gold.float(), reduction="none")
    else:
        losses = functional.cross_entropy(logits, gold, reduction="none")
    if focal:  # Lin et al. 2017. The floor keeps the gradient finite for exponents below 1.
        losses = losses * (-torch.expm1(-losses)).clamp(min=1e-12) ** focal
    return (weights * losses).mean()


def fit(job: TrainingJob, setup: TrainingSetup) -> Classify:
    """Trains the network, and returns `classify` for the epoch with the best dev score."""
    network, settings = setup.network, job.settings
    train, dev = setup.encode(job.train.texts), setup.encode(job.dev.texts)
    gold = job.train.gold
    weights = class_weights(gold) if settings["class_weights"] else np.ones(gold.shape)
    generator = np.random.default_rng(job.seed)
    steps = settings["epochs"] * math.ceil(len(train) / settings["batch_size"])
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        setup.optimizer, lambda step: setup.schedule((step + 0.5) / steps)
    )
    best_score, best_epoch, best_weights = -1.0, 0, {}
    with tqdm(total=steps, desc="Training", unit="step", leave=False, mininterval=1) as progress:
        for epoch in range(settings["epochs"]):
            network.train()
            for rows in _batches(train, settings["batch_size"], setup.sort_batches, generator):
                logits = _logits(setup, train, rows)
                targets = torch.from_numpy(gold[rows]).to(logits.device)
                row_weights = torch.from_numpy(weights[rows]).to(logits)
                setup.optimizer.zero_grad()
                loss_of(logits, targets, row_weights, settings["focal"]).backward()
                setup.before_step()
                setup.optimizer.step()
                setup.after_step()
                scheduler.step()
                progress.update()
            if not dev:
                continue
            pred = Decision(job.labels).predict(_scores(job, setup, dev))
            score = measure(job.metric, job.dev.gold, pred, job.labels).value
            progress.set_postfix_str(f"dev {job.metric} {score:.3f} after epoch {epoch + 1}")
            if score > best_score:
                best_score, best_epoch = score, epoch
                trained = (pair for pair in network.named_parameters() if pair[1].requires_grad)
                best_weights = {name: weight.detach().clone() for name, weight in trained}
            elif epoch - best_epoch >= settings["patience"]:
                break
    network.load_state_dict(best_weights, strict=False)
    job.meter.ready(size_of(network), next(network.parameters()).device)
    return lambda texts: _scores(job, setup, setup.encode(texts))


def _batches(
    tokens: Tokens, size: int, sort: bool, generator: np.random.Generator
) -> list[list[int]]:
    order = generator.permutation(len(tokens)).tolist()
    if sort:
        for start in range(0, len(order), size * _BATCHES_SORTED_TOGETHER):
            span = slice(start, start + size * _BATCHES_SORTED_TOGETHER)
            order[span] = sorted(order[span], key=lambda row: len(tokens[row]))
    starts = generator.permutation(range(0, len(order), size))
    return [order[start : start + size] for start in starts]


def _logits(setup: TrainingSetup, tokens: Tokens, rows: Sequence[int]) -> Tensor:
    lengths = [len(tokens[row]) for row in rows]
    longest = max(lengths)
    padded = [tokens[row] + [setup.padding] * (longest - len(tokens[row])) for row in rows]
    device = next(setup.network.parameters()).device
    return setup.network(torch.tensor(padded, device=device), torch.tensor(lengths))


@torch.no_grad()
def _scores(job: TrainingJob, setup: TrainingSetup, tokens: Tokens) -> np.ndarray:
    setup.network.eval()
    order = np.argsort([len(each) for each in tokens], kind="stable")
    batches = np.split(order, range(_SCORING_BATCH, len(order), _SCORING_BATCH))
    logits = torch.cat([_logits(setup, tokens, rows.tolist()) for rows in batches])
    if not logits.isfinite().all():
        raise TextclfError("training diverged; lower --learning_rate")
    scores = logits if job.labels.multilabel else logits.log_softmax(dim=-1)
    return scores.cpu().numpy()[np.argsort(order)]
