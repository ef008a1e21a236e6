"""Scores prompts on dev items, which is how the defaults were chosen.

By default it scores every template. With --chat it scores the default template under a chat
template, with and without a line that names the labels.
"""

import argparse

import pandas as pd

from textclf_tasks import load_task, read_run, sweep

CHAT_MODELS = [f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B")]
MODELS = "openai-community/gpt2", CHAT_MODELS[0]
GRID = {"split": "dev", "limit": 120, "items_per_block": 12, "shots": [0, 6]}  # ten sets of shots

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("datasets", nargs="+")
parser.add_argument("--chat", action="store_true")
arguments = parser.parse_args()
# bfloat16 takes under half the time, and the head still runs in float32.
models = [
    {"model_args": f"pretrained={name},dtype=bfloat16", "apply_chat_template": arguments.chat}
    for name in (CHAT_MODELS if arguments.chat else MODELS)
]
for dataset in arguments.datasets:
    task = load_task(f"textclf_{dataset}")
    prompts = {"templates": "all"}
    if arguments.chat:
        prompts = {"templates": task.default_template, "ask_for": "none,words"}
    cells = sweep(models=models, tasks=task.name, output=arguments.folder, **GRID, **prompts)
    runs = [read_run(cell.path) for cell in cells]
    frame = pd.DataFrame(
        {"ask_for": "none", "model": run.model.name, "score": 100 * run.headline[0]}
        | run.signature.as_dict()
        for run in runs
    )
    table = frame.pivot_table("score", ["template", "ask_for"], ["model", "shots"], sort=False)
    table["mean", ""] = table.mean(axis=1)
    print(dataset, table.round(1).to_string(), flush=True)
