"""The table of scores under `summary`, `report` and `compare`: an entry for each system."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean

import numpy as np

from textclf_tasks.corpora.corpus import normalise
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.analysis import intervals
from textclf_tasks.lab.analysis.flags import UNRANKED, Flag, FlagKind, flags_of
from textclf_tasks.lab.analysis.intervals import ScoreOverSeeds, mean_over_runs, mean_over_tasks
from textclf_tasks.lab.runs.identity import BASELINE, Model
from textclf_tasks.lab.runs.lookup import TaskLookup
from textclf_tasks.lab.runs.run import Run, TrainingStage
from textclf_tasks.scoring.estimates import text_clusters
from textclf_tasks.scoring.metrics import AUC_MU, METRICS, is_proportion, measure
from textclf_tasks.spec.labels import LabelSpace
from textclf_tasks.spec.signature import PER_BLOCK, PER_ITEM

_LONGEST_SHARED_TEXT = 500  # characters. Only sentences occur in several tasks.
_UNKNOWN = math.nan, math.nan


@dataclass(eq=False)
class Entry:
    """A system's score on one item set: the mean over templates of the mean over seeds."""

    system: str
    runs: Sequence[Run]
    by_auc: bool = False  # It is scored by AUC-mu, and not by the task's headline metric.
    # Set by the ranking.
    rank: int | None = None  # its place by score
    is_top: bool = False  # It may be the best of several.
    tied_with: list[str] = field(default_factory=list)

    @property
    def metric(self) -> str:
        return AUC_MU if self.by_auc else self.runs[0].description.metric

    @cached_property
    def score(self) -> ScoreOverSeeds | None:
        """Its score item by item. Without samples there is none, and so no paired test."""
        if not all(run.has_items for run in self.runs):
            return None
        return mean_over_runs(
            [
                (run.signature.prompt, self._seed(run), run.estimate(self.metric))
                for run in self.runs
            ]
        )

    def _seed(self, run: Run) -> int | None:
        """Returns the run's seed, or None where it adds nothing to the variance.

        Blocks with their own shots already show it, and a lone run on all the data varies far less.
        """
        is_lone = len(self.runs) == 1 and run.signature.shots is None
        is_shown = run.signature.shots_per in (PER_BLOCK, PER_ITEM)
        return None if is_lone or is_shown else run.signature.seed

    @cached_property
    def value(self) -> float:
        if self.score:
            return self.score.value
        templates = grouped(self.runs, lambda run: run.signature.prompt).values()
        return fmean(fmean(r.value_and_error(self.metric)[0] for r in runs) for runs in templates)

    @cached_property
    def error(self) -> float:
        if self.score:
            return intervals.total_error(self.score)
        return self.runs[0].value_and_error(self.metric)[1] if len(self.runs) == 1 else math.nan

    @cached_property
    def interval(self) -> tuple[float, float]:
        (run, *others), metric = self.runs, self.metric
        size = self.score.mean.effective_size if self.score else run.signature.n
        wilson = intervals.wilson(self.value, size)
        if is_proportion(metric) and not (
            others or run.description.varies_by_block or self._has_copies
        ):
            return wilson
        if not self.score:
            return self._interval_without_samples() if math.isfinite(self.error) else _UNKNOWN
        low, high = intervals.interval(self.score)
        if metric == AUC_MU:  # A rare class's few items can agree by chance, yet weigh as much.
            counts = np.unique(run.gold, return_counts=True)[1]
            wilson = intervals.wilson(self.value, len(counts) ** 2 / (1 / counts).sum())
        elif metric != "macro_f1" or others or run.description.labels.multilabel:
            return low, high
        # For macro-F1, the jackknife cannot see a class that has had no hit yet.
        return min(low, wilson[0]), max(high, wilson[1])

    @property
    def _has_copies(self) -> bool:
        """Whether some items are copies. Without samples, only a larger error shows it."""
        if self.score:
            return self.score.mean.copies is not None
        usual = self.value * (1 - self.value) / max(self.runs[0].signature.n - 1, 1)
        return self.error**2 > 1.01 * usual

    def _interval_without_samples(self) -> tuple[float, float]:
        description, signature, df = self.runs[0].description, self.runs[0].signature, math.inf
        if description.varies_by_block:
            blocks = signature.n / signature.items_per_block
            df = max(blocks - (len(description.templates) or 1), 1)
        return intervals.interval_from_error(self.value, self.error, signature.n, df)

    @cached_property
    def flags(self) -> list[Flag]:
        return flags_of(self.runs)

    @cached_property
    def auc(self) -> "Entry | None":
        """The same runs, scored by AUC-mu, if all of them have one."""
        has_auc = all(run.auc_mu for run in self.runs)
        return Entry(self.system, self.runs, by_auc=True) if has_auc else None

    def has_flag(self, *kinds: FlagKind) -> bool:
        return any(flag.kind in kinds for flag in self.flags)

    @property
    def is_ranked(self) -> bool:
        return not self.has_flag(*UNRANKED)

    @property
    def name(self) -> str:
        """Its system's name. A baseline may have two entries: with the shots, and with all data."""
        return self.system + (" (all data)" if self.runs[0].signature.shots is None else "")

    @property
    def stage(self) -> TrainingStage | None:
        return next(filter(None, (run.details.stage for run in self.runs)), None)

    @property
    def parameters(self) -> int | None:
        """The largest of its runs' sizes, if all of them have one."""
        sizes = [run.details.parameters or 0 for run in self.runs]
        return max(sizes) if all(sizes) else None

    @property
    def has_one_seed(self) -> bool:
        return self.score is not None and self.score.has_one_seed

    @property
    def wordings(self) -> frozenset[str | None]:
        return frozenset(run.signature.prompt for run in self.runs if run.signature.template)

    @property
    def seed_sd(self) -> float | None:
        if self.score is None or len(self.score.values) < 2:
            return None
        return float(self.score.values.std(ddof=1))

    @cached_property
    def right(self) -> np.ndarray | None:
        """Whether each item is right, if it is one run whose score is the share of those."""
        run, *others = self.runs
        if others or run.blocks or not (run.has_items and is_proportion(self.metric)):
            return None
        return METRICS[self.metric].count(run.gold, run.pred, run.description.labels)[:, 0] == 1


