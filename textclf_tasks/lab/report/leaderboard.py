"""Sorts runs into boards of systems by tasks. Only like is ranked with like."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import numpy as np

from textclf_tasks.corpora.corpus import normalise
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.records.flags import Flag, FlagKind
from textclf_tasks.lab.records.lookup import TaskLookup
from textclf_tasks.lab.records.naming import ItemSet, Names, system_key
from textclf_tasks.lab.records.run import Run
from textclf_tasks.lab.records.subset import baselines_on_items
from textclf_tasks.lab.records.summary import majority_run, shots_order
from textclf_tasks.lab.report.intervals import mean_over_tasks
from textclf_tasks.lab.report.ranking import Entry, Ranking, entry_for, rank, scored_entry
from textclf_tasks.spec.catalog import suite
from textclf_tasks.spec.digest import digest


class BoardKey(NamedTuple):
    split: str
    shots: int | None
    generated: bool
    chosen_on_dev: bool = False  # Then each row has its own shots and mode.

    @classmethod
    def of(cls, run: Run) -> "BoardKey":
        return cls(run.signature.split, run.signature.shots, run.signature.mode_info.generates)

    def __str__(self) -> str:
        if self.chosen_on_dev:
            return "Each model at its best"
        parts = ["Trained on all the data" if self.shots is None else f"{self.shots}-shot"]
        if self.generated:
            parts.append("by generation")
        if self.split == "dev":
            parts.append("dev split")
        return ", ".join(parts)


AT_ITS_BEST = BoardKey("test", None, False, True)


@dataclass(eq=False)
class Board:
    setting: BoardKey
    tasks: dict[str, Ranking] = field(default_factory=dict)
    mean: Ranking | None = None
    title: str = ""
    notes: list[str] = field(default_factory=list)  # on who or what is not in it

    @property
    def columns(self) -> list[Ranking]:
        return [*self.tasks.values(), *([self.mean] if self.mean else [])]

    @property
    def entries(self) -> list[Entry]:
        """The entries of every task, without the suite mean and the fully trained baselines."""
        return [entry for column in self.tasks.values() for entry in column.entries.values()]

    def systems(self, supervised: bool = False) -> list[str]:
        """Returns the systems' names: those with the most ranked tasks first, then the best."""
        columns = [each.supervised if supervised else each.entries for each in self.tasks.values()]
        rows = grouped((entry for each in columns for entry in each.values()), lambda e: e.system)
        ranked = {name: sum(entry.is_ranked for entry in rows[name]) for name in rows}
        return sorted(rows, key=lambda name: (-ranked[name], -fmean(e.value for e in rows[name])))


def build_boards(
    runs: Sequence[Run],
    names: Names,
    lookup: TaskLookup,
    notes: list[str],
    setting_of: Callable[[Run], BoardKey] = BoardKey.of,
) -> list[Board]:
    members = suite()
    trained = [run for run in runs if run.signature.shots is None]
    groups = grouped(runs, lambda run: (setting_of(run), ItemSet.of(run)))
    boards: list[Board] = []
    for (setting, items), alike in sorted(groups.items(), key=lambda pair: -pair[0][1].n):
        baselines = baselines_on_items(alike, trained) if setting.shots is not None else []
        title = alike[0].description.title
        entries = _entries(alike, names), _entries(baselines, names)
        constant = majority_run(alike)
        floor = entry_for(constant.model.name, [constant]) if constant else None
        ranking = rank(title, items, floor, *entries)
        _board_for(boards, setting, ranking).tasks[items.task] = ranking
    boards.sort(
        key=lambda b: (b.setting.split != "test", b.setting.generated, shots_order(b.setting.shots))
    )
    for same_setting in grouped(boards, lambda board: board.setting).values():
        sizes = [{c.items.n for c in each.tasks.values() if c.items} for each in same_setting]
        for number, (board, size) in enumerate(zip(same_setting, sizes, strict=True), 1):
            order = [*members, *sorted(board.tasks)]
            board.tasks = {task: board.tasks[task] for task in order if task in board.tasks}
            board.title = str(board.setting)
            if len(same_setting) > 1:
                by_size = len(size) == 1 and sizes.count(size) == 1
                board.title += f", {min(size):,} items" if by_size else f", item set {number}"
            if all(task in board.tasks for task in members):
                board.mean = _suite_mean([board.tasks[task] for task in members], lookup)
    notes += _notes_on_differences(list(groups))
    return boards


def _entries(runs: Sequence[Run], names: Names) -> list[Entry]:
    return [entry_for(*pair) for pair in grouped(runs, lambda r: names[system_key(r)]).items()]


