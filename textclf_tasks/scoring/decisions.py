"""Turns class scores into predictions, with the same code for lm-eval, sweeps and reports."""

from dataclasses import dataclass, replace

import numpy as np

from textclf_tasks.errors import TextclfError
from textclf_tasks.prompting.blocks import Blocks
from textclf_tasks.prompting.replies import INVALID
from textclf_tasks.scoring.calibrations import calibrated, log_normalise
from textclf_tasks.spec.labels import LabelSpace
from textclf_tasks.spec.options import DEFAULTS
from textclf_tasks.spec.seams import CALIBRATIONS, DECODINGS, Calibration
from textclf_tasks.spec.signature import Description

_FEWEST_IN_A_BATCH = 10  # A smaller block is calibrated with the others of its template.
_ROUNDING = 1e-6  # float32 keeps about seven digits


@dataclass(frozen=True)
class Decision:
    """Predicts from a row per item of log-probabilities, or of log-odds in a multi-label task."""

    labels: LabelSpace
    word_lengths: tuple[tuple[int, ...], ...] = ()  # by template, for per-character scoring
    calibration: str | None = None
    decoding: str | None = None
    thresholds: tuple[float, ...] | None = None
    marks_invalid: bool = False  # A score of -inf is no answer.
    frozen: Calibration | None = None
    blocks: Blocks | None = None  # of the rows that it will be given
    lacks_blocks: bool = False

    @classmethod
    def of(cls, description: Description, blocks: Blocks | None = None) -> "Decision":
        signature = description.signature
        words = description.words_by_template
        lengths = tuple(
            tuple(map(len, scored)) for scored in words if signature.scoring_info.per_char
        )
        return cls(
            description.labels,
            lengths,
            signature.calibration,
            signature.decoding,
            signature.thresholds,
            signature.mode_info.model_writes,
            blocks=blocks,
            lacks_blocks=description.varies_by_block and not blocks,
        )

    @property
    def needs_all_items(self) -> bool:
        return not self._calibration.per_item

    @property
    def needs_plugin(self) -> bool:
        """Whether a reader must be given the adjusted scores, because it cannot work them out."""
        return not CALIBRATIONS.builtin_signed(self.calibration or DEFAULTS["calibration"])

    @property
    def is_probed(self) -> bool:
        return self._calibration.is_probed

    @property
    def _calibration(self) -> Calibration:
        signed = self.calibration or DEFAULTS["calibration"]
        return self.frozen or CALIBRATIONS.builtin_signed(signed) or CALIBRATIONS.get(signed)

    def frozen_at(self, scores: np.ndarray | None, prior: np.ndarray | None) -> "Decision":
        """Returns a decision that treats each new item alone, as this one did among these."""
        calibration = self._calibration
        if calibration.per_item:
            return self
        if scores is None or not calibration.freeze:
            lacks = "samples" if scores is None else "per_item=True or freeze=FUNCTION"
            raise TextclfError(f"{calibration} reads all of a run's rows, so this needs {lacks}")
        rows = ~self._unanswered(scores)
        priors = None if prior is None else prior[rows].astype(float)
        function = calibration.call(calibration.freeze, self._per_char(scores)[rows], priors)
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
        if self.lacks_blocks and (self.word_lengths or self.needs_all_items):
            raise TextclfError(
                "this run has blocks; use Decision.of(description, plan.blocks(items))"
            )
        scores = self._per_char(scores)
        unanswered = self._unanswered(scores) & self.marks_invalid
        if self.labels.multilabel:
            return np.where(unanswered, 0, scores)
        # An invalid item favours no class, and has no part in a calibration.
        adjusted = np.zeros(scores.shape)
        for rows in self._batches(np.flatnonzero(~unanswered)):
            priors = None if prior is None else np.asarray(prior)[rows]
            adjusted[rows] = calibrated(self._calibration, scores[rows], priors)
        return adjusted

    def _batches(self, rows: np.ndarray) -> list[np.ndarray]:
        """Returns the rows to calibrate together: those of one prompt. Later batches prevail."""
        blocks = self.blocks
        if not (len(rows) and blocks and self.needs_all_items):
            return [rows] if len(rows) else []
        by_block = _split(rows, blocks.numbers) if blocks.have_own_shots else []
        large = [each for each in by_block if len(each) >= _FEWEST_IN_A_BATCH]
        return _split(rows, blocks.templates) + large

    def _per_char(self, scores: np.ndarray) -> np.ndarray:
        templates = self.blocks.templates if self.blocks else 0
        lengths = np.array(self.word_lengths)[templates] if self.word_lengths else 1
        return np.asarray(scores, dtype=float) / lengths

    def _predictions(self, adjusted: np.ndarray, scores: np.ndarray) -> np.ndarray:
        if self.labels.multilabel:
            above = adjusted > 0  # A tiny lead would round to a probability of 0.5.
            if self.thresholds:
                above = self.probabilities_from(adjusted) > np.array(self.thresholds)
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


def _split(rows: np.ndarray, keys: np.ndarray) -> list[np.ndarray]:
    """Splits rows into those with equal keys."""
    ordered = rows[np.argsort(keys[rows], kind="stable")]
    return np.split(ordered, np.flatnonzero(np.diff(keys[ordered])) + 1)
