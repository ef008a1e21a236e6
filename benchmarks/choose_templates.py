"""Scores every template on dev items, which is how the default templates were chosen.

Usage: python benchmarks/choose_templates.py FOLDER DATASET...
"""

import sys

import pandas as pd

from textclf_tasks import read_run, sweep

MODELS = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
# Ten sets of shots. bfloat16 takes under half the time, and the head still runs in float32.
GRID = {"split": "dev", "limit": 120, "items_per_block": 12, "shots": [0, 6], "templates": "all"}

folder, *datasets = sys.argv[1:]
models = [{"model_args": f"pretrained={name},dtype=bfloat16"} for name in MODELS]
for dataset in datasets:
    cells = sweep(models=models, tasks=f"textclf_{dataset}", output=folder, **GRID)
    rows = [
        (run.signature.template, run.model.name, run.signature.shots, 100 * run.headline[0])
        for run in (read_run(cell.path) for cell in cells)
    ]
    frame = pd.DataFrame(rows, columns=["template", "model", "shots", "score"])
    table = frame.pivot_table("score", "template", ["model", "shots"], sort=False)
    print(dataset, table.assign(mean=table.mean(axis=1)).round(1).to_string(), flush=True)
