"""How often thresholds from resampled dev items meet their target on the test items."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import run

from textclf_tasks import load_corpus, load_task, read_run, sweep
from textclf_tasks.lab.records.triage import triage

RESAMPLINGS = 2000


def measure(task, folder):
    system = {"baseline": "tfidf_logreg", "shots": "all"}
    (result,) = sweep(tasks=task, baselines=[system], split="dev", output=folder)
    dev, items = read_run(result.path), load_corpus(load_task(task)).items("test")
    pd.DataFrame({"text": [item.original for item in items]}).to_csv(folder / "in.csv")
    run("textclf", "predict", dev.path, "in.csv", "--output=out.csv", "--force", cwd=folder)
    test = pd.read_csv(folder / "out.csv")
    sure, is_right = test.confidence.to_numpy(), test.prediction == [each.label for each in items]
    on_dev, generator = (dev.confidences(), dev.is_right), np.random.default_rng(0)

    def outcome(dev_rows, test_rows, target):
        threshold = triage(*(each[dev_rows] for each in on_dev), target).threshold
        taken = is_right.to_numpy()[test_rows][sure[test_rows] > threshold]
        return len(taken) / len(items), taken.mean() if len(taken) else np.nan

    def drawn(count):
        return generator.integers(count, size=count)

    for target in (0.9, 0.95):
        share, accuracy = outcome(slice(None), slice(None), target)
        shares, scores = np.transpose(
            [outcome(drawn(len(dev.ids)), drawn(len(items)), target) for _ in range(RESAMPLINGS)]
        )
        print(
            f"{task} at {target}: {share:.1%} automatic, {accuracy:.1%} right. Resampled: some "
            f"automatic in {np.mean(shares > 0):.1%}, target met in "
            f"{np.mean(scores[shares > 0] >= target):.1%} of those, mean share {shares.mean():.1%}"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("textclf_sst2", "textclf_trec"):
            measure(name, Path(scratch))
