"""Turns class scores into predictions, with the same code for lm-eval, sweeps and reports."""

from dataclasses import dataclass, replace

import numpy as np

from textclf_tasks.errors import TextclfError
from textclf_tasks.prompting.replies import INVALID
from textclf_tasks.scoring.calibrations import calibrated, log_normalise
from textclf_tasks.spec.labels import LabelSpace
from textclf_tasks.spec.options import DEFAULTS
from textclf_tasks.spec.plugins import unversioned
from textclf_tasks.spec.seams import CALIBRATIONS, DECODINGS, Calibration
from textclf_tasks.spec.signature import Description

_ROUNDING = 1e-6  # float32 keeps about seven digits


@dataclass(frozen=True)
class Decision:
    """Predicts from a row per item of log-probabilities, or of log-odds in a multi-label task."""

    labels: LabelSpace
    word_lengths: tuple[int, ...] | None = None  # set for per-character scoring
    calibration: str | None = None
    decoding: str | None = None
    thresholds: tuple[float, ...] | None = None
    marks_invalid: bool = False  # A score of -inf is no answer.
    frozen: Calibration | None = None

    @classmethod
    def of(cls, description: Description) -> "Decision":
        signature = description.signature
        lengths = tuple(map(len, description.words)) if signature.scoring_info.per_char else None
        return cls(
            description.labels,
            lengths,
            signature.calibration,
            signature.decoding,
            signature.thresholds,
            signature.mode_info.lists_tokens,
        )

    @property
    def needs_all_items(self) -> bool:
        return not self._calibration.per_item

    @property
    def needs_plugin(self) -> bool:
        """Whether a reader must be given the adjusted scores, because it cannot work them out."""
        name = unversioned(self.calibration or "")
        return bool(name) and name not in CALIBRATIONS.builtins()

    @property
    def is_probed(self) -> bool:
        return self._calibration.is_probed

    @property
    def _calibration(self) -> Calibration:
        return self.frozen or CALIBRATIONS.get(self.calibration or DEFAULTS["calibration"])

    def frozen_at(self, scores: np.ndarray | None, prior: np.ndarray | None) -> "Decision":
        """Returns a decision that treats each new item alone, as this one did among these."""
        calibration = self._calibration
        if calibration.per_item:
            return self
        if scores is None or not calibration.freeze:
            lacks = "samples" if scores is None else "per_item=True or freeze=FUNCTION"
            raise TextclfError(f"{calibration} reads all of a run's rows, so this needs {lacks}")
        rows = ~self._unanswered(scores)
        own = None if prior is None else prior[rows].astype(float)
        function = calibration.call(calibration.freeze, self._per_char(scores)[rows], own)
        return replace(self, frozen=replace(calibration, function=function, per_item=True))

    def probabilities(self, scores: np.ndarray, prior: np.ndarray | None = None) -> np.ndarray:
        return self.probabilities_from(self.adjusted(scores, prior))

    def predict(self, scores: np.ndarray, prior: np.ndarray | None = None) -> np.ndarray:
        """Returns a class index per item, the first of equals, or multi-label rows of 0 and 1."""
        return self.columns(scores, prior)["pred"]

    def columns(self, scores: np.ndarray, prior: np.ndarray | None) -> dict[str, np.ndarray]:
        """Returns the columns that a record keeps of the decision."""
        adjusted = self.adjusted(scores, prior)
        columns = {"pred": self._predictions(adjusted, scores)}
        if self.needs_plugin:
            columns["adjusted"] = adjusted.astype(np.float32)
        return columns

    def count_mismatches(
        self,
        pred: np.ndarray,
        scores: np.ndarray,
        prior: np.ndarray | None,
        adjusted: np.ndarray | None,
    ) -> int:
        """Counts the predictions that these scores cannot give, even allowing for rounding."""
        adjusted = self.adjusted(scores, prior) if adjusted is None else adjusted.astype(float)
        given = pred.reshape(len(pred), -1)
        # Each score moves a little towards the prediction.
        chosen = given == 1 if self.labels.multilabel else given == np.arange(len(self.labels))
        slack = _ROUNDING * (1 + np.abs(np.nan_to_num(adjusted, posinf=0, neginf=0)))
        expected = self._predictions(adjusted + np.where(chosen, slack, -slack), scores)
        return int((expected != pred).reshape(len(pred), -1).any(axis=1).sum())

    def adjusted(self, scores: np.ndarray, prior: np.ndarray | None) -> np.ndarray:
        """Returns the scores after any division by length and calibration."""
        scores = self._per_char(scores)
        if not self.marks_invalid:
            return calibrated(self._calibration, scores, prior)
        unanswered = self._unanswered(scores)
        if self.labels.multilabel:
            return np.where(unanswered, 0, scores)
        # An invalid item favours no class, and has no part in a calibration.
        adjusted, rows = np.zeros(scores.shape), ~unanswered
        if rows.any():
            own = None if prior is None else np.asarray(prior)[rows]
            adjusted[rows] = calibrated(self._calibration, scores[rows], own)
        return adjusted

    def _per_char(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray(scores, dtype=float) / (self.word_lengths or 1)

    def _predictions(self, adjusted: np.ndarray, scores: np.ndarray) -> np.ndarray:
        if self.labels.multilabel:
            above = self.probabilities_from(adjusted) > np.array(self.thresholds or 0.5)
            pred = above.astype(np.int8)
        elif self.decoding and DECODINGS[self.decoding].by_level:
            pred = self._mask_other_branches(adjusted).argmax(axis=1)
        else:
            pred = adjusted.argmax(axis=1)
        if self.marks_invalid:
            pred[self._unanswered(scores)] = INVALID
        return pred

    def _unanswered(self, scores: np.ndarray) -> np.ndarray:
        missing = np.isneginf(scores)
        return missing if self.labels.multilabel else np.asarray(missing.all(axis=1))

    def probabilities_from(self, adjusted: np.ndarray) -> np.ndarray:
        if self.labels.multilabel:
            return np.exp(-np.logaddexp(0, -adjusted))
        return np.exp(log_normalise(adjusted))

    def _mask_other_branches(self, scores: np.ndarray) -> np.ndarray:
        """Keeps, level by level, the branch whose classes are likeliest together."""
        for level in range(1, self.labels.depth):
            nodes = np.array(self.labels.nodes_at(level))
            branches = [
                np.logaddexp.reduce(scores[:, nodes == n], axis=1) for n in np.unique(nodes)
            ]
            scores = np.where(nodes == np.argmax(branches, axis=0)[:, None], scores, -np.inf)
        return scores
