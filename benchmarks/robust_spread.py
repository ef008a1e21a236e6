"""Runs tasks under eight seeds, and prints the spread of their scores beside their mean error.

Usage: python benchmarks/robust_spread.py FOLDER MODEL TASK,... [ITEMS_PER_BLOCK]
"""

import sys

import pandas as pd

from textclf_tasks import read_run, sweep

folder, model, tasks, *size = sys.argv[1:]
grid = {"tasks": tasks, "shots": 4, "seeds": 8, "limit": 500, "items_per_block": size or None}
cells = sweep(model_args=f"pretrained={model},dtype=float32", output=folder, **grid)
runs = (read_run(cell.path) for cell in cells)
rows = [(run.model.name, run.signature.task, *run.headline, *run.auc_mu) for run in runs]
frame = pd.DataFrame(rows, columns=["model", "task", "score", "error", "auc_mu", "auc_error"])
both = ["mean", "std"]
wanted = {"score": both, "error": "mean", "auc_mu": both, "auc_error": "mean"}
print((100 * frame.groupby(["model", "task"], sort=False).agg(wanted)).round(1).to_string())
