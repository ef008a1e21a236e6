"""Paired tests between systems' scores on one item set, their ranks, and which may be best."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

import numpy as np

from textclf_tasks.lab.analysis import intervals
from textclf_tasks.lab.analysis.intervals import ALPHA, Difference, holm, mcnemar
from textclf_tasks.lab.analysis.scores import Entry
from textclf_tasks.lab.runs.naming import ItemSet
from textclf_tasks.spec.catalog import GROUP, suite

_ROUNDING = 1e-12


def paired_test(first: Entry, second: Entry) -> tuple[Difference, str]:
    """Returns the first's score minus the second's, and the name of the test that was used."""
    assert first.score and second.score
    gap = intervals.difference(first.score, second.score)
    if first.right is not None and second.right is not None:
        known = (each.mean.copies for each in (first.score, second.score))
        if (copies := next((each for each in known if each is not None), None)) is None:
            return gap.with_p_value(mcnemar(first.right, second.right)), "exact McNemar"
        # McNemar's test takes each text once. The t test weighs it as the scores do.
        once = np.unique(copies, return_index=True)[1]
        p = max(gap.p, mcnemar(first.right[once], second.right[once]))
        return gap.with_p_value(p), "exact McNemar and t test, over texts"
    if first.score.has_blocks or second.score.has_blocks:
        return gap, "t test over blocks"
    has_repeats = len(first.runs) + len(second.runs) > 2
    return gap, "t test over items and seeds" if has_repeats else "t test over items"


def auc_gap(first: Entry, second: Entry) -> Difference | None:
    """Returns the first's AUC-mu minus the second's, if both have one."""
    return paired_test(first.auc, second.auc)[0] if first.auc and second.auc else None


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

    def rules_out(self, systems: int) -> bool:
        """Whether it shows that the lower of its two is not the best of this many systems.

        The truly best meets each of the others once, in a one-sided test (Gupta 1965; Hsu 1984).
        No test is laxer than a two-sided one, so a gap whose interval holds 0 rules nothing out.
        """
        return self.gap.p * max((systems - 1) / 2, 1) < ALPHA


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

    @property
    def contenders(self) -> list[Entry]:
        """The entries after the first that may be the best."""
        return [entry for entry in self.tested[1:] if entry.is_top]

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
    ruled_out = {each.entries[1] for each in comparisons if each.rules_out(len(tested))}
    lowest = min((entry.value for entry in tested if entry not in ruled_out), default=0)
    for entry in tested:
        entry.rank = 1 + sum(other.value > entry.value + _ROUNDING for other in tested)
        entry.is_top = len(tested) > 1 and entry.value >= lowest - _ROUNDING
    for first, second in (each.entries for each in comparisons if not each.differs):
        first.tied_with.append(second.system)
        second.tied_with.append(first.system)
    baselines = [entry for entry in trained if entry.score and entry.is_ranked]
    comparisons += compare_all(product(baselines, tested)) + compare_all(combinations(baselines, 2))
    by_system = {entry.system: entry for entry in ordered}
    return Ranking(title, items, floor, by_system, comparisons, {e.system: e for e in trained})
