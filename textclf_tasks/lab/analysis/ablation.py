"""Lays a task's scores out as an ablation: a row for each model and setting, across the shots."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.analysis.leaderboard import Board, across_shots
from textclf_tasks.lab.analysis.ranking import Ranking
from textclf_tasks.lab.analysis.scores import Entry
from textclf_tasks.lab.runs.naming import (
    Names,
    needs_shots,
    non_default_options,
    option_of,
    setting_tags,
    system_key,
)
from textclf_tasks.spec.options import DEFAULTS, OPTIONS, Form

OTHER = "other"  # the setting that stands for a row's tags that are no option's, such as "chat"
_SETTINGS = [
    name
    for name, option in OPTIONS.items()
    if name == "template" or (option.row and option.form is not Form.BLOCK)
]


@dataclass(frozen=True)
class AblationRow:
    model: str
    settings: dict[str, str]  # those that can change its runs
    entries: dict[int, Entry]  # by shots, the fewest first


@dataclass(frozen=True)
class Ablation:
    columns: list[Ranking]  # of one item set, from each board that has it
    per_class: bool
    rows: list[AblationRow]

    @property
    def column(self) -> Ranking:
        return self.columns[0]

    @property
    def metric(self) -> str:
        return self.column.items.metric if self.column.items else "score"

    @property
    def shots(self) -> list[int]:
        return sorted({shots for row in self.rows for shots in row.entries})

    @property
    def is_curve(self) -> bool:
        """Whether it has too many shot counts for a ranking at each to be read."""
        return len(self.shots) > 2

    @property
    def varied(self) -> list[str]:
        """The settings of which some model has several values."""
        by_model = grouped(self.rows, lambda row: row.model).values()
        return [
            name
            for name in (*_SETTINGS, OTHER)
            if any(len({row.settings.get(name) for row in rows} - {None}) > 1 for rows in by_model)
        ]


def varied_in(ablations: Sequence[Ablation]) -> list[str]:
    return list(dict.fromkeys(name for each in ablations for name in each.varied))


def ablations_of(boards: Sequence[Board], models: Names) -> list[Ablation]:
    """Returns one for each item set on which a model has several settings or shot counts."""
    ablations = []
    for per_class, points in across_shots(boards):
        columns = [column for _, column in points]
        ablation = Ablation(columns, per_class, _rows(columns, models))
        if (varied := ablation.varied) or any(len(row.entries) > 1 for row in ablation.rows):
            ablations.append(replace(ablation, rows=[_named(row, varied) for row in ablation.rows]))
    return ablations


def _named(row: AblationRow, varied: Sequence[str]) -> AblationRow:
    """Adds to the model's name each setting that has no column, and is not at its default."""
    *_, last = row.entries.values()
    options = (name for name in non_default_options(last.runs[0]) if name in row.settings)
    tags = [OPTIONS[name].row.format(row.settings[name]) for name in options if name not in varied]
    tags += [] if OTHER in varied else setting_tags(last.runs[0])
    is_named = not tags or row.model == last.system
    return row if is_named else replace(row, model=f"{row.model} [{', '.join(tags)}]")


def _by_template(column: Ranking) -> Iterator[Entry]:
    for entry in (each for each in column.entries.values() if each.is_ranked):
        templates = grouped(entry.runs, lambda run: run.signature.template).values()
        is_split = column.items and len(templates) > 1
        yield from (Entry(entry.system, runs) for runs in templates) if is_split else [entry]


def _rows(columns: Sequence[Ranking], models: Names) -> list[AblationRow]:
    # A mean over tasks has many templates.
    names = [name for name in _SETTINGS if columns[0].items or name != "template"]

    @cache
    def settings(entry: Entry) -> dict[str, str]:
        run = entry.runs[0]
        found = {name: value for name in names if (value := option_of(run, name))}
        return found | {OTHER: ", ".join(setting_tags(run)) or "none"}

    def shots_of(entry: Entry) -> int:
        return entry.runs[0].signature.shots or 0

    entries = sorted((entry for c in columns for entry in _by_template(c)), key=shots_of)
    model = {entry: models[system_key(entry.runs[0])] for entry in entries}
    # Where systems differ in what is no setting, only their whole names tell them apart.
    cells = grouped(entries, lambda e: (model[e], shots_of(e), *settings(e).items()))
    alike = {model[each[0]] for each in cells.values() if len(each) > 1}
    model |= {entry: entry.system for entry in entries if model[entry] in alike}
    rows = [
        AblationRow(model[each[0]], settings(each[0]), {shots_of(e): e for e in each})
        for each in grouped(entries, lambda e: (model[e], *settings(e).items())).values()
    ]
    return sorted(_with_zero_shots(rows), key=_position)


def _with_zero_shots(rows: Sequence[AblationRow]) -> list[AblationRow]:
    """Starts each row with the run that has no shots, which no sampler or the like can change."""

    def without_shots(row: AblationRow) -> tuple[object, ...]:
        run = next(iter(row.entries.values())).runs[0]
        kept = (p for p in row.settings.items() if p[0] != OTHER and not needs_shots(p[0]))
        return row.model, *kept, *setting_tags(run, has_shots=False)

    zero = {without_shots(row): row for row in rows if 0 in row.entries}
    with_shots = [row for row in rows if 0 not in row.entries]
    joined = [
        AblationRow(row.model, row.settings, start.entries | row.entries)
        if (start := zero.get(without_shots(row)))
        else row
        for row in with_shots
    ]
    used = set(map(without_shots, with_shots))
    return [*joined, *(row for key, row in zero.items() if key not in used)]


def setting_order(name: str, value: str) -> tuple[bool, float, str]:
    """Returns a sort key that puts the default first, and numbers in their order."""
    is_default = value in (str(DEFAULTS.get(name)).lower(), "none", "")
    return not is_default, int(value) if value.isdecimal() else float("inf"), value


def _position(row: AblationRow) -> tuple[object, ...]:
    values = (setting_order(name, row.settings.get(name, "")) for name in (*_SETTINGS, OTHER))
    return row.model.casefold(), row.model, *values
