"""Training items: scored as a fair sample, never ranked, and tested against the test items."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support.harness import simple_evaluate
from support.runs import make_run, save, trained_run

from textclf_tasks import Options, PromptPlan, load_corpus, load_task, read_run, sweep
from textclf_tasks.lab.analysis.exposure import training_gaps
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.runs.lookup import TaskLookup
from textclf_tasks.lab.runs.naming import system_names

pytestmark = pytest.mark.usefixtures("real_data")
SST2, LOOKUP = "textclf_sst2", TaskLookup()


def both(name, train, test, task=SST2, limit=400, **more):
    scores = {"train": train, "test": test}
    return [make_run(name, scores[s], task, limit=limit, split=s, **more) for s in scores]


def gap_of(*runs):
    (gap,) = training_gaps(runs, system_names(runs), LOOKUP)
    return gap


def with_right(run, is_right):
    return replace(run, pred=np.where(is_right, run.gold, 1 - run.gold), scores=None)


@pytest.mark.parametrize("sampler", ["balanced", "nearest", "per_item"])
def test_no_training_item_is_its_own_shot(sampler):
    task = load_task("textclf_demo")
    plan = PromptPlan(task, Options.parse(task, {"split": "train", "sampler": sampler}), 8)
    assert plan.items == plan.corpus.items("train")
    for item in plan.items:
        shots = plan.shots.for_item(item)
        assert len(shots) == 8 and item.text not in [shot.text for shot in shots]


def test_every_route_scores_training_items(textclf, tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grid = {"tasks": "textclf_demo,textclf_mr", "split": "train", "limit": 8, "shots": 2}
    cells = sweep(model_args=f"pretrained={tiny_model}", baselines=["naive_bayes"], **grid)
    runs = [read_run(cell.path) for cell in cells]
    assert [(r.signature.task, r.signature.split) for r in runs] == [("textclf_demo", "train")] * 3
    assert runs[-1].headline[0] == 1  # It has trained on them.
    flags = {"num_fewshot": 2, "limit": 8, "device": "cpu", "options": {"split": "train"}}
    logged = simple_evaluate("textclf_hf", model_args={"pretrained": tiny_model}, **flags)
    assert logged["results"]["textclf_demo"]["score,none"] == runs[0].headline[0]
    lines = textclf("items", "textclf_demo", "--split=train", "--limit=8")[1].splitlines()[:8]
    train = load_corpus(load_task("textclf_demo")).items("train")
    assert {json.loads(line)["text"] for line in lines} == {each.text for each in train[:8]}
    (tmp_path / "p.csv").write_text("id,prediction\n" + "".join(f"{i},food\n" for i in runs[0].ids))
    assert textclf("import", "p.csv", "--task=textclf_demo", "--name=x", "--split=train")[0] == 0
    assert textclf("verify", "runs")[0] == 0
    assert "never ranked" in textclf("report", "runs")[1]
    assert "no training split" in textclf("items", "textclf_subj", "--split=train")[1]


def test_with_equal_classes_it_is_the_usual_test_of_two_proportions():
    gap = gap_of(*both("a", 0.85, 0.8))
    table = [[340, 60], [320, 80]]
    expected = stats.chi2_contingency(table, correction=False).pvalue / 2
    assert gap.scores == pytest.approx((0.85, 0.8), abs=0.002)
    assert gap.comparison.gap.p == pytest.approx(expected, rel=0.1)
    assert gap_of(*both("a", 0.7, 0.8)).comparison.gap.p > 0.99


def test_collapsed_predictions_claim_no_sensitivity():
    gap = gap_of(*(with_right(run, run.gold == 1) for run in both("a", 1, 1, limit=30)))
    assert gap.detectable > 0.3


def test_an_ordinary_comparison_leaves_training_items_out(tmp_path, textclf):
    save(tmp_path, *both("a", 0.5, 0.8), *both("b", 1, 0.8))
    flags = "compare", tmp_path, "--model", "a", "b", "--fail_if_worse=2"
    assert (textclf(*flags)[0], textclf(*flags, "--split=train")[0]) == (0, 1)


def test_other_class_shares_make_no_gap():
    train, test = both("a", 1, 1)
    train = replace(train, gold=(np.arange(400) < 300).astype(int))
    gap = gap_of(*(with_right(run, run.gold == 1) for run in (train, test)))
    assert (gap.comparison.gap.value, gap.comparison.gap.p) == (pytest.approx(0), 1)


@pytest.mark.parametrize(("task", "shots"), [(SST2, 0), (f"{SST2}_robust", 2)])
def test_it_holds_its_level_and_finds_the_gap_that_it_says_it_can(task, shots):
    rng, runs = np.random.default_rng(0), both("a", 1, 1, task, shots=shots)

    def drawn(true_gap):
        luck = [rng.normal(0, 0.1, 400)[run.blocks.numbers] if run.blocks else 0 for run in runs]
        rates = 0.7 + true_gap + luck[0], 0.7 + luck[1]
        return gap_of(*map(with_right, runs, (rng.random(400) < rate for rate in rates)))

    null = [drawn(0) for _ in range(400)]
    assert np.mean([each.comparison.differs for each in null]) < 0.075
    size = np.mean([each.detectable for each in null])
    assert 0.72 < np.mean([drawn(size).comparison.differs for _ in range(200)]) < 0.93


def test_the_report_flags_a_gap_warns_for_mr_and_ranks_no_training_run(tmp_path, textclf):
    scores = {"train": 1, "test": 0.8}
    trained = [trained_run("svm", scores[s], task=SST2, limit=400, split=s) for s in scores]
    save(tmp_path, *both("seen", 0.95, 0.8), *both("clean", 0.8, 0.8), *trained)
    save(tmp_path, *both("lucky", 0.85, 0.8), *both("clean", 0.9, 0.6, "textclf_trec"))
    save(tmp_path, *(make_run(name, 0.7, "textclf_mr", limit=400) for name in ("seen", "clean")))
    report = build_report([tmp_path])
    assert {board.setting.split for board in report.boards} == {"test"}
    flagged = {
        (task, name): str(entry.flags[-1])
        for board in report.boards
        for task, column in board.tasks.items()
        for name, entry in column.entries.items()
        if "training items" in str(entry.flags)
    }
    assert flagged.keys() == {(SST2, "seen"), ("textclf_mr", "seen")}
    assert "SST's training items" in flagged["textclf_mr", "seen"]
    (lucky,) = (each.comparison for each in report.gaps if each.system.startswith("lucky"))
    assert lucky.gap.p < 0.05 < lucky.p_holm
    output = " ".join(textclf("report", tmp_path, "--output", tmp_path / "page")[1].split())
    for said in ("No gap proves nothing", "it was trained on the task", "from another source"):
        assert said in output
    gaps = json.loads((tmp_path / "page/report.json").read_text())["training_gaps"]
    assert sorted(str(each["differs"]) for each in gaps) == ["False"] * 2 + ["None"] * 2 + ["True"]


def test_the_headline_says_if_its_leader_is_flagged(tmp_path):
    save(tmp_path, *both("seen", 1, 0.85), *both("clean", 0.8, 0.8))
    verdict = build_report([tmp_path]).tables[0].verdict
    assert verdict.endswith(". seen has probably trained on some of this data.")


def test_compare_prints_the_gap_and_its_json_has_the_usual_form(tmp_path, textclf):
    save(tmp_path, *both("seen", 0.95, 0.8), *both("clean", 0.8, 0.8))
    output = textclf("compare", tmp_path, "--split", "train,test")[1]
    assert output.count("probably trained") == output.count("No gap is shown") == 1
    assert "warning for MR" in output and "No gap proves nothing" in output
    usual = textclf("compare", tmp_path, "--split=test", "--model", "seen", "clean", "--json")[1]
    gaps = textclf("compare", tmp_path, "--split", "test", "train", "--model=seen", "--json")[1]
    usual, gaps = json.loads(usual), json.loads(gaps)
    (test,) = gaps["comparisons"]
    assert gaps.keys() == usual.keys() and test.keys() >= usual["comparisons"][0].keys()
    assert (test["differs"], test["difference"]) == (True, pytest.approx(0.15, abs=0.002))
    assert (
        "no --fail_if_worse"
        in textclf("compare", tmp_path, "--split=train,test", "--fail_if_worse=1")[1]
    )
    save(tmp_path / "alone", make_run("a", 0.5))
    assert "--split train,test" in textclf("compare", tmp_path / "alone", "--split=train,test")[1]


def test_a_users_own_test_file_may_be_harder_so_it_is_not_tested(textclf, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        rows = (f"{name} note {n},{'xy'[n % 2]}\n" for n in range(300))
        (tmp_path / f"{name}.csv").write_text("text,label\n" + "".join(rows))
    textclf("new", "drawn", "--train=a.csv")
    textclf("new", "given", "--train=a.csv", "--test=b.csv")
    drawn, given = (gap_of(*both("a", 1, 0.5, f"{name}.yaml")) for name in ("drawn", "given"))
    assert drawn.comparison.differs and not given.comparison.differs
    assert "not drawn at random" in given.outcome
