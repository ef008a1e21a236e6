"""Keeps, of each system's test runs, those with the template that did best on dev."""

from collections.abc import Hashable, Sequence
from statistics import fmean

from textclf_tasks.report.leaderboard import Names
from textclf_tasks.runs.record import Run
from textclf_tasks.runs.systems import grouped, system_key


def _choice(run: Run) -> Hashable:
    return system_key(run), run.signature.task, run.signature.data, run.signature.shots


def chosen_on_dev(runs: Sequence[Run], names: Names, notes: list[str]) -> list[Run]:
    kept = []
    for alike in grouped(runs, _choice).values():
        dev = [run for run in alike if run.signature.split == "dev"]
        test = [run for run in alike if run.signature.split == "test"]
        first, offered = alike[0].signature, {run.signature.prompt for run in test}
        who = f"{names[system_key(alike[0])]} on {first.task} at {first.shots} shots"
        # Templates compete on one set of dev items: the largest.
        items = max(((run.signature.n, run.signature.items) for run in dev), default=(0, ""))[1]
        tried = grouped(
            (run for run in dev if run.signature.items == items), lambda r: r.signature.prompt
        )
        best = max(
            tried, key=lambda key: fmean(run.headline[0] for run in tried[key]), default=None
        )
        if len(offered) > 1 and best in offered and len(tried) > 1:
            test = [run for run in test if run.signature.prompt == best]
            notes.append(f"{who}: template {test[0].signature.template} was chosen on dev.")
        elif len(offered) > 1:
            notes.append(f"{who}: the dev runs choose none of its templates, so they are averaged.")
        kept += dev + test
    return kept
