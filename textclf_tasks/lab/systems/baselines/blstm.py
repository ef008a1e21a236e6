"""BLSTM-2DCNN (Zhou et al. 2016), and the paper's two simpler models."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from textclf_tasks.lab.systems.baselines.training_data import TrainingJob
from textclf_tasks.lab.systems.baselines.training_loop import TrainingSetup, fit, prepare
from textclf_tasks.lab.systems.baselines.words import Vocabulary

UNITS = 300
FILTERS = 100
L2 = 1e-5
SHORTEST = 4
_REACH = 3  # the further rows that a 3x3 filter and 2x2 pooling read
# AdaDelta moves each weight by about as much, so the 2DCNN's 250,000 features or more would make
# the logits leap. Their weights get this share of the learning rate, chosen on TREC's dev items.
OUTPUT_RATE = 0.003


class BLSTM(nn.Module):
    def __init__(self, vocabulary: Vocabulary, variant: str, length: int, classes: int) -> None:
        super().__init__()
        self.length = length
        self.embedding = nn.Sequential(vocabulary.embedding(frozen=False), nn.Dropout(0.5))
        self.lstm = nn.LSTM(vocabulary.width, UNITS, batch_first=True, bidirectional=True)
        self.lstm_dropout = nn.Dropout(0.2)
        self.dropout: nn.Module = nn.Dropout(0.4)
        self.pooling: nn.Module | None = None
        if variant == "2dpooling":
            self.pooling, self.rows_per_place = nn.MaxPool2d(2), 2
        elif variant == "2dcnn":
            # For speed: tanh keeps the order, so it may follow the pooling, and the dropout comes
            # before the empty places are added. Channels last halves the time on a CPU.
            layers = nn.Conv2d(1, FILTERS, 3), nn.MaxPool2d(2), nn.Tanh(), self.dropout
            self.pooling = nn.Sequential(*layers).to(memory_format=torch.channels_last)
            self.rows_per_place, self.dropout = 4, nn.Identity()
        features = UNITS
        if self.pooling is not None:  # In eval mode, its dropout draws no random numbers.
            features = self.pooling.eval()(torch.zeros(1, 1, length + _REACH, UNITS)).numel()
        self.output = nn.Linear(features, classes)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        words = self.embedding(tokens[:, : self.length])
        lengths = lengths.clamp(max=self.length)
        packed = pack_padded_sequence(words, lengths, batch_first=True, enforce_sorted=False)
        states, (last, _) = self.lstm(packed)
        if self.pooling is None:
            return self.output(self.dropout(self.lstm_dropout(last.sum(dim=0))))
        both, _ = pad_packed_sequence(states, True, total_length=int(lengths.max()) + _REACH)
        matrix = self.lstm_dropout(both[..., :UNITS] + both[..., UNITS:])
        rows = matrix.unfold(1, self.rows_per_place, 2).transpose(2, 3)  # text, place, row, unit
        # Places past a text's end count for nothing, so they are not computed.
        has_words = (2 * torch.arange(rows.shape[1]) < lengths[:, None]).to(rows.device)
        pooled = self.pooling(rows[has_words][:, None]).movedim(1, -1).flatten(1)
        places = pooled.new_zeros(*has_words.shape, pooled.shape[1]).index_put((has_words,), pooled)
        features = places.flatten(1)
        weight = self.output.weight[:, : features.shape[1]]
        return nn.functional.linear(self.dropout(features), weight, self.output.bias)


def train_blstm(job: TrainingJob) -> np.ndarray:
    device = prepare(job)
    vocabulary = Vocabulary(job)
    # The output layer grows with this length, which `max_tokens` has capped.
    length = max(SHORTEST, *map(len, vocabulary.encode(job.train.texts)))
    network = BLSTM(vocabulary, job.settings["variant"], length, len(job.labels)).to(device)
    rate = job.settings["learning_rate"]
    inner = [each for name, each in network.named_parameters() if name != "output.weight"]
    share = OUTPUT_RATE if job.settings["variant"] == "2dcnn" else 1
    output = {"params": [network.output.weight], "lr": rate * share}
    optimizer = torch.optim.Adadelta([{"params": inner}, output], rate, rho=0.95, weight_decay=L2)
    return fit(job, TrainingSetup(network, vocabulary.encode, optimizer))(job.test)
