"""Tunes a multi-label task's thresholds on a dev run."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import precision_recall_curve

from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.scoring.metrics import ratio


def dev_run(runs: Sequence[Run]) -> Run:
    """Returns the one multi-label dev run with scores, or raises."""
    usable = [
        run
        for run in runs
        if run.description.labels.multilabel
        and run.signature.split == "dev"
        and run.scores is not None
    ]
    if not usable:
        raise TextclfError(
            "thresholds are tuned on the scores of a multi-label task's dev split, never on test; "
            "make such a run with `textclf sweep --split dev`"
        )
    if len(usable) > 1:
        files = "".join(f"\n  {run.path} ({run.signature})" for run in usable[:10])
        raise TextclfError(f"there are {len(usable)} dev runs; name the file of one:{files}")
    return usable[0]


def tuned_thresholds(run: Run) -> dict[str, float]:
    """Returns each label's threshold with the best F1; 0.5 for a label that no dev item has."""
    assert run.scores is not None
    probabilities = run.decision.probabilities(run.scores)
    columns = zip(run.description.labels.names, run.gold.T, probabilities.T, strict=True)
    return {name: _best_threshold(gold, scores) for name, gold, scores in columns}


def _best_threshold(gold: np.ndarray, probabilities: np.ndarray) -> float:
    if not gold.any():
        return 0.5
    precision, recall, thresholds = precision_recall_curve(gold, probabilities)
    lowest_kept = thresholds[ratio(2 * precision * recall, precision + recall)[:-1].argmax()]
    highest_left = probabilities[probabilities < lowest_kept].max(initial=0)
    # The midpoint, in as few digits as still separate the two.
    middle = (lowest_kept + highest_left) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(3, 18))
    return next((each for each in rounded if highest_left < each < lowest_kept), float(middle))
