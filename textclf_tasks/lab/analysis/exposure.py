"""Tests whether a system does better on a task's training items than on its test items."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.analysis.declared import SHARE_SENTENCES, has_declared_training
from textclf_tasks.lab.analysis.flags import Flag, FlagKind
from textclf_tasks.lab.analysis.intervals import ALPHA, Difference, holm
from textclf_tasks.lab.analysis.leaderboard import Board, BoardKey
from textclf_tasks.lab.analysis.ranking import Comparison
from textclf_tasks.lab.analysis.triage import largest_run, setup_key
from textclf_tasks.lab.runs.formatting import p_value, points
from textclf_tasks.lab.runs.lookup import TaskLookup
from textclf_tasks.lab.runs.naming import ItemSet, Names, system_key
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.scoring.estimates import Estimate, between_blocks
from textclf_tasks.scoring.metrics import distinct_rows

TEST = "unpaired one-sided t test, at the test items' class shares"
CAVEAT = (
    "No gap proves nothing: a model may have trained on the data and kept too little of it to "
    "show, and one that has seen both splits shows no gap either."
)
POWER = 0.8
_FEWEST_ITEMS = 30
_SST = ("sst1", "sst2")
# By dataset. docs/benchmarks.md has the gaps of systems that have not trained on them.
_UNLIKE_SPLITS = {
    **dict.fromkeys(("trec", "trec_fine"), "its test questions come from another source"),
    **dict.fromkeys(("20ng", "20ng_fine"), "its test posts are later ones, on other threads"),
}


@dataclass(frozen=True)
class TrainingGap:
    run: Run  # on the test items
    system: str
    train_items: int
    scores: tuple[float, float]  # the accuracy on training and on test items
    comparison: Comparison  # whose p is NaN where the test does not hold
    detectable: float  # the smallest gap that these items would show, four times in five
    objection: str  # why the gap is not tested, if it is not
    is_sst: bool  # whose training sentences are in MR too

    @property
    def items(self) -> ItemSet:
        metric = "exact_match" if self.run.description.labels.multilabel else "acc"
        return ItemSet.of(self.run)._replace(metric=metric)

    @property
    def corrected_p(self) -> str:
        """The corrected p-value as a table shows it, or "" if the gap is not tested."""
        worded = "" if self.objection else p_value(self.comparison.p_holm)
        return worded.removeprefix("p ").removeprefix("= ")

    @property
    def outcome(self) -> str:
        if self.objection:
            return f"Not tested: {self.objection}."
        if self.comparison.differs:
            return "It has probably trained on this data."
        said = f"No gap is shown. These items could show one of {points(self.detectable)} points."
        return f"It was trained on this data. {said}" if has_declared_training(self.run) else said


def training_gaps(runs: Sequence[Run], names: Names, lookup: TaskLookup) -> list[TrainingGap]:
    """Returns the gap of each system that has runs on both splits, corrected as one family."""
    setups = grouped((run for run in runs if run.has_items), setup_key).values()
    both = ((largest_run(setup, "train"), largest_run(setup, "test")) for setup in setups)
    pairs = [(train, test) for train, test in both if train and test]

    def row(pair: tuple[Run, Run]) -> Hashable:
        return (
            system_key(pair[1]),
            pair[1].signature.shots,
            ItemSet.of(pair[1]),
            pair[0].signature.items,
        )

    gaps = [_gap(setup, names, lookup) for setup in grouped(pairs, row).values()]
    adjusted = iter(holm([each.comparison.gap.p for each in gaps if not each.objection]))
    return [
        each
        if each.objection
        else replace(each, comparison=replace(each.comparison, p_holm=next(adjusted)))
        for each in gaps
    ]


def _gap(pairs: Sequence[tuple[Run, Run]], names: Names, lookup: TaskLookup) -> TrainingGap:
    train, test = pairs[0]
    sides = _equally_weighted(*zip(*pairs, strict=True))
    gap, error = sides[0].value - sides[1].value, math.hypot(*(each.stderr for each in sides))
    sizes = [each.effective_size for each in sides]
    fewest = round(min(s * e.mean() for s, e in zip(sizes, _is_shared(train, test), strict=True)))
    df = min(between_blocks(sides).df, max(fewest - 1, 1))
    objection = _objection(test, lookup) or ("too few items" if fewest < _FEWEST_ITEMS else "")
    p = float(special.stdtr(df, -gap / error)) if error > 1e-12 else 1.0
    level, power = special.stdtrit(df, [1 - ALPHA, POWER])
    # Collapsed predictions have almost no error, but those of a model with a gap would have.
    rate = np.clip(sides[1].value, 0.1, 0.9)
    usual = math.sqrt(rate * (1 - rate) * (1 / sizes[0] + 1 / sizes[1]))
    detectable = (level + power) * max(error, usual)
    difference = Difference(gap, gap - level * error, 1.0, math.nan if objection else p)
    system = f"{names[system_key(test)]}, {str(BoardKey.of(test)).lower()}"
    sides_named = f"{system}, train split", f"{system}, test split"
    comparison = Comparison(*sides_named, difference, TEST, math.nan)
    scores = sides[0].value, sides[1].value
    findings = scores, comparison, detectable, objection
    return TrainingGap(test, system, len(train.ids), *findings, _dataset(test, lookup) in _SST)


def _strata(train: Run, test: Run) -> list[np.ndarray]:
    """Numbers each side's items, alike where their labels and their templates are."""
    gold = np.concatenate([train.gold, test.gold]).astype(np.int64)
    turns = [r.blocks.templates if r.blocks else np.zeros(len(r.ids), int) for r in (train, test)]
    return np.split(distinct_rows(gold, np.concatenate(turns))[1], [len(train.ids)])


