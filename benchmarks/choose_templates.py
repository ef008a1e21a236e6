"""Scores every template on dev items, which is how the default templates were chosen."""

import tempfile
from collections import defaultdict
from statistics import fmean

from textclf_tasks import read_run, sweep

MODELS = ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
# MR has no dev set of its own, so it follows SST-2, whose templates it shares.
ITEMS = {"trec": 100, "sst2": 80, "sst1": 80, "subj": 80, "20ng": 48}


def main():
    models = [{"model_args": f"pretrained={name},dtype=float32"} for name in MODELS]
    grid = {"models": models, "device": "cpu", "shots": [0, 6], "templates": "all", "split": "dev"}
    for name, items in ITEMS.items():
        by_template = defaultdict(list)
        with tempfile.TemporaryDirectory() as folder:
            for cell in sweep(**grid, tasks=f"textclf_{name}", limit=items, output=folder):
                run = read_run(cell.path)
                by_template[run.signature.template].append(100 * run.headline[0])
        for template, scores in by_template.items():
            cells = " ".join(f"{score:5.1f}" for score in scores)
            print(f"{name:6} {template:12} {cells}  mean {fmean(scores):.1f}", flush=True)


if __name__ == "__main__":
    main()
