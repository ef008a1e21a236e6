"""BLSTM-2DCNN (Zhou et al. 2016), and the paper's two simpler models."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from textclf_tasks.systems.baselines.neural.loop import Learner, fit_and_score, prepare
from textclf_tasks.systems.baselines.neural.words import Vocabulary
from textclf_tasks.systems.interface import Job

UNITS = 300
FILTERS = 100
L2 = 1e-5
SHORTEST = 4  # what a 3x3 filter and 2x2 pooling need


class BLSTM(nn.Module):
    def __init__(self, vocabulary: Vocabulary, variant: str, length: int, classes: int) -> None:
        super().__init__()
        self.length = length
        self.embedding = nn.Sequential(vocabulary.embedding(frozen=False), nn.Dropout(0.5))
        self.lstm = nn.LSTM(
            vocabulary.embeddings.shape[1], UNITS, batch_first=True, bidirectional=True
        )
        self.lstm_dropout = nn.Dropout(0.2)
        self.pooling = None
        features = UNITS
        if variant != "blstm":
            convolution = [nn.Conv2d(1, FILTERS, 3), nn.Tanh()] if variant == "2dcnn" else []
            self.pooling = nn.Sequential(*convolution, nn.MaxPool2d(2), nn.Flatten())
            features = self.pooling(torch.zeros(1, 1, length, UNITS)).shape[1]
        self.output = nn.Sequential(nn.Dropout(0.4), nn.Linear(features, classes))

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        words = self.embedding(tokens[:, : self.length])
        lengths = lengths.clamp(max=self.length)
        states, (last, _) = self.lstm(
            pack_padded_sequence(words, lengths, True, enforce_sorted=False)
        )
        if self.pooling is None:
            return self.output(self.lstm_dropout(last.sum(dim=0)))
        both, _ = pad_packed_sequence(states, batch_first=True, total_length=self.length)
        matrix = self.lstm_dropout(both[..., :UNITS] + both[..., UNITS:])
        return self.output(self.pooling(matrix[:, None]))


def train_blstm(job: Job) -> np.ndarray:
    device = prepare(job)
    vocabulary = Vocabulary(job)
    # The output layer grows with this length, which `max_tokens` has capped.
    length = max(SHORTEST, *map(len, vocabulary.encode(job.train.texts)))
    network = BLSTM(vocabulary, job.settings["variant"], length, len(job.labels)).to(device)
    optimizer = torch.optim.Adadelta(
        network.parameters(), job.settings["learning_rate"], rho=0.95, weight_decay=L2
    )
    return fit_and_score(job, Learner(network, vocabulary.encode, optimizer))
