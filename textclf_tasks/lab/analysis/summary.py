"""What a folder of runs shows: means and spreads, their sources, and warning signs."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.analysis.costs import spending_columns, timing_of
from textclf_tasks.lab.analysis.flags import collapsed, flags_of, worded
from textclf_tasks.lab.analysis.scores import Entry, majority_entry, shots_order
from textclf_tasks.lab.runs.naming import (
    ItemSet,
    Names,
    system_key,
    system_names,
    template_namer,
    with_variants,
)
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.scoring.metrics import AUC_MU, metric_names
from textclf_tasks.spec.signature import FIELDS


@dataclass(frozen=True)
class TaskSummary:
    items: ItemSet
    majority: float | None
    rows: list[tuple[str, Entry]]  # for each system and shot count: a template, and its score
    variation: dict[tuple[str, int | None], dict[str, float]]  # by system and shots
    # Each format's mean, by system, shots and template.
    formats: dict[tuple[str, int | None, str], list[float]]


def majority_score(runs: Sequence[Run]) -> float | None:
    return entry.value if (entry := majority_entry(runs)) else None


def summarise(runs: Sequence[Run]) -> list[TaskSummary]:
    """Returns a summary of each item set, with a row for each system, shot count and template."""
    runs = with_variants(runs)
    names, template_of = system_names(runs), template_namer(runs)
    order = _sort_keys(runs, names)

    def position(run: Run) -> tuple[Any, ...]:
        shots = shots_order(run.config.shots)
        return run.signature.task, order[system_key(run)], shots, template_of(run)

    summaries = []
    for items, same_items in grouped(sorted(runs, key=position), ItemSet.of).items():
        summary = TaskSummary(items, majority_score(same_items), [], {}, {})
        settings = grouped(same_items, lambda run: (names[system_key(run)], run.config.shots))
        for (name, shots), setting in settings.items():
            by_template = grouped(setting, template_of).items()
            summary.rows.extend((template, Entry(name, each)) for template, each in by_template)
            for template, means in _by_format(setting).items():
                summary.formats[name, shots, template] = means
            if not setting[0].signature.items_per_block:  # Otherwise an error holds the shots too.
                scores = {
                    (template_of(r), r.signature.seed, r.signature.order): r.headline[0]
                    for r in setting
                }
                errors = [run.headline[1] for run in setting]
                summary.variation[name, shots] = variance_components(scores, errors)
        summaries.append(summary)
    return summaries


def _sort_keys(runs: Sequence[Run], names: Names) -> dict[Hashable, tuple[Any, ...]]:
    """Returns keys that sort the systems by size, and then by training run and step."""
    sizes = {run.model.key: run.details.parameters for run in runs if run.details.parameters}
    sort_keys: dict[Hashable, tuple[Any, ...]] = {}
    for run in sorted(runs, key=lambda run: bool(run.details.stage)):
        name = names[system_key(run)]
        series, _, step = run.details.stage or (name, name, None)
        size = sizes.get(run.model.key, np.inf)
        sort_keys[system_key(run)] = size, series, np.inf if step is None else step, name
    return sort_keys


def _by_format(runs: Sequence[Run]) -> dict[str, list[float]]:
    """Returns each format's mean score, for the templates that were run in several formats."""
    found = {}
    for template, of_template in grouped(runs, lambda run: str(run.signature.template)).items():
        if len(formats := grouped(of_template, lambda run: run.template_name)) > 1:
            found[template] = [fmean(run.headline[0] for run in each) for each in formats.values()]
    return found


def tidy_rows(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Returns a flat row for each run, with its model, signature, scores and flags."""
    names = system_names(runs)
    rows = []
    for run in runs:
        model, description = run.model, run.description
        row: dict[str, Any] = {"name": names[system_key(run)], "model": model.name}
        row |= {"revision": model.revision, "dtype": model.dtype, "backend": model.backend}
        row |= dict.fromkeys(FIELDS) | run.signature.as_dict()
        row |= {"metric": description.metric, "score": run.headline[0], "stderr": run.headline[1]}
        for metric in metric_names(description.labels, run.signature.mode):
            row[metric] = run.value_and_error(metric)[0]
        row |= {"majority": majority_score([run]), "collapsed": collapsed(run)}
        row |= {"share_cut": run.share_cut, "signature": str(run.signature)}
        row["file"] = run.path and str(run.path)
        row["shots_fit"] = run.details.shots_fit.get("fewest")
        row["flags"] = worded(flags_of([run]))
        row |= spending_columns([run]) | scaling_columns(run)
        rows.append(row | auc_columns(run.auc_mu) | {"device": timing_of([run])[1]})
    return rows


def auc_columns(value_and_error: tuple[float, float] | None) -> dict[str, Any]:
    value, error = value_and_error or (None, None)
    return {AUC_MU: value, f"{AUC_MU}_stderr": error}


def scaling_columns(run: Run) -> dict[str, Any]:
    series, _, step = run.details.stage or (None, None, None)
    return {"series": series, "step": step, "parameters": run.details.parameters}


def variance_components(
    scores: Mapping[tuple[Any, Any, Any], float], errors: Sequence[float]
) -> dict[str, float]:
    """Returns the variance due to each source that was varied, by the method of moments.

    `scores` is keyed by template, seed and order, and `errors` holds the runs' standard errors.
    A seed's effect within one template counts as due to the shots.
    """
    nested: dict[Hashable, dict[Hashable, list[float]]] = defaultdict(lambda: defaultdict(list))
    for (template, seed, _), score in scores.items():
        nested[template][seed].append(score)
    components = {"items": float(np.mean(np.square(errors)))}
    reordered = [each for seeds in nested.values() for each in seeds.values() if len(each) > 1]
    order_noise = 0.0
    if reordered:
        components["order"] = float(np.mean([np.var(each, ddof=1) for each in reordered]))
        order_noise = components["order"] / float(np.mean(list(map(len, reordered))))
    means = [{seed: np.mean(each) for seed, each in seeds.items()} for seeds in nested.values()]
    rows = [[row[seed] for seed in sorted(row, key=str)] for row in means]
    spreads = [np.var(row, ddof=1) for row in rows if len(row) > 1]
    if spreads:
        components["shots"] = max(0.0, float(np.mean(spreads)) - order_noise)
    if len(rows) > 1:
        seed_noise = 0.0
        if spreads and all(row.keys() == means[0].keys() for row in means):
            # The templates share their seeds, so only the interaction blurs their means.
            table = np.array(rows)
            rest = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
            seed_noise = np.square(rest).sum() / np.prod(np.array(table.shape) - 1) / len(rows[0])
        elif spreads:
            seed_noise = float(np.mean(spreads) * np.mean([1 / len(row) for row in rows]))
        between = float(np.var(list(map(np.mean, rows)), ddof=1))
        components["templates"] = max(0.0, between - seed_noise)
    return components
