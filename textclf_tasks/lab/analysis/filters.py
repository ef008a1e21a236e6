"""Chooses runs by their model, task, shots, seed or any option."""

from collections.abc import Mapping, Sequence

from textclf_tasks.errors import TextclfError, unknown
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.runs.naming import (
    FIXED_TEMPLATE,
    ONE_SHOT_SET,
    Names,
    model_name,
    non_default_options,
    option_of,
    setting_tags,
    system_key,
    system_names,
)
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.spec.catalog import GROUPS, suite
from textclf_tasks.spec.options import DEFAULTS, OPTIONS, UNSET, Form

# In the order that they apply. A row's name is read among the rows that the options leave.
BY_OPTION = [name for name, option in OPTIONS.items() if option.form is not Form.BLOCK]
FILTERS = ("task", *BY_OPTION, "model", "shots", "seed")
Filters = Mapping[str, str]


def value_of(run: Run, key: str, names: Names) -> str | None:
    """Returns a run's value as it is typed, or None where every value would give the same run."""
    if key == "model":
        return names[system_key(run)]
    if key in OPTIONS:
        return option_of(run, key)
    value = getattr(run.signature, key)
    return str(value) if value is not None else "all" if key == "shots" else None


def any_of(runs: Sequence[Run], filters: Mapping[str, Sequence[str]]) -> list[Run]:
    """Returns the runs that have one of the values of each filter."""
    names = system_names(runs)
    for key, values in filters.items():
        kept = {run for value in values for run in _matching(runs, key, value, names, runs)}
        runs = [run for run in runs if run in kept]
    return list(runs)


def one_side(
    side: str, runs: Sequence[Run], filters: Filters, names: Names, every: Sequence[Run]
) -> list[Run]:
    """Returns a side of a comparison. An option that is not named stays at its default."""
    by_option = any(OPTIONS[key].row for key in filters.keys() & OPTIONS.keys())
    for key, wanted in filters.items():
        where = f"for side {side} (write --{key} A B for one on each side)"
        names_a_row = key == "model" and ("[" in wanted or not by_option)
        rows = grouped(runs, lambda run: names[system_key(run)]) if names_a_row else {}
        if wanted in rows:
            fixed = rows.get(f"{wanted} [{FIXED_TEMPLATE}]", []) if "template" in filters else []
            runs = rows[wanted] + fixed
            # With no shots, a row has no such tag.
            if not any(run.signature.shots for run in runs):
                runs += rows.get(f"{wanted} [{ONE_SHOT_SET}]", [])
        else:
            runs = _matching(runs, key, wanted, names, every, where)
    if by_option or "template" in filters:
        others = {r: {*non_default_options(r), *setting_tags(r)} - filters.keys() for r in runs}
        plain = {run.model.key for run in runs if not others[run]}
        runs = [run for run in runs if not (others[run] and run.model.key in plain)]
    return sorted(runs, key=lambda run: run.signature.task)


def _matching(
    runs: Sequence[Run], key: str, wanted: str, names: Names, every: Sequence[Run], where: str = ""
) -> list[Run]:
    """Returns the runs with this value, and those that it cannot change if `every` has it."""
    spellings = {wanted.strip().casefold()}
    if key == "task" and wanted in GROUPS:
        spellings = set(suite(wanted))
    elif spellings & {"0", UNSET} and DEFAULTS.get(key, "") is None:
        spellings = {"0", UNSET}

    def has_it(run: Run) -> bool:
        plain = _plain_names(run, names) if key == "model" else []
        return any(
            str(each).casefold() in spellings for each in [value_of(run, key, names), *plain]
        )

    values = {run: value_of(run, key, names) for run in runs}
    is_known = key in ("seed", "template") and not any(values.values())
    is_known = is_known or any(has_it(run) for run in every if value_of(run, key, names))
    found = [run for run in runs if (has_it(run) if values[run] else is_known)]
    if not found:
        choices = set(filter(None, values.values())) or {UNSET}
        if key in ("model", "task", "template"):
            raise unknown(key, wanted, choices, where)
        listed = ", ".join(
            sorted(choices, key=lambda each: each.zfill(9) if each.isdecimal() else each)
        )
        lacking = f"no run has {key} {wanted!r} {where}".rstrip()
        raise TextclfError(f"{lacking}; choose from: {listed}")
    return found


def _plain_names(run: Run, names: Names) -> list[str]:
    short = names[system_key(run)].partition(" [")[0], run.model.name.rpartition("/")[2]
    return [*short, model_name(run), run.model.name]
