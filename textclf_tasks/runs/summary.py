"""What a folder of runs shows: means and spreads, their sources, and warning signs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from textclf_tasks.grouping import grouped
from textclf_tasks.runs.naming import ItemSet, system_key, system_names, template_namer
from textclf_tasks.runs.record import Run
from textclf_tasks.scoring.diagnostics import is_collapsed
from textclf_tasks.scoring.metrics import metric_names
from textclf_tasks.scoring.variation import majority_score, variance_components
from textclf_tasks.spec.signature import Signature


@dataclass(frozen=True)
class Row:
    system: str
    shots: int | None
    template: str
    scores: list[float]  # one per seed and order
    flags: list[str]


@dataclass(frozen=True)
class TaskSummary:
    items: ItemSet
    majority: float | None
    rows: list[Row]
    variation: dict[tuple[str, int | None], dict[str, float]]  # by system and shots


def shots_order(shots: int | None) -> float:
    return np.inf if shots is None else shots


def collapsed(run: Run) -> bool:
    return run.has_items and is_collapsed(run.gold, run.pred, run.description.labels)


def majority_of(runs: Sequence[Run]) -> float | None:
    for run in runs:
        if run.has_items:
            return majority_score(run.description.metric, run.gold, run.description.labels)
    return None


def flags_of(runs: Sequence[Run]) -> list[str]:
    """What a reader of these runs' mean should know."""
    flags = []
    if cut := np.mean([run.share_cut or 0 for run in runs]):
        flags.append(f"{_share(cut)} of prompts cut")
    if count := sum(map(collapsed, runs)):
        flags.append("collapsed" if len(runs) == 1 else f"{count} of {len(runs)} collapsed")
    if runs[0].signature.mode == "generate":
        rate = np.mean([run.value_and_error("invalid_rate")[0] for run in runs])
        flags += [f"{_share(rate)} invalid"] if rate else []
    if not all(run.has_items for run in runs):
        flags.append("no samples")
    return flags


def _share(share: Any) -> str:
    return "<1%" if share < 0.01 else f"{share:.0%}"


def summarise(runs: Sequence[Run]) -> list[TaskSummary]:
    names, template_of = system_names(runs), template_namer(runs)

    def setting(run: Run) -> tuple[str, int | None]:
        return names[system_key(run)], run.signature.shots

    def position(run: Run) -> tuple[Any, ...]:
        shots = shots_order(run.signature.shots)
        return run.signature.task, names[system_key(run)], shots, template_of(run)

    summaries = []
    for items, same_items in grouped(sorted(runs, key=position), ItemSet.of).items():
        rows, variation = [], {}
        for key, same_setting in grouped(same_items, setting).items():
            for template, repeats in grouped(same_setting, template_of).items():
                scores = [run.headline[0] for run in repeats]
                rows.append(Row(*key, template, scores, flags_of(repeats)))
            variation[key] = variance_components(
                {
                    (template_of(run), run.signature.seed, run.signature.order): run.headline[0]
                    for run in same_setting
                },
                [run.headline[1] for run in same_setting],
            )
        summaries.append(TaskSummary(items, majority_of(same_items), rows, variation))
    return summaries


def tidy_rows(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """A row per run."""
    names = system_names(runs)
    rows = []
    for run in runs:
        model, description = run.model, run.description
        row: dict[str, Any] = {"name": names[system_key(run)], "model": model.name}
        row |= {"revision": model.revision, "dtype": model.dtype, "backend": model.backend}
        row |= {key: getattr(run.signature, key) for key in Signature.__dataclass_fields__}
        row |= {"metric": description.metric, "score": run.headline[0], "stderr": run.headline[1]}
        for metric in metric_names(description.labels, run.signature.mode):
            row[metric] = run.value_and_error(metric)[0]
        row |= {"majority": majority_of([run]), "collapsed": collapsed(run)}
        row |= {"share_cut": run.share_cut, "signature": str(run.signature), "file": str(run.path)}
        rows.append(row)
    return rows
