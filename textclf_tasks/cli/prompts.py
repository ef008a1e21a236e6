"""`items --prompts` and `import --prompts`: requests go out in a file, and answers come back."""

import argparse
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from textclf_tasks.atomic_write import write_atomically
from textclf_tasks.backends.hosted.budget import Prices
from textclf_tasks.cli.arguments import add_flag, add_option_flags, given_options, last_seed
from textclf_tasks.cli.summary import print_summary
from textclf_tasks.cli.terminal import echo, warn
from textclf_tasks.corpora.registry import load_corpus
from textclf_tasks.errors import TextclfError, choose
from textclf_tasks.harness.chat_plans import written_options
from textclf_tasks.lab.records.formatting import as_command_line
from textclf_tasks.lab.sweeps.cell import Cell
from textclf_tasks.lab.sweeps.runner import predict_and_save
from textclf_tasks.lab.systems.language_models.answer_files import AnswerFiles
from textclf_tasks.lab.systems.language_models.offline import BATCH, FORMS, OfflineModel
from textclf_tasks.prompting.generation import as_typed
from textclf_tasks.spec.catalog import load_task
from textclf_tasks.spec.digest import digest
from textclf_tasks.spec.fields import as_flag, as_integer
from textclf_tasks.spec.options import OPTIONS, Affects

MAX_BATCH_LINES, MAX_BATCH_BYTES = 50_000, 200_000_000  # OpenAI's limits for one file
_AFFECTED = Affects.TEXTS, Affects.PROMPT, Affects.DECISION
_FLAGS = ("model", "gen_kwargs", "system_instruction", "fewshot_as_multiturn")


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
    files = AnswerFiles(requests, arguments.encoding)
    files.read(paths, system.form == BATCH, arguments.column or "answer")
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
    limit = None if arguments.limit is None else as_integer("--limit", arguments.limit, minimum=1)
    job = as_integer("--shots", arguments.shots or 0), last_seed(arguments.seed), limit
    options, prices = written_options(task, given_options(arguments)), vars(arguments).get("prices")
    details = {"prices": Prices.parse(prices).stored} if prices else {}
    output = Path(arguments.output or "")
    return system, Cell(system, name, task, load_corpus(task), options, *job, output, details)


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
