"""Ranks the entries of one column, with ties wherever the evidence runs out."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations, product

import numpy as np

from textclf_tasks.lab.records.naming import ItemSet
from textclf_tasks.lab.report.entries import Entry, paired_test
from textclf_tasks.lab.report.statistics.intervals import ALPHA, Difference
from textclf_tasks.lab.report.statistics.paired import holm, tie_letters
from textclf_tasks.spec.catalog import GROUP


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    gap: Difference
    test: str
    p_holm: float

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
    supervised: dict[str, Entry] = field(default_factory=dict)

    @property
    def majority(self) -> float | None:
        return self.floor.value if self.floor else None

    @property
    def task(self) -> str:
        return self.items.task if self.items else GROUP

    @property
    def tested(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.rank]


def compare_all(pairs: Iterable[tuple[Entry, Entry]]) -> list[Comparison]:
    """One family of tests, corrected together."""
    tests = [(a.system, b.system, *paired_test(a, b)) for a, b in pairs]
    adjusted = holm([gap.p for _, _, gap, _ in tests])
    return [Comparison(*test, p) for test, p in zip(tests, adjusted, strict=True)]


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
    for row, (entry, letters) in enumerate(zip(tested, tie_letters(tied), strict=True)):
        entry.rank = 1 + int((~tied[row, :row]).sum())
        entry.letters = letters if len(tested) > 1 else ""
        entry.is_top = bool(tied[0, row]) and len(tested) > 1
        entry.tied_with = [
            tested[other].system for other in np.flatnonzero(tied[row]) if other != row
        ]
    return Ranking(
        title,
        items,
        floor,
        {entry.system: entry for entry in ordered},
        comparisons
        + compare_all(
            product([entry for entry in trained if entry.score and entry.is_ranked], tested)
        ),
        {entry.system: entry for entry in trained},
    )
