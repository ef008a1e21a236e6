"""The convolutional network of Kim 2014."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from textclf_tasks.lab.systems.baselines.training_data import TrainingJob
from textclf_tasks.lab.systems.baselines.training_loop import TrainingSetup, fit, prepare
from textclf_tasks.lab.systems.baselines.words import Vocabulary

HEIGHTS = (3, 4, 5)
FILTERS = 100
MAX_NORM = 3  # of each class's output weights
# Whether each channel's embeddings are frozen.
_CHANNELS = {
    "rand": [False],
    "static": [True],
    "non-static": [False],
    "multichannel": [True, False],
}


class TextCNN(nn.Module):
    def __init__(self, vocabulary: Vocabulary, variant: str, classes: int) -> None:
        super().__init__()
        self.channels = nn.ModuleList(map(vocabulary.embedding, _CHANNELS[variant]))
        self.convolutions = nn.ModuleList(
            nn.Conv1d(vocabulary.width, FILTERS, height, padding=height - 1) for height in HEIGHTS
        )
        self.dropout = nn.Dropout(0.5)
        self.output = nn.Linear(FILTERS * len(HEIGHTS), classes)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        # Each filter is applied to both channels and the results added: the same as adding first.
        channels = torch.stack([channel(tokens) for channel in self.channels])
        words = channels.sum(dim=0).transpose(1, 2)
        lengths = lengths.to(tokens.device)[:, None, None]
        pooled = []
        for height, convolution in zip(HEIGHTS, self.convolutions, strict=True):
            features = functional.relu(convolution(words))
            # Windows past the text are left out, so that a score does not depend on its batch.
            in_text = torch.arange(features.shape[2], device=tokens.device) < lengths + height - 1
            pooled.append((features * in_text).amax(dim=2))
        return self.output(self.dropout(torch.cat(pooled, dim=1)))

    @torch.no_grad()
    def limit_norms(self) -> None:
        self.output.weight.renorm_(2, 0, MAX_NORM)


def train_textcnn(job: TrainingJob) -> np.ndarray:
    device = prepare(job)
    vocabulary = Vocabulary(job)
    network = TextCNN(vocabulary, job.settings["variant"], len(job.labels)).to(device)
    optimizer = torch.optim.Adadelta(network.parameters(), job.settings["learning_rate"], rho=0.95)
    setup = TrainingSetup(network, vocabulary.encode, optimizer, after_step=network.limit_norms)
    return fit(job, setup)(job.test)
