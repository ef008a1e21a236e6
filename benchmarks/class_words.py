"""Checks a task's label words against what its classes hold: zero-shot recall on dev, by subclass.

Usage: python benchmarks/class_words.py MODEL LIMIT TASK...
"""

import sys
import tempfile

import pandas as pd

from textclf_tasks import load_corpus, load_task, read_run, sweep

FEWEST = 6  # items of a subclass that is shown

model, limit, *tasks = sys.argv[1:]
with tempfile.TemporaryDirectory() as folder:
    settings = {"split": "dev", "limit": limit, "items_per_block": 20, "output": folder}
    for cell in sweep(model_args=f"pretrained={model},dtype=float32", tasks=tasks, **settings):
        run = read_run(cell.path)
        fine = load_corpus(load_task(f"textclf_{cell.cell.task.dataset}_fine"))
        subclass = {each.id: each.label for name in ("train", "dev") for each in fine.items(name)}
        recall = pd.Series(100 * run.is_right).groupby([subclass[each] for each in run.ids])
        shown = recall.agg(["mean", "size"]).query(f"size >= {FEWEST}").itertuples()
        print(f"{run.signature.task}: {run.headline[0]:.1%}, AUC-mu {run.auc_mu[0]:.1%}")
        print("  " + ", ".join(f"{name} {mean:.0f} ({size})" for name, mean, size in shown))
