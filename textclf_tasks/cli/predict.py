"""The `predict` command."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from textclf_tasks.cli.arguments import (
    add_extension_flags,
    add_flag,
    add_layout_flags,
    add_set_flag,
    add_spending_flags,
    add_switch,
    given_layout,
    given_settings,
)
from textclf_tasks.cli.dry_run import cost_estimate
from textclf_tasks.cli.terminal import echo, print_wrapped, warn
from textclf_tasks.corpora.tables.files import table_query
from textclf_tasks.corpora.tables.table import normalise_name
from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.analysis.triage import as_target
from textclf_tasks.lab.own_data.predict.choose_run import (
    check_has_one_prompt,
    find_dev_run,
    find_run,
    threshold_of,
)
from textclf_tasks.lab.own_data.predict.label_file import (
    Journal,
    answers_folder,
    check_output,
    journal_for,
    locked_work_folder,
    predict_batches,
    quote_for,
    work_folder,
    write_output,
)
from textclf_tasks.lab.own_data.predict.labeller import Labeller
from textclf_tasks.lab.own_data.predict.unlabelled import InputFile
from textclf_tasks.lab.own_data.predict.writers import Columns, writer_for
from textclf_tasks.lab.runs.lookup import TaskLookup
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.lab.sweeps.replay import Overrides, Replay, changes
from textclf_tasks.lab.sweeps.runner import Cell
from textclf_tasks.lab.sweeps.study import SPENDING_KEYS, check_spending, parse_budget
from textclf_tasks.lab.systems.interface import Billed
from textclf_tasks.spec.fields import Fields
from textclf_tasks.spec.signature import DERIVED_FIELDS
from textclf_tasks.spec.task import TaskSpec

_MODEL_FLAGS = ("model", "model_args", "gen_kwargs", "system_instruction", "device", "batch_size")


def declare_predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("record", metavar="RUN", help="a run record, or a folder of them")
    table = "a table of texts, in any format that new reads"
    parser.add_argument("file", metavar="FILE", help=table)
    endings = ".csv, .tsv, .xlsx, .jsonl, .json or .parquet"
    add_flag(parser, "output", required=True, metavar="OUT", help=endings)
    add_switch(parser, "force", "replace OUT if it exists")
    columns = "default: the task's; several go in its order"
    add_flag(parser, "text", action="append", metavar="COLUMN", help=columns)
    add_flag(parser, "target_accuracy", metavar="0.95", help="mark rows automatic or for review")
    add_flag(parser, "dev_run", type=Path, help="for the target; default: the one beside RUN")
    add_switch(parser, "accept_changes", "go on though the model or the task is not the run's")
    add_switch(parser, "dry_run", "check the file, give a server's bill, and label nothing")
    add_layout_flags(parser)
    group = parser.add_argument_group("what a record does not hold, or is not trusted with")
    for name in _MODEL_FLAGS:
        add_flag(group, name)
    add_set_flag(group)
    add_spending_flags(parser)
    add_extension_flags(parser)


def run_predict(arguments: argparse.Namespace) -> None:
    output = Path(arguments.output)
    writer = writer_for(output)
    lookup = TaskLookup(arguments.include_path)
    run = find_run(Path(arguments.record), lookup)
    check_has_one_prompt(run)
    task = lookup.task_of(run)
    query = _query(arguments, task)
    check_output(output, query.path, run, task, arguments.force)
    found, copies = None, 0
    if arguments.target_accuracy is not None:
        target = as_target(arguments.target_accuracy)
        run = find_dev_run(run, arguments.dev_run, lookup)
        found, copies = threshold_of(run, target, lookup)
    elif arguments.dev_run:
        raise TextclfError("--dev_run is for --target_accuracy; add that, such as 0.95")
    replay, overrides = Replay(run), _overrides(arguments)
    cell, budget = _cell(arguments, replay, task, overrides), overrides.budget
    check = partial(
        _check_changes,
        arguments,
        run,
        cell,
        replay.is_served and replay.only_adds_a_limit(overrides),
    )
    check(is_loaded=False)
    source = InputFile(query, writer.check)
    if arguments.dry_run:
        bill = cost_estimate(cell, quote_for(source, Labeller(run, cell)))
        echo(f"Rows: {source.count:,}. {bill if replay.is_served else 'No server is asked.'}")
        return
    has_scores = run.scores is not None if run.has_items else not run.signature.mode_info.generates
    columns = Columns(task, has_scores, found.threshold if found else None, writer.has_lists)
    with locked_work_folder(output):
        journal = journal_for(output, source, run, cell)
        try:
            _fill(journal, source, Labeller(run, cell), partial(check, is_loaded=True))
        finally:
            if budget.requests:
                kept = f"The answers are kept under {cell.store.output}, for any rerun."
                echo(f"{budget.worded()} {kept}")
        added = write_output(output, writer, source, journal, columns)
    echo(f"Wrote {output}. Rows: {source.count:,}. Added: {', '.join(added)}.")
    for reason, count in columns.reasons.most_common():
        warn(f"No prediction for {count:,} of the {source.count:,}: {reason}.")
    if found:
        print_wrapped(
            f"Automatic: {columns.automatic:,} rows ({columns.automatic / source.count:.1%}). Of "
            f"{len(run.ids) - copies:,} dev items, {found.taken:,} passed the same threshold, and "
            f"{found.wrong:,} of those were wrong. So at 95% confidence the automatic rows' "
            f"accuracy is {target:g} or more, if your texts are like the dev items. The system "
            "that made that dev run labelled your file."
            + (f" {copies:,} more dev items were left out as repeated texts." if copies else "")
        )


def _query(arguments: argparse.Namespace, task: TaskSpec) -> Any:
    task_columns = task.text_columns
    columns = arguments.text or task_columns
    if len(columns) != len(task_columns):
        raise TextclfError(
            f"give --text once for each text column of {task.name}: {', '.join(task_columns)}"
        )
    # The task's own names may come in any order, and other names come in the task's.
    if set(map(normalise_name, columns)) == set(map(normalise_name, task_columns)):
        columns = task_columns
    layout = given_layout(arguments)
    return table_query(arguments.file, columns, layout, optional=len(columns), whole=True)


def _overrides(arguments: argparse.Namespace) -> Overrides:
    given = {key: value for key in (*_MODEL_FLAGS, "prices") if (value := getattr(arguments, key))}
    return Overrides(given, given_settings(arguments), parse_budget(_spending(arguments)))


def _spending(arguments: argparse.Namespace) -> Fields:
    limits = {key: getattr(arguments, key) for key in SPENDING_KEYS}
    return Fields(limits, SPENDING_KEYS, "this run")


def _cell(
    arguments: argparse.Namespace, replay: Replay, task: TaskSpec, overrides: Overrides
) -> Cell:
    if replay.is_baseline and (unused := sorted(overrides.model.keys() - {"device", "prices"})):
        raise TextclfError(f"--{unused[0]} is for a language model; a baseline takes --set")
    overrides.check([replay.run])
    output = Path(arguments.output)
    answers = answers_folder(replay.run, output) if replay.is_served else work_folder(output)
    cell = replay.cell(task, overrides, answers)
    check_spending(_spending(arguments), isinstance(cell.system, Billed))
    return cell


def _check_changes(
    arguments: argparse.Namespace, run: Run, cell: Cell, adds_a_limit: bool, is_loaded: bool
) -> None:
    allowed = [DERIVED_FIELDS["generation"]] if adds_a_limit else []
    if not (changed := ", ".join(c for c in changes(run, cell, is_loaded) if c not in allowed)):
        return
    said, again = f"changed since the run: {changed}", "Run its sweep or baseline command again"
    if arguments.target_accuracy is not None:
        raise TextclfError(f"{said}. {again}, since a threshold holds only for that very system")
    if not arguments.accept_changes:
        raise TextclfError(
            f"{said}. {again}, or go on with --accept_changes. If that is a setting which records "
            "do not hold, give it as you did then (see --help)"
        )
    if is_loaded:
        warn(f"The run's score may not hold. These have {said}.")


def _fill(
    journal: Journal, source: InputFile, labeller: Labeller, on_load: Callable[[], None]
) -> None:
    done = journal.count
    if done:
        warn(f"Going on after {done:,} rows.")
    elif journal.has_others:
        warn("Starting again: the file or the system is not that of the unfinished command.")
    with tqdm(total=source.count, initial=done, desc="Predicting", unit="row", delay=1) as bar:
        for size in predict_batches(journal, source, labeller, on_load):
            bar.update(size)
    warn(*labeller.warnings)
