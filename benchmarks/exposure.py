"""How often the test of training against test items flags a system, rightly and wrongly.

python benchmarks/exposure.py FOLDER [simulated] [untrained] [tuned]
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from textclf_tasks import Options, PromptPlan, load_task, read_run, sweep
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.analysis.exposure import training_gaps
from textclf_tasks.lab.runs.identity import Model
from textclf_tasks.lab.runs.lookup import TaskLookup
from textclf_tasks.lab.runs.naming import system_names
from textclf_tasks.lab.runs.run import Run

BASE, LOOKUP = "EleutherAI/pythia-70m", TaskLookup()
ITEMS = {"sst2": 1821, "sst1": 1000, "trec": 500, "20ng": 400}
DRAWS, EPOCHS = 2000, 3


def gap_of(*runs):
    (gap,) = training_gaps(runs, system_names(runs), LOOKUP)
    return gap


def blank_runs(name, shots, limit):
    task = load_task(name)
    for split in ("train", "test"):
        plan = PromptPlan(task, Options.parse(task, {"split": split}), shots)
        items = plan.items[:limit]
        gold = np.array([task.labels.names.index(item.label) for item in items])
        blocks = {"block": plan.blocks(items).numbers} if plan.shots.blocks else {}
        ids = [item.id for item in items]
        yield Run(plan.describe(items), Model("m", "simulated"), ids, gold, gold, columns=blocks)


def simulated(_):
    """Each draw is a model with its own accuracy on each class, which blocks move up or down."""
    rng = np.random.default_rng(0)
    cases = [("sst2", 0, 1821), ("sst2", 0, 200), ("sst1", 0, 100), ("sst2_robust", 6, 500)]
    for name, shots, limit in cases:
        runs, flagged = list(blank_runs(f"textclf_{name}", shots, limit)), 0
        classes = len(runs[0].description.labels)
        for _ in range(DRAWS):
            skill, drawn = rng.uniform(0.2, 0.98, classes), []
            for run in runs:
                luck = rng.normal(0, 0.1, limit)[run.blocks.numbers] if run.blocks else 0
                is_right = rng.random(limit) < skill[run.gold] + luck
                drawn.append(
                    replace(run, pred=np.where(is_right, run.gold, run.gold ^ 1) % classes)
                )
            flagged += gap_of(*drawn).comparison.differs
        print(f"{name}, {limit} items: {flagged / DRAWS:.1%} flagged with no true gap")
    runs = list(blank_runs("textclf_sst2", 0, 1821))
    for accuracy in (0.6, 0.9):
        preds = [np.where(rng.random(1821) < accuracy, r.gold, 1 - r.gold) for r in runs]
        gap = gap_of(*(replace(run, pred=pred) for run, pred in zip(runs, preds, strict=True)))
        print(
            f"At {accuracy:.0%}, all of SST-2's test items find {100 * gap.detectable:.1f} points"
        )


def gaps_of(folder, task, **settings):
    grid = {"tasks": f"textclf_{task}", "limit": ITEMS[task.removesuffix("_robust")]}
    cells = sweep(**grid, split="train,test", output=folder, **settings)
    if errors := [cell.error for cell in cells if cell.error]:
        sys.exit(errors[0])
    runs = [read_run(cell.path) for cell in cells]
    each = grouped(runs, lambda run: (run.model.key, run.signature.shots, run.signature.seed))
    return [gap_of(*pair) for pair in each.values()]


def show(gap):
    test = gap.comparison.gap
    print(
        f"{gap.items.task}, {gap.system}: {100 * gap.scores[0]:.1f} - {100 * gap.scores[1]:.1f}, "
        f"at least {100 * test.low:.1f}, p = {test.p:.2g}",
        flush=True,
    )


def untrained(folder):
    models = [
        {"model_args": f"pretrained={m},dtype=float32"} for m in (BASE, "distilbert/distilgpt2")
    ]
    few = [{"baseline": name, "shots": "16,64"} for name in ("naive_bayes", "tfidf_logreg")]
    for task in ITEMS:
        gaps = gaps_of(folder, f"{task}_robust", models=models, shots=0)
        gaps += gaps_of(folder, task, baselines=[{"baseline": "embedding", "shots": 0}])
        for gap in gaps:
            show(gap)
        gaps += gaps_of(folder, task, baselines=few, seeds=10)
        values = [100 * each.comparison.gap.value for each in gaps]
        flagged = sum(each.comparison.gap.low > 0 for each in gaps)
        print(f"{task}: {flagged} of {len(gaps)} would be flagged; mean gap {np.mean(values):.1f}")


def tuned(folder):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    task, place = load_task("textclf_sst2"), Path(folder, "pythia-70m-sst2")
    if not place.exists():
        plan = PromptPlan(task, Options.parse(task, {"split": "train"}))
        tokenizer = AutoTokenizer.from_pretrained(BASE, pad_token="<|endoftext|>")
        model = AutoModelForCausalLM.from_pretrained(BASE, dtype="float32")
        words = [tokenizer.encode(end)[0] for _, end in plan.requests(plan.items[0])]
        head = model.get_output_embeddings().weight.detach()[words]
        optimizer = torch.optim.AdamW(model.base_model.layers.parameters(), 5e-5)
        model.get_input_embeddings().requires_grad_(False)
        items = sorted(plan.items, key=lambda item: len(item.text))
        for start in np.random.default_rng(0).permutation([*range(0, len(items), 32)] * EPOCHS):
            batch = items[start : start + 32]
            texts = [plan.requests(item)[0].context for item in batch]
            inputs = tokenizer(texts, padding=True, return_tensors="pt")
            hidden = model.base_model(**inputs).last_hidden_state
            logits = hidden[range(len(batch)), inputs.attention_mask.sum(1) - 1] @ head.T
            gold = torch.tensor([task.labels.names.index(item.label) for item in batch])
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits, gold).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
        model.save_pretrained(place)
        tokenizer.save_pretrained(place)
    models = [{"model_args": f"pretrained={each},dtype=float32"} for each in (BASE, place)]
    for gap in gaps_of(Path(folder, "runs"), "sst2", models=models):
        show(gap)


if __name__ == "__main__":
    for part in (simulated, untrained, tuned):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part(Path(sys.argv[1], "runs") if part is untrained else sys.argv[1])