class SuiteEntry(Entry):
    """A system's unweighted mean over tasks, given its entry on each."""

    def __init__(self, tasks: Sequence[Entry], clusters: Sequence[np.ndarray]) -> None:
        super().__init__(tasks[0].system, [run for task in tasks for run in task.runs])
        self._tasks, self._clusters = tasks, clusters

    @cached_property
    def score(self) -> ScoreOverSeeds | None:
        scores = [task.score for task in self._tasks if task.score]
        return mean_over_tasks(scores, self._clusters) if len(scores) == len(self._tasks) else None

    @cached_property
    def value(self) -> float:
        return fmean(task.value for task in self._tasks)

    @cached_property
    def flags(self) -> list[Flag]:
        kinds = (*UNRANKED, FlagKind.DECLARED)
        flags = [Flag(kind) for kind in kinds if any(task.has_flag(kind) for task in self._tasks)]
        rough = (flag for task in self._tasks for flag in task.flags if flag.kind is FlagKind.ROUGH)
        flags += sorted(rough, key=lambda flag: flag.blocks)[:1]
        return flags if self.score else [*flags, Flag(FlagKind.NO_SAMPLES)]

    @cached_property
    def auc(self) -> Entry | None:
        aucs = [task.auc for task in self._tasks if task.auc]
        return SuiteEntry(aucs, self._clusters) if len(aucs) == len(self._tasks) else None


def clusters_of(tasks: Sequence[Run], lookup: TaskLookup) -> list[np.ndarray]:
    """Numbers the items of a run of each task, alike where their texts are."""

    def texts(run: Run) -> list[object]:
        if not (known := lookup.items(run)):
            return [
                (run.signature.task, item)
                for item in (run.ids if run.copies is None else run.copies)
            ]
        found = (known[item].text for item in run.ids)
        return [normalise(text) if len(text) < _LONGEST_SHARED_TEXT else text for text in found]

    return text_clusters(map(texts, tasks))


def shots_order(shots: int | None) -> float:
    return np.inf if shots is None else shots


def majority_entry(runs: Sequence[Run]) -> Entry | None:
    """Returns the score of always giving these items' commonest class, if that is known."""
    for run in runs:
        if run.has_items and not run.is_disputed:
            pred = majority_predictions(run.description.metric, run.gold, run.description.labels)
            signed = replace(run.description, signature=replace(run.signature, seed=None))
            model = Model("majority class", BASELINE)
            constant = Run(signed, model, run.ids, run.gold, pred, columns=run.columns)
            return Entry(model.name, [constant])
    return None


def majority_predictions(metric: str, gold: np.ndarray, labels: LabelSpace) -> np.ndarray:
    """Predicts the commonest class of these items for each of them.

    In a multi-label task, the best of a few constant answers: F1 rewards saying yes.
    """
    predictions = [np.bincount(gold.ravel()).argmax()]
    if labels.multilabel:
        predictions = [gold.mean(axis=0) > floor for floor in (0.5, 0.25, 0.1, 0)]
    constants = (np.broadcast_to(answer, gold.shape).astype(gold.dtype) for answer in predictions)
    return max(constants, key=lambda pred: measure(metric, gold, pred, labels).value)
