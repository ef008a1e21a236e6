"""Each system's score on one item set, the paired tests between them, and the ranking with ties."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, product

import numpy as np

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.records.flags import UNRANKED, Flag, flags_of
from textclf_tasks.lab.records.naming import ItemSet
from textclf_tasks.lab.records.run import Run, TrainingStage
from textclf_tasks.lab.report import intervals
from textclf_tasks.lab.report.intervals import ALPHA, Difference, Replicated, replicate
from textclf_tasks.lab.report.paired_tests import holm, mcnemar, permutation
from textclf_tasks.scoring.metrics import AUC_MU, METRICS, is_proportion
from textclf_tasks.spec.catalog import GROUP, suite
from textclf_tasks.spec.signature import PER_BLOCK, PER_ITEM

# No number of draws could move so small a p-value, and on so many items the t test holds.
_BEYOND_SAMPLING = 1e-9
_ITEMS_FOR_THE_TAIL = 1000


@dataclass(eq=False)
class Entry:
    system: str
    runs: Sequence[Run]
    value: float
    error: float
    interval: tuple[float, float]
    score: Replicated | None  # None without samples, and then it is left out of the tests
    flags: list[Flag]
    auc: "Entry | None" = None  # the same runs, scored by AUC-mu
    # Set by the ranking.
    rank: int | None = None  # 1 + the number of systems that are significantly better
    is_top: bool = False  # the best, or not shown to differ from it
    tied_with: list[str] = field(default_factory=list)

    @property
    def is_ranked(self) -> bool:
        return not any(flag.kind in UNRANKED for flag in self.flags)

    @property
    def name(self) -> str:
        """Its system's name. A baseline may have two entries: with the shots, and with all data."""
        return self.system + (" (all data)" if self.runs[0].signature.shots is None else "")

    @property
    def stage(self) -> TrainingStage | None:
        return next((run.stage for run in self.runs if run.stage), None)

    @property
    def parameters(self) -> int | None:
        """The largest of its runs' sizes, if all of them have one."""
        sizes = [run.parameters or 0 for run in self.runs]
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
    def lone_run(self) -> Run | None:
        """Its run, if it has just one, of independent items."""
        is_lone = len(self.runs) == 1 and self.score and not self.score.has_blocks
        return self.runs[0] if is_lone else None

    @cached_property
    def totals(self) -> np.ndarray:
        run = self.runs[0]
        return run.totals(run.description.metric)

    @cached_property
    def right(self) -> np.ndarray:
        """Whether a lone run has each item right, where the metric is a proportion."""
        run = self.runs[0]
        count = METRICS[run.description.metric].count
        return count(run.gold, run.pred, run.description.labels)[:, 0] == 1


def entry_for(system: str, runs: Sequence[Run]) -> Entry:
    """Scores a system by the mean over templates of the mean over seeds, never by the best."""
    entry = _entry_by(runs[0].description.metric, system, runs, flags_of(runs))
    if all(run.auc_mu for run in runs):
        entry.auc = _entry_by(AUC_MU, system, runs, [])
    return entry


def _entry_by(metric: str, system: str, runs: Sequence[Run], flags: list[Flag]) -> Entry:
    size = runs[0].signature.n
    if not all(run.has_items for run in runs):
        return _entry_without_samples(metric, system, runs, flags)
    estimates = [(run.signature.prompt, _seed(run, runs), run.estimate(metric)) for run in runs]
    entry = scored_entry(system, runs, replicate(estimates), flags)
    if entry.lone_run and is_proportion(metric):
        entry.interval = intervals.wilson(entry.value, size)
    elif len(runs) == 1 and metric == "macro_f1" and not runs[0].description.labels.multilabel:
        # The jackknife cannot see a class that has had no hit yet.
        lows, highs = zip(entry.interval, intervals.wilson(entry.value, size), strict=True)
        entry.interval = min(lows), max(highs)
    return entry


def _entry_without_samples(
    metric: str, system: str, runs: Sequence[Run], flags: list[Flag]
) -> Entry:
    templates = grouped(runs, lambda run: run.signature.prompt).values()
    means = [np.mean([run.value_and_error(metric) for run in each], 0) for each in templates]
    (value, error), signature = np.mean(means, 0), runs[0].signature
    bounds, has_blocks = (math.nan, math.nan), runs[0].description.varies_by_block
    if len(runs) > 1:
        error = math.nan
    elif is_proportion(metric) and not has_blocks:
        bounds = intervals.wilson(value, signature.n)
    elif math.isfinite(error):
        blocks = signature.n / signature.items_per_block if has_blocks else math.inf
        df = max(blocks - (len(runs[0].description.templates) or 1), 1)
        bounds = intervals.interval_from_error(value, error, signature.n, df)
    return Entry(system, runs, value, error, bounds, None, flags)


