"""The `show` command."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from textclf_tasks.cli.arguments import (
    add_chat_flags,
    add_extension_flags,
    add_flag,
    add_option_flags,
    given_options,
    last_seed,
)
from textclf_tasks.cli.terminal import echo, print_table, printable, warn
from textclf_tasks.errors import TextclfError, require_extra
from textclf_tasks.grouping import grouped
from textclf_tasks.prompting.chat import with_a_fixed_date
from textclf_tasks.prompting.decision_questions import QUESTIONS, as_text
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.prompting.methods import Request
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.spec.catalog import load_task
from textclf_tasks.spec.fields import as_flag, as_integer
from textclf_tasks.spec.near_misses import refuse_near_misses
from textclf_tasks.spec.options import DEFAULT_SEED, Affects, Options


def declare_show(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", help="a task's name or YAML file")
    add_flag(parser, "num_fewshot", "shots", metavar="K")
    add_flag(parser, "seed", default=str(DEFAULT_SEED))
    add_flag(parser, "item", default="0", metavar="N", help="the item's doc_id (default: 0)")
    add_flag(parser, "metadata", metavar="JSON", help="options, as lm_eval takes them")
    add_option_flags(parser, *Affects)
    add_flag(parser, "tokenizer", metavar="NAME", help="whose chat template and end token to use")
    add_chat_flags(parser)
    add_extension_flags(parser)


def run_show(arguments: argparse.Namespace) -> None:
    task = load_task(arguments.task, arguments.include_path)
    options = Options.parse(task, given_options(arguments))
    seed = last_seed(arguments.seed)
    plan = PromptPlan(task, options, arguments.num_fewshot, seed, _framing(arguments))
    refuse_near_misses(task.defaults, task, seed)
    index = as_integer("--item", arguments.item)
    if index >= len(plan.items):
        raise TextclfError(f"--item must be from 0 to {len(plan.items) - 1}, not {index}")
    item = plan.items[index]
    _print_requests("text" if options.mode_info.decides else "prompt", plan.requests(item))
    if options.mode_info.decides:
        print(f"--- questions ---\n{printable(as_text(plan.generation_for(item)[QUESTIONS]))}")
    _print_requests(f"{options.calibration} probe", plan.probes(item))
    print("--- label words ---")
    pairs = [(name, word) for word, name in plan.words(item).items()]
    print_table(("Class", "Word"), sorted(pairs, key=lambda pair: task.labels.names.index(pair[0])))
    if plan.shots.needs_model:
        warn(f"These shots are as sampled. A model will reorder them by {options.chosen_by_model}.")
    echo(f"\nItem {item.id} is labelled {', '.join(item.labels) or 'with nothing'}.")
    if blocks := plan.shots.blocks:
        template = plan.method_for(item).options.template
        echo(f"It is in block {blocks[item.id]}, with the template {template}; try --item too.")
    echo(f"Signature: {plan.describe(plan.items).signature}")


def _print_requests(title: str, requests: Sequence[Request]) -> None:
    for context, alike in grouped(requests, lambda request: request.context).items():
        print(f"--- {title} ---\n{printable(context)}")
        if alike[0].continuation is not None:
            print("--- continuations scored ---", *(repr(r.continuation) for r in alike), sep="\n")


def _framing(arguments: argparse.Namespace) -> Framing:
    multiturn = as_flag("--fewshot_as_multiturn", arguments.fewshot_as_multiturn or True)
    framing = Framing(None, multiturn, arguments.system_instruction)
    if not arguments.tokenizer:
        if arguments.apply_chat_template:
            raise TextclfError(
                "--apply_chat_template needs --tokenizer NAME, whose template it applies"
            )
        return framing
    tokenizer = load_tokenizer(arguments.tokenizer)
    if _is_encoder_decoder(arguments.tokenizer):
        framing = replace(framing, plain_end=tokenizer.eos_token)
    if not arguments.apply_chat_template:
        return framing
    if not tokenizer.chat_template:
        raise TextclfError(f"{arguments.tokenizer} has no chat template")
    template = partial(tokenizer.apply_chat_template, tokenize=False, add_generation_prompt=True)
    return replace(framing, chat_template=with_a_fixed_date(tokenizer, template))


def load_tokenizer(name: str) -> Any:
    require_extra("hf", "--tokenizer", "transformers")
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise TextclfError(f"cannot load the tokenizer {name!r}: {reason}") from error


def _is_encoder_decoder(name: str) -> bool:
    from transformers import AutoConfig

    try:
        return bool(AutoConfig.from_pretrained(name, trust_remote_code=False).is_encoder_decoder)
    except (OSError, ValueError):  # A tokenizer may come without a model.
        return False
