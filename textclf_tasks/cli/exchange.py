"""`items` and `import`: items or requests go out in a file, and the answers come back."""

import argparse
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from textclf_tasks.atomic_write import write_atomically
from textclf_tasks.backends.hosted.budget import Prices
from textclf_tasks.cli.arguments import (
    add_extension_flags,
    add_flag,
    add_layout_flags,
    add_option_flags,
    add_switch,
    given_layout,
    given_options,
    last_seed,
)
from textclf_tasks.cli.summary import print_summary
from textclf_tasks.cli.terminal import echo, warn
from textclf_tasks.corpora.registry import load_corpus
from textclf_tasks.errors import TextclfError, choose
from textclf_tasks.harness.chat_plans import written_options
from textclf_tasks.lab.runs.formatting import as_command_line, as_csv
from textclf_tasks.lab.runs.run import RunDetails
from textclf_tasks.lab.runs.store import RecordStore
from textclf_tasks.lab.sweeps.baseline_configs import parse_shots
from textclf_tasks.lab.sweeps.runner import Cell, predict_and_save
from textclf_tasks.lab.systems.imported import (
    ImportedPredictions,
    PredictionFile,
    item_rows,
)
from textclf_tasks.lab.systems.language_models.answer_files import AnswerFiles
from textclf_tasks.lab.systems.language_models.offline import BATCH, FORMS, OfflineModel
from textclf_tasks.lab.systems.predictions import MARGINS, SCORE_KINDS
from textclf_tasks.prompting.generation import as_typed
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.spec.catalog import load_task
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.fields import as_flag, as_integer
from textclf_tasks.spec.options import DEFAULT_SEED, OPTIONS, Affects, Options

FEWEST_TO_SUSPECT = 20  # items
MAX_BATCH_LINES, MAX_BATCH_BYTES = 50_000, 200_000_000  # OpenAI's limits for one file
_AFFECTED = Affects.TEXTS, Affects.PROMPT, Affects.DECISION
_FLAGS = ("model", "gen_kwargs", "system_instruction", "fewshot_as_multiturn")


def declare_items(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", help="a task's name or YAML file")
    add_flag(
        parser, "shots", "num_fewshot", metavar="K", help="default: 0, or 4 on a learning task"
    )
    add_flag(parser, "limit", metavar="N", help="only the first N items, a fair sample")
    add_flag(parser, "output", metavar="FILE", help="JSON lines, or .csv; default: print them")
    _declare_shared(parser)


def declare_import(parser: argparse.ArgumentParser) -> None:
    held = "CSV, TSV, JSONL or Parquet: `id`, and a class or scores; with --prompts, answers"
    parser.add_argument("files", nargs="+", metavar="FILE", help=held)
    add_flag(parser, "task", required=True, help="a task's name or YAML file")
    add_flag(parser, "name", help="what reports call the system")
    seen = "the shots that it saw, or all for all the training data; without it, it is not ranked"
    add_flag(parser, "shots", "num_fewshot", metavar="K|all", help=seen)
    add_flag(parser, "column", help="the one that holds the predicted class, if it is not clear")
    kinds = "|".join(SCORE_KINDS)
    add_flag(parser, "scores", default=MARGINS, metavar=kinds, help=f"default: {MARGINS}")
    add_layout_flags(parser)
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
    limit = _limit(arguments)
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


def _limit(arguments: argparse.Namespace) -> int | None:
    return None if arguments.limit is None else as_integer("--limit", arguments.limit, minimum=1)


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
    file = PredictionFile(Path(arguments.files[0]), task, arguments.column, given_layout(arguments))
    kind = choose("--scores", arguments.scores, SCORE_KINDS)
    system = ImportedPredictions(arguments.name, file, kind, arguments.shots is None)
    every = corpus.items(options.split)
    file.match(every, options.split)
    count = len(file.rows)
    shots, seed = parse_shots(arguments.shots or options.default_shots), last_seed(arguments.seed)
    store = RecordStore(Path(arguments.output), system.identity)
    cell = Cell(system, store, task, corpus, options, shots, seed, count)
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
            "It is listed, but not ranked. To rank it, say what examples it saw: run this again "
            "with --shots 0, --shots K or --shots all."
        )
    return 0


def add_prompt_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for a language model; give both commands the same")
    forms = "each request as plain text, as a chat's messages, or for OpenAI's Batch API"
    add_flag(group, "prompts", metavar="|".join(FORMS), help=forms)
    add_flag(group, "model", metavar="NAME", help="the provider's name for it, in a batch")
    add_flag(group, "gen_kwargs", metavar="KEY=VALUE,...")
    add_flag(group, "system_instruction", metavar="TEXT")
    add_flag(group, "fewshot_as_multiturn", nargs="?", const="true", metavar="BOOL")
    add_option_flags(group, *_AFFECTED)


