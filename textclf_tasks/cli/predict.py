"""`predict`."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textclf_tasks.cli.arguments import (
    add_command,
    add_flag,
    add_include_path,
    add_layout_flags,
    add_plugin_flag,
    add_set_flag,
    add_spending_flags,
    given_settings,
)
from textclf_tasks.cli.terminal import print_wrapped, printable, warn
from textclf_tasks.errors import TextclfError

if TYPE_CHECKING:
    from textclf_tasks.predicting.columns import Columns
    from textclf_tasks.predicting.journal import Journal
    from textclf_tasks.predicting.unlabelled import Unlabelled
    from textclf_tasks.runs.run import Run
    from textclf_tasks.spec.task import TaskSpec
    from textclf_tasks.sweeps.cell import Cell
    from textclf_tasks.sweeps.study import Study

_MODEL_FLAGS = ("model", "model_args", "gen_kwargs", "system_instruction", "device", "batch_size")


def register(commands: Any) -> None:
    parser = add_command(commands, "predict", predict)
    parser.add_argument("record", metavar="RUN", help="a run record, or a folder of them")
    parser.add_argument(
        "file", metavar="FILE", help="a table of texts, in any format that new reads"
    )
    endings = ".csv, .tsv, .xlsx, .jsonl, .json or .parquet"
    add_flag(parser, "output", required=True, metavar="OUT", help=endings)
    add_flag(parser, "force", action="store_true", help="replace OUT if it exists")
    add_flag(
        parser,
        "text",
        action="append",
        metavar="COLUMN",
        help="default: the task's; several go in its order",
    )
    add_flag(parser, "target_accuracy", metavar="0.95", help="mark rows automatic or for review")
    add_flag(parser, "dev_run", type=Path, help="for the target; default: the one beside RUN")
    changed = "go on though the model or the task is not the run's"
    add_flag(parser, "accept_changes", action="store_true", help=changed)
    add_layout_flags(parser)
    group = parser.add_argument_group("what a record does not hold, or is not trusted with")
    for name in _MODEL_FLAGS:
        add_flag(group, name)
    add_set_flag(group)
    add_spending_flags(parser)
    add_include_path(parser)
    add_plugin_flag(parser)


def predict(arguments: argparse.Namespace) -> None:
    """Label a file with the system of a saved run. Run it again to resume."""
    from textclf_tasks.predicting.choice import dev_run_of, run_at, threshold_of
    from textclf_tasks.predicting.columns import Columns
    from textclf_tasks.predicting.journal import working_on
    from textclf_tasks.predicting.labelling import check_output, journal_for, write_output
    from textclf_tasks.predicting.unlabelled import Unlabelled
    from textclf_tasks.predicting.writers import writer_for
    from textclf_tasks.runs.sources import Sources
    from textclf_tasks.scoring.triage import as_target
    from textclf_tasks.sweeps.grid import build_grid

    output, sources = Path(arguments.output), Sources(arguments.include_path)
    writer, run, found = writer_for(output), run_at(Path(arguments.record), sources), None
    task = sources.task_of(run)
    ask = _ask(arguments, task)
    check_output(output, ask.path, run, task, arguments.force)
    if arguments.target_accuracy is not None:
        target = as_target(arguments.target_accuracy)
        run = dev_run_of(run, arguments.dev_run, sources)
        found = threshold_of(run, target)
    elif arguments.dev_run:
        raise TextclfError("--dev_run is for --target_accuracy; add that, such as 0.95")
    study = _study(arguments, run, task, output)
    (cell,) = build_grid(study).cells
    _check_changes(arguments, run, cell, is_loaded=False)
    source = Unlabelled(ask, writer.check)
    has_scores = run.scores is not None if run.has_items else not run.signature.answers.writes
    columns = Columns(task, has_scores, found.threshold if found else None, writer.has_lists)
    with working_on(output):
        journal = journal_for(output, source, run, cell)
        try:
            _fill(arguments, journal, source, run, cell)
        finally:
            if study.budget.requests:
                print(printable(f"{study.budget.worded()} The answers are kept in {study.output}."))
        added = write_output(output, writer, source, journal, columns)
    print(printable(f"Wrote {output}. Rows: {source.count:,}. Added: {', '.join(added)}."))
    _print_tally(columns, source.count)
    if found:
        print_wrapped(
            f"Automatic: {columns.automatic:,} rows ({columns.automatic / source.count:.1%}). Of "
            f"{len(run.ids):,} dev items, {found.taken:,} were as sure, and {found.wrong:,} of "
            f"those were wrong. So at 95% confidence their accuracy is {target:g} or more, if your "
            "texts are like the dev items. The labels are from the dev run's own system."
        )


def _ask(arguments: argparse.Namespace, task: "TaskSpec") -> Any:
    from textclf_tasks.corpora.formats.table import folded
    from textclf_tasks.corpora.table_files import ask_for
    from textclf_tasks.spec.table_source import Layout

    own = task.text_columns
    columns = arguments.text or own
    if len(columns) != len(own):
        raise TextclfError(
            f"give --text once for each text column of {task.name}: {', '.join(own)}"
        )
    if set(map(folded, columns)) == set(
        map(folded, own)
    ):  # Otherwise they are in the task's order.
        columns = own
    layout = Layout(**{each.name: getattr(arguments, each.name) for each in fields(Layout)})
    return ask_for(arguments.file, columns, layout, optional=len(columns), whole=True)


def _study(arguments: argparse.Namespace, run: "Run", task: "TaskSpec", output: Path) -> "Study":
    from textclf_tasks.predicting.journal import work_folder
    from textclf_tasks.sweeps.reviving import is_served, settings_for
    from textclf_tasks.sweeps.study import SPENDING_KEYS, read_study

    given = {key: value for key in _MODEL_FLAGS if (value := getattr(arguments, key))}
    answers = output.with_suffix(".answers") if is_served(run) else work_folder(output)
    settings = settings_for(run, task, answers, given)
    if "baselines" in settings:
        if unused := sorted(given.keys() - {"device"}):
            raise TextclfError(f"--{unused[0]} is for a language model; a baseline takes --set")
        settings["baselines"][0] |= given_settings(arguments)
    elif arguments.set:
        raise TextclfError("--set is for a baseline; a language model takes --model_args")
    return read_study(**settings, **{key: getattr(arguments, key) for key in SPENDING_KEYS})


def _check_changes(
    arguments: argparse.Namespace, run: "Run", cell: "Cell", is_loaded: bool
) -> None:
    from textclf_tasks.sweeps.reviving import changes

    if not (changed := ", ".join(changes(run, cell, is_loaded))):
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
    arguments: argparse.Namespace,
    journal: "Journal",
    source: "Unlabelled",
    run: "Run",
    cell: "Cell",
) -> None:
    from tqdm import tqdm

    from textclf_tasks.predicting.labeller import Labeller
    from textclf_tasks.predicting.labelling import fill

    labeller, done = Labeller(run, cell), journal.count
    if done:
        warn(f"Going on after {done:,} rows.")
    elif journal.has_others:
        warn("Starting again: the file or the system is not that of the unfinished command.")
    with tqdm(total=source.count, initial=done, desc="Predicting", unit="row", delay=1) as bar:
        for size in fill(
            journal, source, labeller, lambda: _check_changes(arguments, run, cell, True)
        ):
            bar.update(size)
    for warning in labeller.warnings:
        warn(warning)


def _print_tally(columns: "Columns", total: int) -> None:
    for reason, count in columns.reasons.most_common():
        warn(f"No prediction for {count:,} of the {total:,}: {reason}.")
