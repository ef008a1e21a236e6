"""The `compare` command."""

import argparse

from textclf_tasks.cli.arguments import add_filter_flags, add_flag, add_include_path, add_switch
from textclf_tasks.cli.terminal import echo, print_wrapped, warn
from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.analysis.bias import bias_change
from textclf_tasks.lab.analysis.compare import (
    SuiteComparison,
    TaskComparison,
    compare,
    compare_splits,
    compare_suites,
)
from textclf_tasks.lab.analysis.exposure import CAVEAT, TrainingGap
from textclf_tasks.lab.analysis.filters import FILTERS
from textclf_tasks.lab.analysis.gate import checks_of, gate_verdict
from textclf_tasks.lab.analysis.ranking import auc_gap
from textclf_tasks.lab.report.data import comparison_data, gap_data
from textclf_tasks.lab.report.verdict import UNDECIDED
from textclf_tasks.lab.runs.formatting import as_json, p_value, points, span
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.lab.runs.lookup import TaskLookup
from textclf_tasks.spec.fields import as_amount


def declare_compare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="A", help="a run record, a results file or a folder")
    parser.add_argument("second", metavar="B", nargs="?", help="default: A")
    add_filter_flags(
        parser, FILTERS, "each takes one value for both sides, or one for each", nargs="+"
    )
    add_switch(parser, "json", "print the results as JSON")
    gate = parser.add_mutually_exclusive_group()
    worse = "exit with 1 if A's score or AUC-mu is shown to be worse than B's by more"
    add_flag(gate, "fail_if_worse", metavar="POINTS", help=worse)
    within = "exit with 1 unless both are shown to be worse by no more"
    add_flag(gate, "within", metavar="POINTS", help=within)
    add_include_path(parser)


def run_compare(arguments: argparse.Namespace) -> int:
    needs_proof = arguments.within is not None
    flag = "within" if needs_proof else "fail_if_worse"
    given = getattr(arguments, flag)
    allowed = None if given is None else as_amount(f"--{flag}", given) / 100
    lookup = TaskLookup(arguments.include_path)
    paths = arguments.first, arguments.second or arguments.first
    loaded = [load_runs([path], lookup) for path in paths]
    notes = loaded[0][1] + loaded[1][1]
    sides = [runs for runs, _ in loaded]
    filters = _filters(arguments)
    if {each.get("split", "").casefold() for each in filters} == {"train", "test"}:
        same = [{key: each[key] for key in each if key != "split"} for each in filters]
        if allowed is not None or same[0] != same[1]:
            raise TextclfError(
                "--split train,test compares each system with itself, so it takes one value for "
                f"each other flag, and no --{flag}"
            )
        gaps = compare_splits([*sides[0], *sides[1]], same[0], lookup, notes)
        _print_gaps(gaps, list(dict.fromkeys(notes)), arguments.json)
        return 0
    results = compare(sides, filters, lookup, notes, is_gate=allowed is not None)
    notes = list(dict.fromkeys(notes))
    checks = [] if allowed is None else checks_of(results, allowed, needs_proof)
    suites = compare_suites(results, lookup)
    if arguments.json:
        print(as_json(comparison_data(results, suites, checks, notes)), end="")
    else:
        for result in results:
            _print(str(result.items), result, among_several=len(results) > 1)
        for suite in suites:
            _print(f"{suite.group}: the mean of its tasks", suite, among_several=False)
    warn(*notes)
    for sentence in gate_verdict(checks):
        (warn if arguments.json else print_wrapped)(sentence)
    return int(any(check.fails for check in checks))


def _filters(arguments: argparse.Namespace) -> list[dict[str, str]]:
    given = {name: values for name in FILTERS if (values := getattr(arguments, name))}
    for name, values in given.items():
        if name != "model":  # A model's name may hold commas.
            values[:] = ",".join(values).split(",")
        if len(values) > 2:
            raise TextclfError(f"--{name} takes one value, or one for each side")
    return [{name: values[side] for name, values in given.items()} for side in (0, -1)]


def _print_gaps(gaps: list[TrainingGap], notes: list[str], is_json: bool) -> None:
    warn(*notes)
    if is_json:
        print(as_json(gap_data(gaps, [*notes, CAVEAT])), end="")
        return
    for each in gaps:
        test, (train, held_out) = each.comparison, map(points, each.scores)
        echo(f"{each.items.task}, {each.system}: accuracy in %, at the test items' class shares")
        sizes = f"{each.train_items:,} training items", f"{each.items.n:,} test items"
        print(f"  {train} on {sizes[0]}, and {held_out} on {sizes[1]}")
        figures = f"  Gap: {points(test.gap.value)}"
        if not each.objection:
            figures += f" (at least {points(test.gap.low)}), one-sided {p_value(test.gap.p)}"
            figures += f", {p_value(test.p_holm)} after Holm" if len(gaps) > 1 else ""
        print(f"{figures}. {each.outcome}")
        if test.differs and each.is_sst:
            print(
                "  That is a warning for MR too, half of whose items are SST's training sentences."
            )
    print_wrapped(CAVEAT)


def _print(heading: str, result: TaskComparison | SuiteComparison, among_several: bool) -> None:
    test = result.comparison
    echo(heading)
    for side, entry in (("A", result.first), ("B", result.second)):
        is_repeated = len(entry.runs) > 1 and isinstance(result, TaskComparison)
        remarks = [f"mean of {len(entry.runs)} runs"] if is_repeated else []
        if entry.auc:
            remarks.append(f"AUC-mu {points(entry.auc.value)} {span(*entry.auc.interval)}")
        remarks += map(str, entry.flags)
        line = f"  {side}: {points(entry.value)} {span(*entry.interval)}  {entry.system}"
        echo(f"{line} ({'; '.join(remarks)})" if remarks else line)
    gap = test.gap
    holm = f", {p_value(test.p_holm)} after Holm" if among_several else ""
    outcome = "A is better" if gap.value > 0 else "B is better"
    if result.first.has_one_seed and result.second.has_one_seed:
        outcome += ", for this one seed"
    print(
        f"  A - B: {points(gap.value)} {span(gap.low, gap.high)}, {p_value(gap.p)}{holm} "
        f"({test.test}). {outcome if test.differs else f'They are {UNDECIDED}'}."
    )
    if auc := auc_gap(result.first, result.second):
        print(f"  In AUC-mu: {points(auc.value)} {span(auc.low, auc.high)}, {p_value(auc.p)}.")
    if isinstance(result, TaskComparison):
        print(f"  {points(result.share_changed)}% of the predictions differ.")
    if test.differs and (change := bias_change(result.second, result.first)):
        print(f"  From B to A, that is mostly a change in label bias: {change}.")
