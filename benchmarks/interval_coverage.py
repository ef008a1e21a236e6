"""How often 95% intervals cover the truth, and how often a model is told apart from itself.

It resamples real predictions: 30 seeds of distilgpt2, which it makes in the folder that it is
given, unless they are there. The truth is the score on all of a task's items there.
"""

import sys
from dataclasses import replace

import numpy as np

from textclf_tasks import read_run, sweep
from textclf_tasks.lab.analysis.ranking import paired_test
from textclf_tasks.lab.analysis.scores import Entry

TRIALS, SEEDS = 500, 30
GRID = {"shots": 4, "seeds": SEEDS, "templates": "minimal,cloze"}
TASKS = {"textclf_trec": 500, "textclf_sst2": 300}
SCORES = ("textclf_trec", "acc"), ("textclf_trec", "macro_f1"), ("textclf_sst2", "acc")
SIZES = 20, 100, 500
# The seeds of each template, on either side of a test.
CASES = {
    **{str(count): ((count,), (count,)) for count in (1, 2, 3, 5)},
    "5 + 1": ((5, 1), (5, 1)),
    "5 + 2": ((5, 2), (5, 2)),
    "5 against 1": ((5,), (1,)),
}


def real_runs(folder, task):
    """A list of seeds for each template."""
    model = "pretrained=distilbert/distilgpt2,dtype=float32"
    cells = sweep(model_args=model, tasks=task, limit=TASKS[task], output=folder, **GRID)
    runs = [read_run(cell.path) for cell in cells]
    return [runs[:SEEDS], runs[SEEDS:]]


def resampled(run, rows, seed):
    signed = replace(run.description, signature=replace(run.signature, n=len(rows), seed=seed))
    return replace(run, description=signed, ids=rows, gold=run.gold[rows], pred=run.pred[rows])


def trial(templates, means, sides, size, generator):
    if generator.random() < 0.5:
        templates, means = templates[::-1], means[::-1]
    rows, drawn = generator.integers(0, len(templates[0][0].ids), size), []
    for side, counts in enumerate(sides):
        seeds = generator.integers(0, SEEDS, max(counts))  # A side's templates share their seeds.
        own = zip(templates, counts, strict=False)
        drawn.append(
            [(runs[s], 100 * side + n) for runs, k in own for n, s in enumerate(seeds[:k])]
        )
    first, second = ([resampled(run, rows, seed) for run, seed in side] for side in drawn)
    entry = Entry("A", first)
    truth = drawn[0][0][0].headline[0] if len(first) == 1 else np.mean(means[: len(sides[0])])
    if len(first) == 1:  # Two seeds really differ. Swapping answers at random makes them equal.
        swap, (a, b) = generator.random(size) < 0.5, (first[0].pred, second[0].pred)
        first = [replace(first[0], pred=np.where(swap, a, b))]
        second = [replace(second[0], pred=np.where(swap, b, a))]
    gap, _ = paired_test(Entry("A", first), Entry("B", second))
    low, high = entry.interval
    return low <= truth <= high, gap.p < 0.05, high - low


def main(folder):
    pools = []
    for task, metric in SCORES:
        templates = [
            [replace(run, description=replace(run.description, metric=metric)) for run in runs]
            for runs in real_runs(folder, task)
        ]
        scores = np.array([[run.headline[0] for run in runs] for runs in templates])
        print(task, metric, "means", scores.mean(axis=1), "SDs", scores.std(axis=1, ddof=1))
        pools.append((templates, scores.mean(axis=1)))
    print("Seeds | Items | covered, by score | falsely separated, by score | mean width")
    for name, sides in CASES.items():
        for size in SIZES:
            generator = np.random.default_rng(size)
            trials = [
                [trial(*pool, sides, size, generator) for _ in range(TRIALS)] for pool in pools
            ]
            covered, separated, width = 100 * np.mean(trials, axis=1).T
            shares = (" / ".join(f"{each:.1f}" for each in row) for row in (covered, separated))
            print(name, size, *shares, f"{width.mean():.1f}", sep=" | ", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
