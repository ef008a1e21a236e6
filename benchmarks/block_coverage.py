"""Simulates runs in blocks, and counts how often intervals cover and paired tests reject a null.

An item's scores are normal noise, a lead for its class, a bias of its template and a bias of its
block's shots. The sizes are those of distilgpt2 on TREC: shot sets differ by 10 points.
"""

from dataclasses import replace

import numpy as np

from textclf_tasks import Options, PromptPlan, load_task
from textclf_tasks.lab.analysis.ranking import paired_test
from textclf_tasks.lab.analysis.scores import Entry, SuiteEntry
from textclf_tasks.lab.runs.identity import Model
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.spec.labels import LabelSpace

SHARES = np.array([9, 138, 94, 65, 81, 113]) / 500  # TREC's classes
LABELS = LabelSpace(tuple("abcdef"))
LEADS = np.array([1.5, 1.1, 1.1, 1.3, 1.2])  # of the gold class, by template
TEMPLATE_BIAS = np.random.default_rng(0).normal(0, 0.4, (5, 6))
SHOT_BIAS, SHOT_LEAD = 0.6, 0.3  # standard deviations
_DEMO = load_task("textclf_demo")
_PLAN = PromptPlan(_DEMO, Options.parse(_DEMO, {"items_per_block": 20}), 4)
_DESCRIPTION = replace(_PLAN.describe(_PLAN.items), labels=LABELS)


def draw_items(rng, count):
    """Returns gold classes, and the noise that every model sees in the items."""
    return rng.choice(6, count, p=SHARES), rng.normal(0, 0.7, (count, 6))


def scores_for(rng, items, blocks, first_template=0):
    gold, noise = items
    template, count = (blocks + first_template) % 5, blocks.max() + 1
    scores = noise + rng.normal(0, 0.7, noise.shape) + TEMPLATE_BIAS[template]
    scores += rng.normal(0, SHOT_BIAS, (count, 6))[blocks]
    lead = LEADS[template] + rng.normal(0, SHOT_LEAD, count)[blocks]
    scores[np.arange(len(gold)), gold] += lead
    return scores


def layout(count, folds):
    """Returns each item's block. With folds, as in MR, blocks interleave and the last are small."""
    place = np.arange(count)
    return place // folds // 20 * folds + place % folds


def entry(rng, items, blocks, metric, first_template=0, with_scores=False):
    scores = scores_for(rng, items, blocks, first_template)
    signature = replace(_DESCRIPTION.signature, n=len(blocks))
    description = replace(_DESCRIPTION, metric=metric, signature=signature)
    columns = range(len(blocks)), items[0], scores.argmax(axis=1), scores if with_scores else None
    return Entry("", [Run(description, Model("", ""), *columns, columns={"block": blocks})])


def truths():
    rng, blocks = np.random.default_rng(1), np.arange(400_000) // 20
    items = draw_items(rng, len(blocks))
    run = entry(rng, items, blocks, "acc", with_scores=True).runs[0]
    return {name: run.estimate(name).value for name in ("acc", "macro_f1", "auc_mu")}


def spread_of_shot_sets():
    rng, blocks = np.random.default_rng(2), np.repeat(np.arange(0, 1000, 5), 500)
    items = draw_items(rng, len(blocks))
    right = scores_for(rng, items, blocks).argmax(axis=1) == items[0]
    return right.reshape(-1, 500).mean(axis=1).std()


def one_task(count, metric, folds, repeats, truth):
    """Returns the shares of intervals that cover, of rejections, and of AUC-mu's intervals."""
    rng, blocks, found = np.random.default_rng(count), layout(count, folds), []
    for _ in range(repeats):
        items = draw_items(rng, count)
        first = entry(rng, items, blocks, metric, with_scores=True)
        # As good on average, but its best template is another.
        second = entry(rng, items, blocks, metric, first_template=2)
        pairs = (first.interval, truth[metric]), (first.auc.interval, truth["auc_mu"])
        covers, auc_covers = (low <= value <= high for (low, high), value in pairs)
        found.append((covers, paired_test(first, second)[0].p < 0.05, auc_covers))
    return np.mean(found, axis=0)


def suite(count, repeats, truth):
    """Returns the suite mean's coverage and rejections. Three tasks share all their sentences."""
    rng, found = np.random.default_rng(count), []
    metrics, folds = ["acc"] * 5 + ["macro_f1"], [10, 1, 1, 10, 1, 1]
    mean = np.mean([truth[metric] for metric in metrics])
    for _ in range(repeats):
        gold, noise = draw_items(rng, count)
        clusters = [rng.permutation(count) for _ in range(3)]
        tasks = [(gold[order], noise[order]) for order in clusters]
        tasks += [draw_items(rng, count) for _ in range(3)]
        clusters += [number * count + np.arange(count) for number in (1, 2, 3)]
        cases = list(zip(tasks, (layout(count, each) for each in folds), metrics, strict=True))
        first, second = (
            SuiteEntry([entry(rng, *case, turn) for case in cases], clusters) for turn in (0, 2)
        )
        low, high = first.interval
        found.append((low <= mean <= high, paired_test(first, second)[0].p < 0.05))
    return np.mean(found, axis=0)


if __name__ == "__main__":
    truth = truths()
    print(f"accuracy {truth['acc']:.1%}, SD over shot sets {100 * spread_of_shot_sets():.1f}")
    for count in (200, 500):
        for metric, folds in (("acc", 1), ("macro_f1", 1), ("acc", 10)):
            covers, rejects, auc = one_task(count, metric, folds, 2000, truth)
            print(f"{count} {metric}, {folds} folds: {covers:.1%}, {rejects:.1%}; AUC {auc:.1%}")
        print("{} suite: {:.1%}, {:.1%}".format(count, *suite(count, 2000, truth)))
