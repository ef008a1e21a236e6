"""Sorts runs into boards of systems by tasks. Only like is ranked with like."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.analysis.ranking import Ranking, rank
from textclf_tasks.lab.analysis.scores import (
    Entry,
    SuiteEntry,
    clusters_of,
    majority_entry,
    shots_order,
)
from textclf_tasks.lab.analysis.subset import baselines_on_items
from textclf_tasks.lab.runs.lookup import TaskLookup
from textclf_tasks.lab.runs.naming import ItemSet, Names, asked_block_size, system_key
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.spec.catalog import GROUPS, suite
from textclf_tasks.spec.digest import digest


class BoardKey(NamedTuple):
    split: str
    shots: int | None
    generated: bool
    chosen_on_dev: bool = False  # Then each row has its own shots and mode.
    items_per_block: int = 0
    older_data: bool = False  # than the task has today
    per_class: bool = False

    @classmethod
    def of(cls, run: Run) -> "BoardKey":
        signed = run.signature
        mode, blocks = signed.mode_info, asked_block_size(run)
        return cls(
            signed.split, signed.shots, mode.generates, False, blocks, False, signed.per_class
        )

    @classmethod
    def in_any_mode(cls, run: Run) -> "BoardKey":
        return cls.of(run)._replace(generated=False)

    @classmethod
    def at_its_best(cls, run: Run) -> "BoardKey":
        return cls("test", None, False, True, asked_block_size(run))

    def __str__(self) -> str:
        parts = ["Trained on all the data" if self.shots is None else f"{self.shots}-shot"]
        if self.per_class:
            parts = [f"{self.shots}-shot for each class"]
        if self.chosen_on_dev:
            parts = ["Each model at its best"]
        if self.items_per_block:
            parts.append(f"in blocks of {self.items_per_block}")
        if self.generated:
            parts.append("by generation")
        if self.split != "test":
            parts.append(f"{self.split} split")
        if self.older_data:
            parts.append("older data")
        return ", ".join(parts)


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

    def items_of(self, column: Ranking) -> tuple[ItemSet | None, ...]:
        """Returns the item sets behind a column, which are several for the suite mean."""
        tasks = [column.task] if column.items else column.members
        return tuple(self.tasks[task].items for task in tasks)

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
    suites = {group: suite(group) for group in GROUPS}
    trained = [run for run in runs if run.signature.shots is None]
    groups = grouped(
        runs, lambda r: (setting_of(r)._replace(older_data=lookup.has_older_data(r)), ItemSet.of(r))
    )
    boards: list[Board] = []
    for (setting, items), alike in sorted(groups.items(), key=lambda pair: -pair[0][1].n):
        baselines = baselines_on_items(alike, trained) if setting.shots is not None else []
        title = alike[0].description.title
        entries = _entries(alike, names), _entries(baselines, names)
        ranking = rank(title, items, majority_entry(alike), *entries)
        _board_for(boards, setting, ranking).tasks[items.task] = ranking
    boards.sort(key=lambda board: _position(board.setting))
    for same_setting in grouped(boards, lambda board: board.setting).values():
        sizes = [{c.items.n for c in each.tasks.values() if c.items} for each in same_setting]
        for number, (board, size) in enumerate(zip(same_setting, sizes, strict=True), 1):
            order = [*chain(*suites.values()), *sorted(board.tasks)]
            board.tasks = {task: board.tasks[task] for task in order if task in board.tasks}
            board.title = str(board.setting)
            if len(same_setting) > 1:
                by_size = len(size) == 1 and sizes.count(size) == 1
                board.title += f", {min(size):,} items" if by_size else f", item set {number}"
            for group, members in suites.items():
                columns = [board.tasks[task] for task in members if task in board.tasks]
                if len(columns) == len(members) and set.intersection(
                    *({*c.entries} for c in columns)
                ):
                    board.mean = _suite_mean(columns, lookup)
                    board.mean.group = group
    notes += _notes_on_differences(list(groups))
    return boards


def across_shots(boards: Sequence[Board]) -> list[tuple[bool, list[tuple[int, Ranking]]]]:
    """Groups the columns that have the same items, each with its shots and the fewest first.

    Before each group stands whether its shots count those of each class.
    """
    found = [
        ((board.items_of(column), board.setting.per_class), (shots, column))
        for board in boards
        if (shots := board.setting.shots) is not None
        for column in board.columns
    ]
    return [
        (per_class, sorted((point for _, point in alike), key=itemgetter(0)))
        for (_, per_class), alike in grouped(found, itemgetter(0)).items()
    ]


def _position(key: BoardKey) -> tuple[object, ...]:
    return (
        key.older_data,
        key.split != "test",
        key.generated,
        key.per_class,
        -key.items_per_block,
        shots_order(key.shots),
    )


def _entries(runs: Sequence[Run], names: Names) -> list[Entry]:
    return [Entry(*pair) for pair in grouped(runs, lambda r: names[system_key(r)]).items()]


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
    runs = ([run for entry in each.entries.values() for run in entry.runs] for each in columns)
    clusters = clusters_of(
        [max(task_runs, key=lambda run: run.has_items) for task_runs in runs], lookup
    )

    def means(tables: list[dict[str, Entry]]) -> list[Entry]:
        complete = [name for name in tables[0] if all(name in table for table in tables)]
        return [SuiteEntry([table[name] for table in tables], clusters) for name in complete]

    floors = [column.floor for column in columns if column.floor]
    floor = SuiteEntry(floors, clusters) if len(floors) == len(columns) else None
    entries = means([column.entries for column in columns])
    supervised = means([column.supervised for column in columns])
    return rank("Suite mean", None, floor, entries, supervised)


def differences(item_sets: Sequence[ItemSet]) -> list[str]:
    """Returns a phrase for each way in which these item sets differ."""
    described = {
        "tasks": [items.task for items in item_sets],
        "task versions": [str(items.version) for items in item_sets],
        "data": [items.data for items in item_sets],
        "splits": [items.split for items in item_sets],
        "item sets": [f"{items.n:,} items, {items.items}" for items in item_sets],
        "blocks": [_blocks_in_words(items.items_per_block) for items in item_sets],
        "metrics": [items.metric for items in item_sets],
        "class trees": [digest(items.labels.parents, 6) for items in item_sets],
        "classes": [f"{len(s.labels)}: {', '.join(s.labels.names[:6])}" for s in item_sets],
    }
    if len(set(described["tasks"])) > 1:  # All else then differs too.
        described = {key: described[key] for key in ("tasks", "blocks")}
    return [
        f"{what} ({'; '.join(dict.fromkeys(values))})"
        for what, values in described.items()
        if len(set(values)) > 1
    ]


def _blocks_in_words(size: int) -> str:
    return f"of {size} items" if size else "none, or only those that a plain task's shots bring"


def _notes_on_differences(keys: Sequence[tuple[BoardKey, ItemSet]]) -> list[str]:
    reasons = {}
    for task, settings in grouped(keys, lambda key: key[1].task).items():
        found = differences([items for _, items in settings])
        shots = sorted({setting.shots for setting, _ in settings}, key=shots_order)
        if len(shots) > 1:
            counts = ", ".join("all" if k is None else str(k) for k in shots)
            found.append(f"shot counts ({counts})")
        if len({setting.generated for setting, _ in settings}) > 1:
            found.append("modes (log-probability; generation)")
        reasons[task] = " and ".join(found), len({items.n for _, items in settings}) > 1
    return [
        f"Runs of {', '.join(tasks)} are ranked apart, because they have different {reason}."
        + (" --limit N cuts the larger ones to N items." if differ_in_size else "")
        for (reason, differ_in_size), tasks in grouped(sorted(reasons), reasons.__getitem__).items()
        if reason
    ]
