import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support.runs import make_run, save

from textclf_tasks import load_task, measure, sweep
from textclf_tasks.lab.analysis.bias import unbiased_accuracy
from textclf_tasks.lab.analysis.ranking import paired_test
from textclf_tasks.lab.analysis.scores import Entry
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.prompting.blocks import Blocks
from textclf_tasks.scoring.estimates import sum_over_tasks, text_clusters
from textclf_tasks.spec.catalog import suite

LABELS = load_task("textclf_demo").labels


def error_of_sum(tasks, texts):
    return sum_over_tasks(tasks, text_clusters(texts)).stderr


def accuracy(right, blocks):
    return measure("acc", np.ones(len(right), dtype=int), right.astype(int), LABELS, blocks)


def by_block(seed, count=20):
    """Whether each item is right, in blocks of 20 that differ widely."""
    rng = np.random.default_rng(seed)
    return rng.random((count, 20)) < rng.random((count, 1))


@pytest.mark.parametrize(("count", "strata"), [(20, 5), (9, 1)])
def test_the_error_is_that_of_a_stratified_mean_of_blocks(count, strata):
    right = by_block(0, count)
    by_template = right.mean(axis=1).reshape(-1, strata)
    expected = np.sqrt(np.square(stats.sem(by_template)).sum()) / strata
    blocks = Blocks(np.arange(right.size) // 20, 5, True)
    assert accuracy(right.ravel(), blocks).stderr == pytest.approx(expected)


def test_blocks_that_agree_leave_the_error_over_the_items():
    right = np.arange(200) % 2
    blocks = Blocks(np.arange(200) // 20, 5, True)
    assert accuracy(right, blocks).stderr == pytest.approx(stats.sem(right))


def test_a_mean_of_tasks_is_clustered_by_block_and_by_sentence():
    right, blocks = by_block(1).ravel(), Blocks(np.arange(400) // 20)
    task, texts = accuracy(right, blocks), list(map(str, range(400)))
    half = task * 0.5
    apart = error_of_sum([half, half], [texts, [f"other {each}" for each in texts]])
    assert apart**2 == pytest.approx(task.stderr**2 / 2)
    backwards = accuracy(right[::-1], blocks) * 0.5  # the same sentences, in other blocks
    shared = error_of_sum([half, backwards], [texts, texts[::-1]])
    assert shared**2 - apart**2 == pytest.approx(stats.sem(right) ** 2 / 2)
    assert error_of_sum([half, half], [texts, texts]) == pytest.approx(task.stderr)


def test_a_paired_test_is_a_t_test_over_blocks():
    entries, means = [], []
    for seed in (2, 3):
        run = make_run("m", 1, shots=4, items_per_block=10, template="cloze")
        right = by_block(seed, 10)[:, :10]
        pred = np.where(right.ravel(), run.gold, (run.gold + 1) % 4)
        entries.append(Entry("m", [replace(run, pred=pred)]))
        means.append(right.mean(axis=1))
    gap, name = paired_test(*entries)
    expected = stats.ttest_rel(*means)
    assert (name, gap.p) == ("t test over blocks", pytest.approx(expected.pvalue))
    assert (gap.low, gap.high) == pytest.approx(tuple(expected.confidence_interval()))
    assert not entries[0].has_one_seed


@pytest.mark.slow
@pytest.mark.parametrize("count", [200, 500])
def test_simulated_intervals_cover_and_tests_hold_their_level(count):
    simulation = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/block_coverage.py"))
    truth, repeats = simulation["truths"](), 150
    found = [
        simulation["one_task"](count, "acc", 10, repeats, truth)[:2],
        simulation["one_task"](count, "macro_f1", 1, repeats, truth)[:2],
        simulation["suite"](count, repeats, truth),
    ]
    covers, rejects = np.mean(found, axis=0)  # The benchmark repeats enough for each by itself.
    assert covers >= 0.93
    assert rejects <= 0.06


def test_an_auc_implies_the_accuracy_of_unbiased_normal_scores():
    rng = np.random.default_rng(0)
    gold = rng.integers(4, size=40_000)
    scores = rng.normal(size=(len(gold), 4)) + 1.5 * np.eye(4)[gold]
    implied = unbiased_accuracy(measure("auc_mu", gold, scores, LABELS).value, 4)
    assert implied == pytest.approx((scores.argmax(axis=1) == gold).mean(), abs=0.01)


@pytest.mark.parametrize("is_bias", [True, False])
def test_a_fall_that_is_only_bias_is_called_so(textclf, tmp_path, is_bias):
    shots = make_run("m", 0.9 if is_bias else 0.3, shots=4)
    if is_bias:
        scores = shots.scores + np.float32([9, 0, 0, 0])
        shots = replace(shots, scores=scores, pred=scores.argmax(axis=1))
    save(tmp_path, make_run("m", 0.9), shots)
    for command in (["report", tmp_path], ["compare", tmp_path, "--shots=4,0"]):
        output = " ".join(textclf(*command)[1].split())
        assert ("in label bias: " in output) == is_bias
        assert "AUC" in output


def test_a_fall_is_not_called_bias_while_auc_mu_could_explain_it(textclf, tmp_path):
    none, shots = (make_run("m", 0.8, shots=count, limit=12) for count in (0, 4))
    scores = shots.scores + np.float32([9, 0, 0, 0])
    save(tmp_path, none, replace(shots, scores=scores, pred=scores.argmax(axis=1)))
    output = " ".join(textclf("compare", tmp_path, "--shots=4,0")[1].split())
    assert ("B is better" in output, "in label bias" in output) == (True, False)


def test_a_fixed_template_and_a_plain_run_never_share_a_row_with_a_robust_one(textclf, tmp_path):
    settings = [{"items_per_block": 25}, {"items_per_block": 25, "template": "cloze"}, {}]
    save(tmp_path, *(make_run("m", 0.9, shots=4, **each) for each in settings))
    report = build_report([tmp_path])
    assert {board.title: board.systems() for board in report.boards} == {
        "4-shot, in blocks of 25": ["m", "m [fixed template]"],
        "4-shot": ["m"],
    }
    sides = "--model=m", "--template=cloze,in_turn"
    assert "t test over blocks" in textclf("compare", tmp_path, *sides)[1]
    assert "rough error from 4 blocks, templates not reached: synonyms" in str(report.tables[0])


@pytest.mark.slow
@pytest.mark.parametrize("group", ["textclf", "textclf_robust"])
def test_compare_gives_the_reports_test_of_the_suite(real_data, textclf, tmp_path, group):
    for name, score in (("a", 0.7), ("b", 0.6)):
        save(tmp_path / name, *(make_run(name, score, t, 2, limit=200) for t in suite(group)))
    sides = tmp_path / "a", tmp_path / "b"
    (board,) = build_report(sides).boards
    found = json.loads(textclf("compare", *sides, "--json", "--task", group)[1])
    (mean,) = found["suites"]
    assert (mean["task"], len(found["comparisons"])) == (group, 6)
    assert (board.mean.task, mean["p"]) == (group, pytest.approx(board.mean.comparisons[0].gap.p))
    assert f"{group}: the mean of its tasks" in textclf("compare", *sides)[1]
    assert board.mean.entries["a"].auc.value > 0.5


@pytest.mark.parametrize("tasks", ["textclf_trec", "textclf_trec,textclf_trec_robust"])
def test_a_baseline_on_all_the_data_has_no_blocks_and_serves_the_robust_task(
    real_data, textclf, tmp_path, tasks
):
    sweep(baselines=["majority"], tasks=tasks, limit=40, output=tmp_path / "all")
    save(tmp_path / "few", make_run("m", 0.9, "textclf_trec_robust", 2, limit=40))
    column = build_report([tmp_path]).boards[0].tasks["textclf_trec_robust"]
    (trained,) = column.supervised.values()
    wilson = stats.binomtest(round(40 * trained.value), 40).proportion_ci(method="wilson")
    assert (trained.interval, len(trained.runs)) == (pytest.approx(tuple(wilson)), 1)
    assert "t test over blocks" in textclf("compare", tmp_path / "few", tmp_path / "all")[1]
