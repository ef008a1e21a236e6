"""Scores every template on dev items, which is how the default templates were chosen."""

import numpy as np

from textclf_tasks import Options, PromptPlan, load_task, measure
from textclf_tasks.harness.evaluation import run_plan
from textclf_tasks.harness.models import load_model

MODELS = ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
SHOTS = (0, 6)
# MR has no dev set of its own, so it follows SST-2, whose templates it shares.
ITEMS = {"trec": 100, "sst2": 80, "sst1": 80, "subj": 80, "20ng": 48}


def dev_score(lm, task, template, shots, items):
    plan = PromptPlan(task, Options.parse(task, {"template": template, "split": "dev"}), shots)
    outcomes = run_plan(lm, plan, items).outcomes
    gold, pred = ([outcome[key] for outcome in outcomes] for key in ("gold", "pred"))
    return 100 * measure(task.metric, gold, pred, task.labels).value


def main():
    models = [
        load_model("textclf_hf", {"pretrained": name, "dtype": "float32"}, "1", "cpu")
        for name in MODELS
    ]
    for name, items in ITEMS.items():
        task = load_task(f"textclf_{name}")
        for template in task.templates:
            scores = [dev_score(lm, task, template, k, items) for lm in models for k in SHOTS]
            cells = " ".join(f"{score:5.1f}" for score in scores)
            print(f"{task.title:6} {template:12} {cells}  mean {np.mean(scores):.1f}", flush=True)


if __name__ == "__main__":
    main()
