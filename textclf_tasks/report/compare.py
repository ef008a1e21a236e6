"""Two systems, or two settings of one, on the items that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from textclf_tasks.errors import TextclfError, unknown
from textclf_tasks.grouping import grouped
from textclf_tasks.report.entries import Entry, entry_for
from textclf_tasks.report.leaderboard import Setting, differences
from textclf_tasks.report.ranking import Comparison, compare_all
from textclf_tasks.report.selection import latest_wordings, on_the_items_of
from textclf_tasks.runs.naming import ItemSet, Names, system_key, system_names
from textclf_tasks.runs.run import Run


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
    chosen = [
        latest_wordings(_select(side, runs, own, names), notes)
        for side, runs, own in zip("AB", sides, filters, strict=True)
    ]
    first, second = _by_items(chosen[0], chosen[1]), _by_items(chosen[1], chosen[0])
    shared = [items for items in first if items in second]
    if not shared:
        reasons = " and ".join(differences([*first, *second]))
        raise TextclfError(
            f"the two were not scored on the same items: they have different {reasons}"
        )
    for items in first.keys() ^ second.keys():
        notes.append(f"Only one side has {items.task} on {items.n:,} {items.split} items.")
    pairs = [
        (_entry(first[items], filters[0], names), _entry(second[items], filters[1], names))
        for items in shared
    ]
    comparisons = compare_all(pairs)
    return [Verdict(i, *pair, c) for i, pair, c in zip(shared, pairs, comparisons, strict=True)]


def _select(
    side: str, runs: Sequence[Run], filters: Mapping[str, str], names: Names
) -> Sequence[Run]:
    for key, wanted in filters.items():
        values = grouped(runs, partial(_value, key=key, names=names))
        # A run with no seed or no template is the same under every one.
        runs = values.get(wanted, values.get("none", []) if key in ("seed", "template") else [])
        if not runs:
            raise unknown(
                key, wanted, values, f"for side {side} (--{key} takes a value for each side)"
            )
    return runs


def _by_items(runs: Sequence[Run], others: Sequence[Run]) -> dict[ItemSet, list[Run]]:
    """A baseline trained on all the data is cut down to the other side's items."""
    groups = grouped(sorted(runs, key=lambda run: run.signature.task), ItemSet.of)
    trained = [run for run in runs if run.signature.shots is None]
    for items, alike in grouped(others, ItemSet.of).items():
        if items not in groups and (cut := on_the_items_of(alike, trained)):
            groups = {
                key: own for key, own in groups.items() if key.task != items.task or key.n < items.n
            }
            groups[items] = cut
    return groups


def _value(run: Run, key: str, names: Names) -> str:
    if key == "model":
        return names[system_key(run)]
    value = getattr(run.signature, key)
    return ("all" if key == "shots" else "none") if value is None else str(value)


def _entry(runs: Sequence[Run], filters: Mapping[str, str], names: Names) -> Entry:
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
    parts = [names[system_key(runs[0])], str(Setting.of(runs[0])).lower()]
    parts += [
        f"{key} {_value(runs[0], key, names)}" for key in ("template", "seed") if key in filters
    ]
    return entry_for(", ".join(parts), runs)
