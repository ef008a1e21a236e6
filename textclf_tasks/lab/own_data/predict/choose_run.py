"""Which saved run the user means, and the threshold that its dev run gives."""

import shlex
from pathlib import Path

import numpy as np

from textclf_tasks.errors import TextclfError
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.analysis.triage import (
    Triage,
    fair_confidences,
    fewest_items,
    largest_run,
    setup_key,
    triage,
)
from textclf_tasks.lab.runs.formatting import points
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.lab.runs.lookup import TaskLookup
from textclf_tasks.lab.runs.naming import system_key, system_names
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.lab.sweeps.rerun import Rerun, rerun_command
from textclf_tasks.spec.catalog import ROBUST, builtin_paths

_RUNS_LISTED = 20


def find_run(place: Path, lookup: TaskLookup) -> Run:
    """Returns the run in a record, or in a folder of records of one system, task and seed."""
    runs, _ = load_runs([place], lookup, check_all=True)
    runs = [run for run in runs if lookup.of(run)] or runs  # those on today's data
    setups = grouped(runs, setup_key).values()
    if len(setups) == 1:
        return largest_run(runs, "test") or largest_run(runs, "dev") or runs[0]
    # By dev where there is one, so that the test scores do not make the choice.
    shown = [
        largest_run(setup, "dev") or largest_run(setup, "test") or setup[0] for setup in setups
    ]
    shown.sort(key=lambda r: (r.signature.task, r.signature.split != "dev", -r.headline[0]))
    names = system_names(runs)
    lines = [f"  {_describe(run, names[system_key(run)])}\n    {run.path}" for run in shown]
    more = ["  ..."] if len(lines) > _RUNS_LISTED else []
    order = "by their dev scores"
    if any(run.signature.split != "dev" for run in shown):
        order += (
            ", or by test where they have none (choose by --split dev, or test will flatter it)"
        )
    lead = f"{place} holds {len(lines):,} different runs, here {order}; name one record:"
    raise TextclfError("\n".join([lead, *lines[:_RUNS_LISTED], *more]))


def _describe(run: Run, name: str) -> str:
    signature = run.signature
    shots = "all the data" if signature.shots is None else f"{signature.shots} shots"
    seed = "" if signature.seed is None else f"seed {signature.seed}"
    setting = ", ".join(filter(None, [name, shots, run.template_name, seed]))
    return f"{points(run.headline[0])} on {signature.task} ({signature.split}): {setting}"


def check_has_one_prompt(run: Run) -> None:
    if run.description.varies_by_block:
        name = run.signature.task
        plain = name.removesuffix(ROBUST)
        raise TextclfError(
            f"this run of {name} changed its shots or template from block to block, and predict "
            f"needs one prompt; use a run of {plain if plain in builtin_paths() else name} with "
            "--items_per_block 0"
        )


def find_dev_run(run: Run, place: Path | None, lookup: TaskLookup) -> Run:
    """Returns the same setup's dev run, from `place` or else from beside the run."""
    assert run.path
    if run.scores is None:
        raise TextclfError("--target_accuracy needs scores, and this run has only answers")
    if run.signature.split == "dev" and not place:
        return run
    runs, _ = load_runs([place or run.path.parent], lookup, check_all=True)
    if dev := largest_run((each for each in runs if setup_key(each) == setup_key(run)), "dev"):
        return dev
    instead = {"limit": None, "split": "dev", "output": run.path.parent.parent}
    command, missing = rerun_command([run], lookup.task_at_hand(run), **instead) or Rerun("", [])
    lacking = f"; also give it {' and '.join(missing)}" if missing else ""
    raise TextclfError(
        f"--target_accuracy needs a run of this system on the dev split, and there is none in "
        f"{shlex.quote(str(place or run.path.parent))}. Name one with --dev_run, or make it"
        f"{lacking}:\n  {command}"
    )


def threshold_of(dev: Run, target: float, lookup: TaskLookup) -> tuple[Triage, int]:
    """Returns the threshold at which the dev run meets a target, and how many copies it omits."""
    if not lookup.of(dev):
        raise TextclfError("the task's data has changed since the dev run; make that run again")
    confidences, copies = fair_confidences(dev, lookup)
    found = None if confidences is None else triage(confidences, dev.is_right, target)
    if confidences is None or found is None:
        besides = f" besides {copies:,} copies of other rows" if copies else ""
        raise TextclfError(
            f"the dev run has too few items, {len(dev.ids) - copies:,}{besides}: an accuracy of "
            f"{target:g} can be shown only with {fewest_items(target):,} valid answers or more. "
            "Score or label more, raise dev_share in the task file, or lower the target"
        )
    if not found.is_met:
        raise TextclfError(
            f"no threshold can be shown to give an accuracy of {target:g}: the smallest set that "
            f"is tested for it is the {found.taken:,} surest dev items, and this system gets "
            f"{found.wrong:,} wrong. Lower the target{_lower_target_hint(confidences, dev, target)}"
            ", raise dev_share in the task file, or use another system"
            + (f". {copies:,} copies of other rows were left out" if copies else "")
        )
    return found, copies


def _lower_target_hint(confidences: np.ndarray, dev: Run, target: float) -> str:
    for lower in (each for each in (0.95, 0.9, 0.85, 0.8, 0.7, 0.6) if each < target):
        if (found := triage(confidences, dev.is_right, lower)) and found.is_met:
            return f" ({lower:g} can be shown)"
    return ""
