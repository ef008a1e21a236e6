"""`items` and `import`, for predictions that are made elsewhere."""

import argparse
import json
from pathlib import Path

from textclf_tasks.cli.arguments import (
    add_extension_flags,
    add_flag,
    add_option_flags,
    add_switch,
    given_options,
    last_seed,
)
from textclf_tasks.cli.prompts import (
    add_prompt_flags,
    import_answers,
    refuse_prompt_flags,
    write_new,
    write_requests,
)
from textclf_tasks.cli.summary import print_summary
from textclf_tasks.cli.terminal import echo, warn
from textclf_tasks.corpora.registry import load_corpus
from textclf_tasks.errors import TextclfError, choose
from textclf_tasks.lab.records.formatting import as_csv
from textclf_tasks.lab.sweeps.cell import Cell
from textclf_tasks.lab.sweeps.configs.baselines import parse_shots
from textclf_tasks.lab.sweeps.runner import predict_and_save
from textclf_tasks.lab.systems.imported import (
    ImportedPredictions,
    PredictionFile,
    item_rows,
    items_covered,
)
from textclf_tasks.lab.systems.predictions import MARGINS, SCORE_KINDS
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.spec.catalog import load_task
from textclf_tasks.spec.fields import as_integer
from textclf_tasks.spec.options import DEFAULT_SEED, Affects, Options

FEWEST_TO_SUSPECT = 20  # items


def declare_items(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", help="a task's name or YAML file")
    add_flag(parser, "shots", "num_fewshot", default="0", metavar="K", help="default: 0")
    add_flag(parser, "limit", metavar="N", help="only the first N items, a fair sample")
    add_flag(parser, "output", metavar="FILE", help="JSON lines, or .csv; default: print them")
    _declare_shared(parser)


def declare_import(parser: argparse.ArgumentParser) -> None:
    held = "CSV, TSV, JSONL or Parquet: `id`, and a class or scores; with --prompts, answers"
    parser.add_argument("files", nargs="+", metavar="FILE", help=held)
    add_flag(parser, "task", required=True, help="a task's name or YAML file")
    add_flag(parser, "name", help="what reports call the system")
    seen = "the shots that it saw, or all for all the training data (default: 0)"
    add_flag(parser, "shots", "num_fewshot", metavar="K|all", help=seen)
    add_flag(parser, "column", help="the one that holds the predicted class, if it is not clear")
    kinds = "|".join(SCORE_KINDS)
    add_flag(parser, "scores", default=MARGINS, metavar=kinds, help=f"default: {MARGINS}")
    add_flag(parser, "encoding", default="utf-8")
    add_flag(
        parser, "output", "output_path", default="runs", metavar="FOLDER", help="default: runs"
    )
    add_flag(parser, "limit", metavar="N", help="with --prompts: as you gave `items`")
    add_flag(parser, "prices", metavar="IN,OUT", help="with --prompts: for a million tokens")
    add_switch(parser, "force", "replace other predictions of this run")
    _declare_shared(parser)


def _declare_shared(parser: argparse.ArgumentParser) -> None:
    add_flag(parser, "seed", default=str(DEFAULT_SEED))
    add_option_flags(parser, Affects.ITEMS, Affects.SHOTS)
    add_extension_flags(parser)
    add_prompt_flags(parser)


def run_items(arguments: argparse.Namespace) -> None:
    if arguments.prompts:
        write_requests(arguments)
        return
    refuse_prompt_flags(arguments)
    task = load_task(arguments.task, arguments.include_path)
    options = Options.parse(task, given_options(arguments))
    plan = PromptPlan(task, options, arguments.shots, last_seed(arguments.seed))
    limit = None if arguments.limit is None else as_integer("--limit", arguments.limit, minimum=1)
    rows = item_rows(plan.items[:limit], plan.shots)
    if not arguments.output:
        for row in rows:
            print(json.dumps(row))
        return
    path = Path(arguments.output)
    if choose("ending", path.suffix, (".jsonl", ".csv"), "for --output") == ".csv":
        flat = [{k: _json(v) if isinstance(v, list) else v for k, v in row.items()} for row in rows]
        text = as_csv(flat)
    else:
        text = "".join(f"{json.dumps(row)}\n" for row in rows)
    write_new(path, text.encode())
    echo(f"Wrote {len(plan.items[:limit]):,} items to {path}.")
    echo(f"The classes are: {', '.join(task.labels.names)}")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def run_import(arguments: argparse.Namespace) -> int:
    if not (arguments.name or arguments.model or "").strip():
        raise TextclfError(
            "--name must say whose predictions these are; a batch takes --prompts and --model"
        )
    if arguments.prompts:
        return import_answers(arguments)
    refuse_prompt_flags(arguments, "limit", "prices")
    if arguments.files[1:]:
        raise TextclfError("predictions come in one file; only answers to --prompts in several")
    task = load_task(arguments.task, arguments.include_path)
    options = Options.parse(task, given_options(arguments))
    corpus = load_corpus(task)
    file = PredictionFile(Path(arguments.files[0]), task, arguments.column, arguments.encoding)
    kind = choose("--scores", arguments.scores, SCORE_KINDS)
    system = ImportedPredictions(arguments.name, file, kind)
    every = corpus.items(options.split)
    count = items_covered(file, every, options.split)
    shots, seed = parse_shots(arguments.shots or 0), last_seed(arguments.seed)
    cell = Cell(system, "", task, corpus, options, shots, seed, count, Path(arguments.output))
    is_perfect = all(file.rows[item.id].value == item.label for item in every[:count])
    if is_perfect and count >= FEWEST_TO_SUSPECT and not arguments.column:
        raise TextclfError(
            f"{file.columns[0]!r} is right on every item, so it may hold the gold labels; "
            "name the column of predictions with --column"
        )
    run = predict_and_save(cell, arguments.force)
    print_summary([run])
    echo(f"Saved {run.path}")
    if count < len(every):
        warn(f"The file has the first {count:,} of {len(every):,} items, as with --limit {count}.")
    if arguments.shots is None and options.split != "train":
        warn(
            "It is ranked with zero-shot models. If it saw examples, add --shots K or --shots all."
        )
    return 0
