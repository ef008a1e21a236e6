"""`list`, `fetch` and `path`."""

import argparse

from textclf_tasks.cli.terminal import print_table
from textclf_tasks.corpora.registry import builtin_dataset, load_corpus
from textclf_tasks.corpora.sources import cache_folder
from textclf_tasks.spec.catalog import (
    GROUP,
    LEARNING_GROUP,
    ROBUST,
    ROBUST_GROUP,
    TASK_CONFIGS,
    builtin_paths,
    load_tasks,
    suite,
)
from textclf_tasks.spec.fields import listed


def declare_fetch(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tasks", nargs="*", help="default: every built-in task")


def run_list(_: argparse.Namespace) -> None:
    members, learning = suite(), suite(LEARNING_GROUP)
    rows = []
    plain = (name for name in builtin_paths() if not name.endswith(ROBUST) and name not in learning)
    for task in load_tasks(dict.fromkeys([*members, *plain])):
        sizes = builtin_dataset(str(task.dataset)).sizes
        train, dev = (
            f"{sizes[split]:,}" if split in sizes else "folds" for split in ("train", "dev")
        )
        names = [f"{name}*" if name == task.default_template else name for name in task.templates]
        test = f"{sizes['test']:,}"
        rows.append((task.name, len(task.labels), train, dev, test, task.metric, ", ".join(names)))
    header = "Task", "Classes", "Train", "Dev", "Test", "Metric", "Templates (* default)"
    print_table(header, rows)
    print(f"\nThe group `{GROUP}` runs the first {len(members)}.")
    print(
        f"Each of those also has a robust task, such as {members[0]}{ROBUST}, whose template "
        f"changes\nevery 20 items, as the shots do. The group `{ROBUST_GROUP}` runs them, and is "
        "the one to rank by."
    )
    print(
        f"The group `{LEARNING_GROUP}` has tasks whose labels are shuffled numbers, which a model "
        f"must learn\nfrom its shots: {', '.join(learning)}."
    )


def run_fetch(arguments: argparse.Namespace) -> None:
    names = listed(",".join(arguments.tasks or builtin_paths()))
    for task in load_tasks(names):
        corpus = load_corpus(task)
        print(f"{task.name}: {len(corpus.items('test')):,} test items, data {corpus.digest}")
    print(f"Cached in {cache_folder()}")


def run_path(_: argparse.Namespace) -> None:
    print(TASK_CONFIGS)
