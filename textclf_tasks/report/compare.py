"""Two systems, or two settings of one, on the items that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from textclf_tasks.errors import TextclfError, unknown
from textclf_tasks.report.entries import Entry, entry_for
from textclf_tasks.report.leaderboard import Names, Setting, differences
from textclf_tasks.report.ranking import Comparison, compare_all
from textclf_tasks.runs.record import Run
from textclf_tasks.runs.systems import ItemSet, grouped, system_key, system_names


@dataclass(frozen=True)
class Verdict:
    items: ItemSet
    first: Entry
    second: Entry
    comparison: Comparison


def compare(
    sides: Sequence[Sequence[Run]], filters: Sequence[Mapping[str, str]], notes: list[str]
) -> list[Verdict]:
    """`filters` narrows each side by model, task, shots, template, seed or split."""
    names = system_names([*sides[0], *sides[1]])
    first, second = (_select(runs, own, names) for runs, own in zip(sides, filters, strict=True))
    shared = [items for items in first if items in second]
    if not shared:
        reasons = " and ".join(differences([*first, *second]))
        raise TextclfError(
            f"the two were not scored on the same items: they have different {reasons}"
        )
    for items in first.keys() ^ second.keys():
        notes.append(f"Only one side has {items.task} on {items.n:,} {items.split} items.")
    pairs = [(_entry(first[items], names), _entry(second[items], names)) for items in shared]
    comparisons = compare_all(pairs)
    return [Verdict(i, *pair, c) for i, pair, c in zip(shared, pairs, comparisons, strict=True)]


def _select(
    runs: Sequence[Run], filters: Mapping[str, str], names: Names
) -> dict[ItemSet, list[Run]]:
    for key, wanted in filters.items():
        values = grouped(runs, partial(_value, key=key, names=names))
        if wanted not in values:
            raise unknown(key, wanted, values)
        runs = values[wanted]
    return grouped(sorted(runs, key=lambda run: run.signature.task), ItemSet.of)


def _value(run: Run, key: str, names: Names) -> str:
    if key == "model":
        return names[system_key(run)]
    value = getattr(run.signature, key)
    return ("all" if key == "shots" else "none") if value is None else str(value)


def _entry(runs: Sequence[Run], names: Names) -> Entry:
    for key in ("model", "shots"):
        values = sorted({_value(run, key, names) for run in runs})
        if len(values) > 1:
            raise TextclfError(
                f"one side holds several runs of {runs[0].signature.task}; pick with --{key} A or "
                f"--{key} A B, from: {'; '.join(values)}"
            )
    for run in runs:
        if not run.has_items:
            raise TextclfError(f"{run.path} has no samples to pair; run lm_eval with --log_samples")
    return entry_for(f"{names[system_key(runs[0])]}, {str(Setting.of(runs[0])).lower()}", runs)