def _is_shared(train: Run, test: Run) -> list[np.ndarray]:
    first, second = _strata(train, test)
    return [np.isin(first, second), np.isin(second, first)]


def _equally_weighted(trains: Sequence[Run], tests: Sequence[Run]) -> list[Estimate]:
    """Returns both sides' accuracy at the test items' shares of the strata that both have."""
    strata = _strata(trains[0], tests[0])
    right = [np.mean([run.is_right for run in runs], axis=0) for runs in (trains, tests)]
    size = 1 + max(each.max() for each in strata)
    counts = [np.bincount(each, minlength=size) for each in strata]
    shares = counts[1] * (counts[0] > 0) / max(int(counts[1] @ (counts[0] > 0)), 1)
    # The variance is that of no gap: about the two sides' common mean in each stratum.
    total = counts[0] + counts[1]
    common = np.bincount(np.concatenate(strata), np.concatenate(right)) / total
    scale = np.sqrt(total / np.maximum(total - 1, 1))
    sides = []
    for stratum, hits, count, runs in zip(strata, right, counts, (trains, tests), strict=True):
        weights = shares[stratum] / count[stratum]
        influence = weights * scale[stratum] * (hits - common[stratum])
        sides.append(
            Estimate(float(weights @ hits), influence, runs[0].blocks, copies=runs[0].copies)
        )
    return sides


def _dataset(run: Run, lookup: TaskLookup) -> str:
    dataset = getattr(lookup.task_at_hand(run), "dataset", None)
    return dataset if isinstance(dataset, str) else run.signature.data


def _objection(run: Run, lookup: TaskLookup) -> str:
    if run.signature.shots is None:
        return "it was trained on the task"
    if not (task := lookup.task_at_hand(run)):
        return "its data is not at hand, so its splits may differ in difficulty"
    why = _UNLIKE_SPLITS.get(_dataset(run, lookup))
    if not isinstance(task.dataset, str) and "test" not in task.dataset.held_out:
        why = "its test items were not drawn at random from its training file"
    return (
        f"{why}, so a system may find them harder or easier whatever it trained on" if why else ""
    )


def flag_exposure(boards: Sequence[Board], gaps: Sequence[TrainingGap], lookup: TaskLookup) -> None:
    """Flags every score of weights that show a gap, on that data and on data that overlaps it."""
    shown = (each.run for each in gaps if each.comparison.differs)
    exposed = {(run.model.weights, _dataset(run, lookup)) for run in shown}
    columns = (column for board in boards for column in board.columns) if exposed else ()
    for entry in (entry for column in columns for entry in column.entries.values()):
        if entry.runs[0].signature.shots is None:
            continue
        weights, datasets = (
            entry.runs[0].model.weights,
            {_dataset(run, lookup) for run in entry.runs},
        )
        if any((weights, dataset) in exposed for dataset in datasets):
            entry.flags.append(Flag(FlagKind.EXPOSED))
        elif datasets & set(SHARE_SENTENCES) and any((weights, each) in exposed for each in _SST):
            entry.flags.append(Flag(FlagKind.SHARES_EXPOSED))
