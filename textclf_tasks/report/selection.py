"""Which runs a ranking or a comparison reads, and on which items and metric."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from statistics import fmean

from textclf_tasks.errors import unknown
from textclf_tasks.grouping import grouped
from textclf_tasks.runs.naming import ItemSet, Names, system_key
from textclf_tasks.runs.run import Run
from textclf_tasks.spec.catalog import suite


def latest_wordings(runs: Sequence[Run], notes: list[str]) -> list[Run]:
    """Where a template was edited between runs, only those with its newest wording."""

    def template(run: Run) -> Hashable:
        return system_key(run), ItemSet.of(run), run.signature.shots, run.signature.template

    newest = {template(run): run.signature.prompt for run in sorted(runs, key=lambda r: r.created)}
    older = {run for run in runs if run.signature.prompt != newest[template(run)]}
    for (task, name), own in sorted(
        grouped(older, lambda run: (run.signature.task, run.signature.template)).items()
    ):
        notes.append(
            f"Template {name} of {task} was edited between runs. Left out, for its older "
            f"wording: {len(own)} of them."
        )
    return [run for run in runs if run not in older]


def with_headline(runs: Sequence[Run], metric: str) -> list[Run]:
    """The runs, ranked by `metric` where they have it. The six keep their protocol's."""
    fixed = suite()
    offered = {
        run: set(run.description.labels.metrics) - {"hamming_loss"}
        for run in runs
        if run.signature.task not in fixed
    }
    if not any(metric in metrics for metrics in offered.values()):
        choices = set().union(*offered.values()) or {"none"}
        raise unknown("metric", metric, choices, "for the tasks outside the suite")
    return [
        replace(run, description=replace(run.description, metric=metric))
        if metric in offered.get(run, ())
        else run
        for run in runs
    ]


def on_the_items_of(alike: Sequence[Run], trained: Sequence[Run]) -> list[Run]:
    """The fully trained runs that cover these runs' items, cut down to them."""
    target = next((run for run in alike if run.has_items), None)
    if target is None:
        return []
    wanted = ItemSet.of(target)
    cut = {}
    for run in trained:
        if ItemSet.of(run)._replace(n=wanted.n, items=wanted.items) != wanted:
            continue
        position = {item: row for row, item in enumerate(run.ids)}
        if all(item in position for item in target.ids):
            rows = [position[item] for item in target.ids]
            signature = replace(run.signature, n=wanted.n, items=wanted.items)
            cut[run.model.key, signature] = replace(
                run,
                description=replace(run.description, signature=signature),
                ids=target.ids,
                gold=run.gold[rows],
                pred=run.pred[rows],
                scores=None,
                columns={},
            )
    return list(cut.values())


def _choice(run: Run) -> Hashable:
    return system_key(run), run.signature.task, run.signature.data, run.signature.shots


def chosen_on_dev(runs: Sequence[Run], names: Names, notes: list[str]) -> list[Run]:
    """Of each system's test runs, only those with the template that did best on dev."""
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
