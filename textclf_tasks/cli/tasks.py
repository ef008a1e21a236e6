"""`list`, `show`, `fetch` and `path`."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from textclf_tasks.cli.arguments import (
    add_chat_flags,
    add_command,
    add_flag,
    add_include_path,
    add_option_flags,
    add_plugin_flag,
    given_options,
    last_seed,
)
from textclf_tasks.cli.terminal import print_table, printable, warn
from textclf_tasks.cli.tokenizers import is_encoder_decoder, load_tokenizer
from textclf_tasks.corpora.cache import cache_folder
from textclf_tasks.corpora.registry import DATASETS, load_corpus
from textclf_tasks.errors import TextclfError
from textclf_tasks.grouping import grouped
from textclf_tasks.spec.catalog import (
    GROUP,
    TASK_CONFIGS,
    builtin_paths,
    load_task,
    load_tasks,
    suite,
)
from textclf_tasks.spec.fields import as_flag, as_integer, listed
from textclf_tasks.spec.options import DEFAULT_SEED, Changes, Options, ignored_keys

if TYPE_CHECKING:
    from textclf_tasks.prompting.framing import Framing
    from textclf_tasks.prompting.methods import Request


def register(commands: Any) -> None:
    add_command(commands, "list", list_tasks)
    add_command(commands, "show", show, _declare_show)
    parser = add_command(commands, "fetch", fetch)
    parser.add_argument("tasks", nargs="*", help="default: every built-in task")
    add_command(commands, "path", path)


def _declare_show(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", help="a task's name or YAML file")
    add_flag(parser, "num_fewshot", "shots", default="0", metavar="K")
    add_flag(parser, "seed", default=str(DEFAULT_SEED))
    add_flag(parser, "item", default="0", metavar="N", help="the item's doc_id (default: 0)")
    add_flag(parser, "metadata", metavar="JSON", help="options, as lm_eval takes them")
    add_option_flags(parser, *Changes)
    add_flag(parser, "tokenizer", metavar="NAME", help="whose chat template and end token to use")
    add_chat_flags(parser)
    add_include_path(parser)
    add_plugin_flag(parser)


def list_tasks(_: argparse.Namespace) -> None:
    """List the tasks, with their sizes, metrics and templates."""
    members = suite()
    rows = []
    for task in load_tasks(dict.fromkeys([*members, *builtin_paths()])):
        sizes = DATASETS[str(task.dataset)].sizes
        train, dev = (
            f"{sizes[split]:,}" if split in sizes else "folds" for split in ("train", "dev")
        )
        names = [f"{name}*" if name == task.default_template else name for name in task.templates]
        test = f"{sizes['test']:,}"
        rows.append((task.name, len(task.labels), train, dev, test, task.metric, ", ".join(names)))
    print_table(
        ("Task", "Classes", "Train", "Dev", "Test", "Metric", "Templates (* default)"), rows
    )
    print(f"\nThe group `{GROUP}` runs the first {len(members)}.")


def show(arguments: argparse.Namespace) -> None:
    """Print an item's exact prompt and the label words."""
    from textclf_tasks.prompting.plan import PromptPlan

    task = load_task(arguments.task, arguments.include_path)
    options = Options.parse(task, given_options(arguments))
    seed = last_seed(arguments.seed)
    plan = PromptPlan(task, options, arguments.num_fewshot, seed, _framing(arguments))
    for warning in (*ignored_keys(task.defaults), *plan.framing.warnings(options.answers.replies)):
        warn(warning)
    index = as_integer("--item", arguments.item)
    if index >= len(plan.items):
        raise TextclfError(f"--item must be from 0 to {len(plan.items) - 1}, not {index}")
    item = plan.items[index]
    _print_requests("prompt", plan.requests(item))
    _print_requests(f"{options.calibration} probe", plan.probes(item))
    print("--- label words ---")
    wording = plan.method.wording
    pairs = sorted(zip(wording.classes, wording.scored, strict=True), key=lambda pair: pair[0])
    print_table(("Class", "Word"), [(task.labels.names[number], word) for number, word in pairs])
    if plan.chooses_order:
        warn(f"These shots are as sampled. With {options.ordering}, the model will reorder them.")
    print(printable(f"\nItem {item.id} is labelled {', '.join(item.labels) or 'with nothing'}."))
    print(printable(f"Signature: {plan.describe(plan.items).signature}"))


def _print_requests(title: str, requests: Sequence["Request"]) -> None:
    for context, own in grouped(requests, lambda request: request.context).items():
        print(f"--- {title} ---\n{printable(context)}")
        if own[0].continuation is not None:
            print("--- continuations scored ---", *(repr(r.continuation) for r in own), sep="\n")


def _framing(arguments: argparse.Namespace) -> "Framing":
    from textclf_tasks.harness.loaded import pinned
    from textclf_tasks.prompting.framing import Framing

    multiturn = as_flag("--fewshot_as_multiturn", arguments.fewshot_as_multiturn or True)
    framing = Framing(None, multiturn, arguments.system_instruction)
    if not arguments.tokenizer:
        if arguments.apply_chat_template:
            raise TextclfError(
                "--apply_chat_template needs --tokenizer NAME, whose template it applies"
            )
        return framing
    tokenizer = load_tokenizer(arguments.tokenizer)
    if is_encoder_decoder(arguments.tokenizer):
        framing = replace(framing, plain_end=tokenizer.eos_token)
    if not arguments.apply_chat_template:
        return framing
    if not tokenizer.chat_template:
        raise TextclfError(f"{arguments.tokenizer} has no chat template")
    template = partial(tokenizer.apply_chat_template, tokenize=False, add_generation_prompt=True)
    return replace(framing, chat_template=pinned(tokenizer, template))


def fetch(arguments: argparse.Namespace) -> None:
    """Download and verify the data now, to work offline later."""
    names = listed(",".join(arguments.tasks or builtin_paths()))
    for task in load_tasks(names):
        corpus = load_corpus(task)
        print(f"{task.name}: {len(corpus.items('test')):,} test items, data {corpus.digest}")
    print(f"Cached in {cache_folder()}")


def path(_: argparse.Namespace) -> None:
    """Print the folder of task files, for lm_eval --include_path."""
    print(TASK_CONFIGS)