def _seed(run: Run, runs: Sequence[Run]) -> int | None:
    """Returns the run's seed, or None where it adds nothing to the variance.

    Blocks with their own shots already show it, and a lone run on all the data varies far less.
    """
    is_lone = len(runs) == 1 and run.signature.shots is None
    is_shown = run.signature.shots_per in (PER_BLOCK, PER_ITEM)
    return None if is_lone or is_shown else run.signature.seed


def scored_entry(system: str, runs: Sequence[Run], score: Replicated, flags: list[Flag]) -> Entry:
    error = intervals.total_error(score)
    return Entry(system, runs, score.value, error, intervals.interval(score), score, flags)


def paired_test(first: Entry, second: Entry) -> tuple[Difference, str]:
    """Returns the first's score minus the second's, and the name of the test that was used."""
    assert first.score and second.score
    gap = intervals.difference(first.score, second.score)
    if first.score.has_blocks or second.score.has_blocks:
        return gap, "t test over blocks"
    one, other = first.lone_run, second.lone_run
    if not one or not other:
        return gap, "t test over items and seeds"
    metric, labels = one.description.metric, one.description.labels
    if is_proportion(metric):
        return gap.with_p_value(mcnemar(first.right, second.right)), "exact McNemar"
    if gap.p < _BEYOND_SAMPLING and one.signature.n >= _ITEMS_FOR_THE_TAIL:
        return gap, "t test over items"
    p = permutation(metric, one.gold, one.pred, other.pred, labels, (first.totals, second.totals))
    return gap.with_p_value(p), "paired permutation"


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    gap: Difference
    test: str
    p_holm: float
    entries: tuple[Entry, ...] = ()

    @property
    def differs(self) -> bool:
        return self.p_holm < ALPHA


@dataclass(eq=False)
class Ranking:
    title: str
    items: ItemSet | None  # None for the suite mean
    floor: Entry | None  # the majority class
    entries: dict[str, Entry]  # by system, best first
    comparisons: list[Comparison]
    # Baselines trained on all the data and scored on these items: tested, but not ranked.
    supervised: dict[str, Entry]
    group: str = GROUP  # of a suite mean

    @property
    def members(self) -> list[str]:
        return suite(self.group)

    @property
    def majority(self) -> float | None:
        return self.floor.value if self.floor else None

    @property
    def task(self) -> str:
        return self.items.task if self.items else self.group

    @property
    def tested(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.rank]

    @property
    def all_entries(self) -> list[Entry]:
        return [*self.entries.values(), *self.supervised.values()]

    def test_of(self, first: Entry, second: Entry) -> Comparison:
        """Returns the test of two entries, whichever of them it takes first."""
        return self._tests.get((first, second)) or self._tests[second, first]

    @cached_property
    def _tests(self) -> dict[tuple[Entry, ...], Comparison]:
        return {each.entries: each for each in self.comparisons}


def compare_all(pairs: Iterable[tuple[Entry, Entry]]) -> list[Comparison]:
    """Tests the pairs as one family, corrected together by Holm's method."""
    tests = [((a, b), *paired_test(a, b)) for a, b in pairs]
    adjusted = holm([gap.p for _, gap, _ in tests])
    return [
        Comparison(pair[0].system, pair[1].system, gap, name, p, pair)
        for (pair, gap, name), p in zip(tests, adjusted, strict=True)
    ]


def rank(
    title: str,
    items: ItemSet | None,
    floor: Entry | None,
    entries: Iterable[Entry],
    supervised: Iterable[Entry],
) -> Ranking:
    ordered, trained = (
        sorted(each, key=lambda entry: (not entry.is_ranked, -entry.value, entry.system))
        for each in (entries, supervised)
    )
    tested = [entry for entry in ordered if entry.score and entry.is_ranked]
    comparisons = compare_all(combinations(tested, 2))
    tied = np.eye(len(tested), dtype=bool)
    tied[np.triu_indices(len(tested), 1)] = [not each.differs for each in comparisons]
    tied |= tied.T
    for row, entry in enumerate(tested):
        entry.rank = 1 + int((~tied[row, :row]).sum())
        entry.is_top = bool(tied[0, row]) and len(tested) > 1
        entry.tied_with = [tested[i].system for i in np.flatnonzero(tied[row]) if i != row]
    baselines = [entry for entry in trained if entry.score and entry.is_ranked]
    comparisons += compare_all(product(baselines, tested)) + compare_all(combinations(baselines, 2))
    by_system = {entry.system: entry for entry in ordered}
    return Ranking(title, items, floor, by_system, comparisons, {e.system: e for e in trained})
