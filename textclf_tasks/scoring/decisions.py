"""From a matrix of class scores to predictions: the same code for lm-eval, sweeps and reports."""

from dataclasses import dataclass

import numpy as np

from textclf_tasks.spec.labels import LabelSpace
from textclf_tasks.spec.signature import Description

_TINY = 1e-300


def log_normalise(scores: np.ndarray) -> np.ndarray:
    return scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True)


def prior_from_probes(scores: np.ndarray) -> np.ndarray:
    """The log of the mean class distribution over probes, given a row of scores for each."""
    return np.logaddexp.reduce(log_normalise(scores), axis=0) - np.log(len(scores))


@dataclass(frozen=True)
class Decision:
    """Scores are log-probabilities, or log-odds in a multi-label task; one row an item."""

    labels: LabelSpace
    word_lengths: tuple[int, ...] | None = None  # set for per-character scoring
    calibration: str | None = None
    decoding: str | None = None
    thresholds: tuple[float, ...] | None = None

    @classmethod
    def of(cls, description: Description) -> "Decision":
        signature = description.signature
        lengths = tuple(map(len, description.words)) if signature.scoring == "per_char" else None
        return cls(
            description.labels,
            lengths,
            signature.calibration,
            signature.decoding,
            signature.thresholds,
        )

    @property
    def needs_all_items(self) -> bool:
        return self.calibration == "batch"

    def probabilities(self, scores: np.ndarray, prior: np.ndarray | None = None) -> np.ndarray:
        if self.labels.multilabel:
            return np.exp(-np.logaddexp(0, -np.asarray(scores, dtype=float)))
        return np.exp(log_normalise(self._adjusted(scores, prior)))

    def predict(self, scores: np.ndarray, prior: np.ndarray | None = None) -> np.ndarray:
        """A class index per item, the first of equals; a row of 0 and 1 in a multi-label task."""
        if self.labels.multilabel:
            return (self.probabilities(scores) > np.array(self.thresholds or 0.5)).astype(np.int8)
        adjusted = self._adjusted(scores, prior)
        if self.decoding == "top_down":
            adjusted = self._mask_other_branches(adjusted)
        return adjusted.argmax(axis=1)

    def _adjusted(self, scores: np.ndarray, prior: np.ndarray | None) -> np.ndarray:
        scores = np.asarray(scores, dtype=float)
        if self.word_lengths:
            scores = scores / self.word_lengths
        if self.calibration in ("contextual", "pmi"):
            if prior is None:
                raise ValueError(f"{self.calibration} calibration needs the prior of each item")
            return scores - prior
        if self.calibration == "batch":
            # Zhou et al. 2024 take the argmax of p - mean(p). Adding 1/classes changes no
            # prediction, and makes each row sum to one again.
            shares = np.exp(log_normalise(scores))
            return np.log(np.maximum(shares - shares.mean(axis=0) + 1 / shares.shape[1], _TINY))
        return scores

    def _mask_other_branches(self, scores: np.ndarray) -> np.ndarray:
        """Level by level, keeps the branch whose classes are likeliest together."""
        for level in range(1, self.labels.depth):
            nodes = np.array(self.labels.nodes_at(level))
            branches = [
                np.logaddexp.reduce(scores[:, nodes == n], axis=1) for n in np.unique(nodes)
            ]
            scores = np.where(nodes == np.argmax(branches, axis=0)[:, None], scores, -np.inf)
        return scores
