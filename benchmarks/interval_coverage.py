"""Simulates how often 95% intervals cover the truth, and how often equal models are separated."""

import numpy as np

from textclf_tasks import measure
from textclf_tasks.report.entries import entry_for
from textclf_tasks.report.ranking import rank
from textclf_tasks.runs.identity import Model
from textclf_tasks.runs.run import Run
from textclf_tasks.spec.labels import LabelSpace
from textclf_tasks.spec.signature import Description, Signature

TRIALS = 2000
MODELS = 4
LABELS = LabelSpace(tuple("abcd"))
SHARES = (0.35, 0.19, 0.29, 0.17)  # those of 20NG
# Metric, items, seeds, and the SD of a model's skill over seeds.
CASES = [
    ("acc", 100, 1, 0),
    ("acc", 500, 1, 0),
    ("macro_f1", 100, 1, 0),
    ("macro_f1", 500, 1, 0),
    ("acc", 500, 5, 0),
    ("acc", 500, 5, 0.03),
    ("acc", 500, 5, 0.08),
    ("acc", 500, 3, 0.08),
    ("macro_f1", 500, 5, 0.05),
]


def items(generator, count):
    """Gold labels, and an ease that every model shares."""
    return generator.choice(4, count, p=SHARES), generator.uniform(-0.25, 0.25, count)


def answers(generator, gold, ease, skill):
    knows = generator.random(len(gold)) < skill + ease
    return np.where(knows, gold, generator.integers(0, 4, len(gold)))


def simulate(metric, count, seeds, spread, generator):
    gold, ease = items(generator, 2_000_000)
    truth = measure(metric, gold, answers(generator, gold, ease, 0.5), LABELS).value
    covered = pair_split = any_split = 0
    for _ in range(TRIALS):
        gold, ease = items(generator, count)
        entries = []
        for model in map(str, range(MODELS)):
            runs = []
            own_ease = ease + generator.uniform(-0.15, 0.15, count)  # kept across its seeds
            for seed, skill in enumerate(generator.normal(0.5, spread, seeds)):
                signature = Signature("t", 1, "", "test", count, "", "logprob", 4, seed=seed)
                description = Description(signature, "t", metric, LABELS, LABELS.names)
                pred = answers(generator, gold, own_ease, skill)
                runs.append(Run(description, Model(model, ""), range(count), gold, pred))
            entries.append(entry_for(model, runs))
        tests = rank("t", None, None, entries, []).comparisons
        covered += np.mean([entry.interval[0] < truth < entry.interval[1] for entry in entries])
        pair_split += np.mean([test.gap.p < 0.05 for test in tests])
        any_split += any(test.differs for test in tests)
    return covered / TRIALS, pair_split / TRIALS, any_split / TRIALS


def main():
    print(f"metric, items, seeds, seed SD | covered | a pair split | any of {MODELS} split (Holm)")
    for number, case in enumerate(CASES):
        shares = simulate(*case, np.random.default_rng(number))
        print(*case, *(f"| {share:.1%}" for share in shares), flush=True)


if __name__ == "__main__":
    main()
