"""Runs the plain and the robust tasks under eight seeds, and prints the spread of their scores.

Usage: python benchmarks/robust_spread.py FOLDER
"""

import sys

import pandas as pd

from textclf_tasks import read_run, sweep

MODELS = "EleutherAI/pythia-70m", "distilbert/distilgpt2"
TASKS = [f"textclf_{name}{end}" for name in ("trec", "subj", "20ng") for end in ("", "_robust")]

models = [{"model_args": f"pretrained={name},dtype=float32"} for name in MODELS]
cells = sweep(models=models, tasks=TASKS, shots=4, seeds=8, limit=500, output=sys.argv[1])
runs = (read_run(cell.path) for cell in cells)
rows = [(run.model.name, run.signature.task, *run.headline, *run.auc_mu) for run in runs]
frame = pd.DataFrame(rows, columns=["model", "task", "score", "error", "auc_mu", "auc_error"])
both = ["mean", "std"]
wanted = {"score": both, "error": "mean", "auc_mu": both, "auc_error": "mean"}
print((100 * frame.groupby(["model", "task"], sort=False).agg(wanted)).round(1).to_string())
