"""`new`, `check` and `thresholds`."""

import argparse
import json
import os
import shlex
from collections import Counter
from dataclasses import fields
from pathlib import Path
from typing import Any

from textclf_tasks.cli.arguments import add_extension_flags, add_flag, add_layout_flags, add_switch
from textclf_tasks.cli.show import load_tokenizer
from textclf_tasks.cli.terminal import echo, print_table, warn
from textclf_tasks.corpora.registry import load_corpus
from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.own_data.audit import (
    IMBALANCE,
    audit_data,
    audit_labels,
    audit_tokens,
    audit_wording,
    class_counts,
    splits_of,
)
from textclf_tasks.lab.own_data.scaffold import write_task
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.prompting.plan import PromptPlan
from textclf_tasks.spec.catalog import load_task
from textclf_tasks.spec.fields import as_integer
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.table_source import TableSource, as_share
from textclf_tasks.spec.task import TaskSpec

_MOST_CLASSES_LISTED = 30
_MOST_ROWS_AUDITED_AT_ONCE = 30_000  # beyond it, duplicates wait for `check`


def declare_new(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name")
    formats = "CSV, JSON, Parquet, .xlsx, fastText or a folder; FILE#PART for a sheet or a split"
    add_flag(
        parser, "train", "data", action="append", metavar="FILE", help=f"{formats}; may be repeated"
    )
    for split, share in (("test", TableSource.test_share), ("dev", TableSource.dev_share)):
        add_flag(parser, split, action="append", metavar="FILE", help="default: a share of --train")
        add_flag(parser, f"{split}_share", metavar="0.3", help=f"that share; default: {share}")
    repeated = "may be repeated; default: text"
    add_flag(parser, "text", action="append", metavar="COLUMN", help=repeated)
    flags = "default: label; repeat it for a column of 0 and 1 for each label"
    add_flag(parser, "label", action="append", metavar="COLUMN", help=flags)
    add_flag(parser, "split_column", default="", metavar="COLUMN", help="it names each row's split")
    numbered = "for labels that are numbers; or 0=NAME,1=NAME; or a file of them"
    add_flag(parser, "class_names", default="", metavar="NAME,...", help=numbered)
    split = "several labels an item, split at any of these (default: ,;|)"
    add_flag(
        parser, "multilabel", nargs="?", const=",;|", default="", metavar="SEPARATORS", help=split
    )
    hub = "a Hugging Face dataset; FILE is a split"
    add_flag(parser, "hub", default="", metavar="NAME", help=hub)
    add_flag(parser, "config", default="", help="of the Hugging Face dataset")
    add_flag(parser, "revision", default="", help="of the Hugging Face dataset")
    add_flag(parser, "seed", default="0", help="of the split")
    add_switch(parser, "skip_incomplete", "allow rows that lack a value")
    add_switch(parser, "keep_overlap", "score the rows of --dev and --test that copy training rows")
    add_flag(parser, "output", default=".", metavar="FOLDER", help="where to write NAME.yaml")
    add_switch(parser, "force", "replace NAME.yaml")
    add_layout_flags(parser)


def declare_check(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK_OR_FILE")
    add_flag(parser, "tokenizer", metavar="NAME", help="also audit prompt lengths and label words")
    add_flag(parser, "num_fewshot", "shots", metavar="K")
    add_flag(parser, "max_length", metavar="TOKENS", help="default: the tokenizer's own limit")
    add_extension_flags(parser)


def declare_thresholds(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help="a dev run, or a folder that holds one")


def run_new(arguments: argparse.Namespace) -> None:
    if not arguments.train and not arguments.hub:
        raise TextclfError("name the data with --train FILE, or --hub NAME")
    given: dict[str, Any] = vars(arguments) | {
        "train": tuple(arguments.train or ["train"]),
        "dev": tuple(arguments.dev or ()),
        "test": tuple(arguments.test or ()),
        "label": tuple(arguments.label or ["label"]),
        "text": tuple(arguments.text or ["text"]),
        "label_separator": arguments.multilabel,
        "split_seed": as_integer("--seed", arguments.seed),
        "class_names": (),
    }
    for split in ("test", "dev"):
        if (share := given.pop(key := f"{split}_share")) is not None:
            if given[split]:
                raise TextclfError(f"--{key} divides --train, so it cannot go with --{split}")
            given[key] = as_share(f"--{key}", share)
    if os.path.isfile(labels := given["label"][0]) and Path(labels).suffix:
        raise TextclfError(
            f"--label names a column, and {labels} is a file. If it has a label on each line, join "
            f"the two files with:\n  paste {shlex.join([given['train'][0], labels])} > data.tsv\n"
            "and then use --train data.tsv --no_header --plain_quotes --text 1 --label 2"
        )
    source = TableSource(**{f.name: given[f.name] for f in fields(TableSource) if f.name in given})
    warnings: list[str] = []
    folder = Path(arguments.output)
    task = write_task(
        arguments.name, source, folder, arguments.force, arguments.class_names, warnings
    )
    _print_classes(task)
    corpus = load_corpus(task)
    is_small = len(corpus.items("train")) <= _MOST_ROWS_AUDITED_AT_ONCE
    findings = audit_data(task, corpus) if is_small else audit_labels(task, class_counts(corpus))
    for warning in warnings:
        warn(f"warning: {warning}")
    for finding in (*findings, *audit_wording(task)):
        warn(f"{finding.level}: {finding.message}")
    path = os.path.relpath(str(task.path))
    include = shlex.quote(os.path.dirname(path) or ".")
    echo(
        f"\nWrote {path}. Edit its label words and prompts, then:\n\n"
        f"  textclf check {shlex.quote(path)}\n"
        f"  textclf baseline tfidf_logreg --tasks {shlex.quote(path)} --split dev,test\n"
        f"  lm_eval --tasks {task.name} --include_path {include} --model hf "
        "--model_args pretrained=HuggingFaceTB/SmolLM2-135M-Instruct,dtype=float32"
    )


def _print_classes(task: TaskSpec) -> None:
    corpus = load_corpus(task)
    counts = class_counts(corpus)
    words = dict(zip(task.labels.names, task.templates[task.default_template].words, strict=True))
    totals, shown = sum(counts.values(), Counter()), list(words)
    echo(f"{task.name}: {len(words)} classes, {task.metric}, data {corpus.digest}\n")
    if len(words) > _MOST_CLASSES_LISTED:
        ordered = sorted(totals[name] for name in words)
        median = ordered[len(ordered) // 2]
        is_small = {
            n: totals[n] < median / IMBALANCE or not all(c[n] for c in counts.values())
            for n in words
        }
        shown = sorted(filter(is_small.get, words), key=totals.__getitem__)[:_MOST_CLASSES_LISTED]
        echo(
            f"A class has {ordered[0]:,} to {ordered[-1]:,} items, and the median one {median:,}. "
            f"Classes that are rare, or missing from a split: {sum(is_small.values()):,}.\n"
        )
    rows = [(n, words[n], *(f"{each[n]:,}" for each in counts.values())) for n in shown]
    sizes = (f"{len(examples):,}" for examples in splits_of(corpus).values())
    print_table(("Class", "Word", *map(str.capitalize, counts)), [*rows, ("(items)", "", *sizes)])


def run_check(arguments: argparse.Namespace) -> int:
    task = load_task(arguments.task, arguments.include_path)
    templates = [None] if Options.parse(task).hides_classes else list(task.templates)
    plans = [
        PromptPlan(task, Options.parse(task, {"template": template}), arguments.num_fewshot)
        for template in templates
    ]
    from textclf_tasks.harness.task_file import check_loadable

    check_loadable(Path(str(task.path)))
    _print_classes(task)
    findings = [*audit_data(task, plans[0].corpus), *audit_wording(task)]
    if arguments.tokenizer:
        tokenizer = load_tokenizer(arguments.tokenizer)
        given = arguments.max_length or int(tokenizer.model_max_length)
        limit = as_integer("--max_length", given, 1)
        findings += [finding for plan in plans for finding in audit_tokens(plan, tokenizer, limit)]
    print()
    for finding in findings:
        echo(f"{finding.level}: {finding.message}")
    levels = [finding.level for finding in findings]
    print(f"Errors: {levels.count('error')}. Warnings: {levels.count('warning')}.")
    return int("error" in levels)


def run_thresholds(arguments: argparse.Namespace) -> None:
    from textclf_tasks.lab.own_data.thresholds import dev_run, tuned_thresholds

    run = dev_run(load_runs([arguments.path])[0])
    warn(f"Tuned on {run.signature.n:,} dev items, for {run.model.name}: {run.signature}")
    print(json.dumps({"thresholds": tuned_thresholds(run)}))