def _board_for(boards: list[Board], setting: BoardKey, ranking: Ranking) -> Board:
    """Returns the board most like this column among those that lack its task, or a new one."""
    assert ranking.items
    task, size = ranking.items.task, ranking.items.n

    def likeness(board: Board) -> tuple[bool, int]:
        same_size = any(each.items and each.items.n == size for each in board.tasks.values())
        return same_size, len(ranking.entries.keys() & set(board.systems()))

    free = [board for board in boards if board.setting == setting and task not in board.tasks]
    if not free:
        boards.append(Board(setting))
    return max(free, key=likeness) if free else boards[-1]


def _suite_mean(columns: Sequence[Ranking], lookup: TaskLookup) -> Ranking:
    numbers: dict[object, int] = {}
    clusters = []
    for column in columns:
        runs = (run for entry in column.entries.values() for run in entry.runs)
        run = max(runs, key=lambda run: run.has_items)
        known = lookup.items(run)
        keys = [_text_key(known[i].text) if known else (column.title, i) for i in run.ids]
        clusters.append(np.array([numbers.setdefault(key, len(numbers)) for key in keys]))

    def means(tables: list[dict[str, Entry]]) -> list[Entry]:
        complete = [name for name in tables[0] if all(name in table for table in tables)]
        return [_mean_entry([table[name] for table in tables], clusters) for name in complete]

    floors = [column.floor for column in columns if column.floor]
    floor = _mean_entry(floors, clusters) if len(floors) == len(columns) else None
    entries = means([column.entries for column in columns])
    supervised = means([column.supervised for column in columns])
    return rank("Suite mean", None, floor, entries, supervised)


def _text_key(text: str) -> str:
    """Normalises a short text. Only sentences occur in several tasks, and whole posts are slow."""
    return normalise(text) if len(text) < 500 else text


def _mean_entry(entries: Sequence[Entry], clusters: Sequence[np.ndarray]) -> Entry:
    runs = [run for entry in entries for run in entry.runs]
    scores = [entry.score for entry in entries if entry.score]
    kinds = {flag.kind for entry in entries for flag in entry.flags}
    flags = [Flag(kind) for kind in (FlagKind.LOST_SHOTS, FlagKind.DISPUTED) if kind in kinds]
    if len(scores) == len(entries):
        return scored_entry(entries[0].system, runs, mean_over_tasks(scores, clusters), flags)
    value = fmean(entry.value for entry in entries)
    flags.append(Flag(FlagKind.NO_SAMPLES))
    return Entry(entries[0].system, runs, value, math.nan, (math.nan, math.nan), None, flags)


def differences(item_sets: Sequence[ItemSet]) -> list[str]:
    """Returns a phrase for each way in which these item sets differ."""
    described = {
        "tasks": [items.task for items in item_sets],
        "task versions": [str(items.version) for items in item_sets],
        "data": [items.data for items in item_sets],
        "splits": [items.split for items in item_sets],
        "item sets": [f"{items.n:,} items, {items.items}" for items in item_sets],
        "metrics": [items.metric for items in item_sets],
        "class trees": [digest(items.labels.parents, 6) for items in item_sets],
        "classes": [f"{len(s.labels)}: {', '.join(s.labels.names[:6])}" for s in item_sets],
    }
    if len(set(described["tasks"])) > 1:  # All else then differs too.
        described = {"tasks": described["tasks"]}
    return [
        f"{what} ({'; '.join(dict.fromkeys(values))})"
        for what, values in described.items()
        if len(set(values)) > 1
    ]


def _notes_on_differences(keys: Sequence[tuple[BoardKey, ItemSet]]) -> list[str]:
    reasons = {}
    for task, own in grouped(keys, lambda key: key[1].task).items():
        found = differences([items for _, items in own])
        shots = sorted({setting.shots for setting, _ in own}, key=shots_order)
        if len(shots) > 1:
            counts = ", ".join("all" if k is None else str(k) for k in shots)
            found.append(f"shot counts ({counts})")
        if len({setting.generated for setting, _ in own}) > 1:
            found.append("modes (log-probability; generation)")
        reasons[task] = " and ".join(found), len({items.n for _, items in own}) > 1
    return [
        f"Runs of {', '.join(tasks)} are ranked apart, because they have different {reason}."
        + (" --limit N cuts the larger ones to N items." if differ_in_size else "")
        for (reason, differ_in_size), tasks in grouped(sorted(reasons), reasons.__getitem__).items()
        if reason
    ]