def refuse_prompt_flags(arguments: argparse.Namespace, *others: str) -> None:
    options = (name for name, option in OPTIONS.items() if option.affects in _AFFECTED)
    for name in (*_FLAGS, *options, *others):
        if vars(arguments).get(name) is not None:
            raise TextclfError(f"--{name} needs --prompts {'|'.join(FORMS)}")


def write_requests(arguments: argparse.Namespace) -> None:
    system, cell = _cell(arguments, "")
    lines = system.requests(cell.job()).values()
    if not arguments.output:
        print(*map(json.dumps, lines), sep="\n")
        return
    choose("ending", Path(arguments.output).suffix, [".jsonl"], "for --output with --prompts")
    paths = _write(lines, Path(arguments.output), system.form)
    echo(f"Wrote {len(lines):,} requests about {len(cell.examples):,} items to {paths}.")
    names = ("task", "prompts", "shots", "seed", "limit", *_FLAGS, "include_path", "plugin")
    flags = {name: getattr(arguments, name) for name in names}
    for name, value in given_options(arguments).items():
        flags |= {f"no_{name}": True} if value is False else {name: value}
    files = ["OUTPUT.jsonl", "ERRORS.jsonl"] if system.form == BATCH else ["ANSWERS.jsonl"]
    flags |= {} if arguments.model else {"name": "NAME"}
    echo(f"Score the answers with:\n  {as_command_line(flags, 'textclf', 'import', *files)}")


def import_answers(arguments: argparse.Namespace) -> int:
    system, cell = _cell(arguments, (arguments.name or "").strip())
    requests, paths = system.requests(cell.job()), list(map(Path, arguments.files))
    files = AnswerFiles(requests, given_layout(arguments))
    files.read(
        paths, system.form == BATCH, arguments.column or ("2" if arguments.no_header else "answer")
    )
    if others := sorted(each for each in files.models if not each.startswith(arguments.model)):
        warn(f"The answers say that they are from {', '.join(others)}, not {arguments.model}.")
    if not (open_ids := [request for request in requests if request not in files.replies]):
        system.replies = files.replies
        run = predict_and_save(cell, arguments.force)
        print_summary([run])
        echo(f"Saved {run.path}")
        return 0
    again = paths[0].with_name(f"resend-{digest(open_ids, 6)}.jsonl")
    written = _write(map(requests.__getitem__, open_ids), again, system.form)
    missing = "no line in these files (if `items` had a --limit, give it here too)"
    causes = Counter(str(files.failures.get(each, [missing])[-1]) for each in open_ids)
    warn(
        f"The run is unfinished: {len(open_ids):,} of {len(requests):,} requests have no answer.",
        *(f"  {count:,}: {cause}" for cause, count in causes.most_common(8)),
        f"Send {written}, and run this again with the new answers beside these files.",
    )
    return 1


def _cell(arguments: argparse.Namespace, name: str) -> tuple[OfflineModel, Cell]:
    form = choose("--prompts", arguments.prompts, FORMS)
    if form == BATCH and not arguments.model:
        raise TextclfError("each line of a batch names its model; add --model NAME")
    generation = {}
    if arguments.gen_kwargs:
        from textclf_tasks.lab.systems.language_models.loading import parse_arguments

        generation = as_typed(parse_arguments("gen_kwargs", arguments.gen_kwargs))
    multiturn = as_flag("--fewshot_as_multiturn", arguments.fewshot_as_multiturn or True)
    instruction = arguments.system_instruction or None
    system = OfflineModel(form, arguments.model or name, multiturn, instruction, generation)
    task = load_task(arguments.task, arguments.include_path)
    limit = _limit(arguments)
    options, prices = written_options(task, given_options(arguments)), vars(arguments).get("prices")
    shots = as_integer("--shots", arguments.shots or options.default_shots)
    job = shots, last_seed(arguments.seed), limit
    details = RunDetails(prices=Prices.parse(prices) if prices else None)
    store = RecordStore(Path(arguments.output or ""), system.identity)
    return system, Cell(system, store, task, load_corpus(task), options, *job, name, details)


def _write(lines: Iterable[Mapping[str, Any]], path: Path, form: str) -> str:
    """Writes the lines, a large batch in several files, and returns the files' names."""
    parts, count = [bytearray()], 0
    for line in (f"{json.dumps(each)}\n".encode() for each in lines):
        is_full = count == MAX_BATCH_LINES or len(parts[-1]) + len(line) > MAX_BATCH_BYTES
        if form == BATCH and is_full:
            parts, count = [*parts, bytearray()], 0
        parts[-1] += line
        count += 1
    paths = [path, *(path.with_stem(f"{path.stem}-{n + 1}") for n in range(1, len(parts)))]
    for each, part in zip(paths, parts, strict=True):
        write_new(each, bytes(part))
    return ", ".join(map(str, paths))


def write_new(path: Path, data: bytes) -> None:
    if path.is_file() and path.read_bytes() != data:
        raise TextclfError(f"{path} exists, and may hold your predictions; name another file")
    write_atomically(path, data)
