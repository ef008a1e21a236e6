"""With shots, a plain task draws them anew for each block of 20 items."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support.command import HEAD, lm_eval
from support.harness import FakeLM, prompts, signature, simple_evaluate

from textclf_tasks import Options, PromptPlan, load_task, read_run, register_sampler, sweep
from textclf_tasks.lab.analysis.summary import summarise
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.lab.runs.naming import system_names
from textclf_tasks.lab.runs.record import write_run
from textclf_tasks.lab.sweeps.rerun import rerun_command
from textclf_tasks.spec.catalog import suite

pytestmark = pytest.mark.usefixtures("real_data", "own_plugins")
TREC = "textclf_trec"
DUMMY = {"model": "dummy", "tasks": TREC, "limit": 60}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shot_sets(name, shots=2, **options):
    """How many sets the first 200 items have, of those in the first one's fold."""
    task = load_task(name)
    plan = PromptPlan(task, Options.parse(task, options), shots)
    items = [item for item in plan.items if item.fold == plan.items[0].fold][:200]
    return len({plan.shots.for_item(item) for item in items})


@pytest.mark.parametrize("name", [*suite(), "textclf_trec_fine", "textclf_20ng_fine"])
def test_each_block_has_its_own_shots(name):
    assert (shot_sets(name), shot_sets(name, items_per_block=0)) == (10, 1)


def test_what_studies_one_set_keeps_one():
    Path("mine.yaml").write_text(f"task: mine\n{HEAD}extends: {TREC}\n")
    assert shot_sets("mine.yaml") == 1
    for options in (
        {"order": 0},
        {"order": 1},
        {"ordering": "sampled"},
        {"ordering": "local_entropy"},
    ):
        assert shot_sets(TREC, **options) == 1
    assert shot_sets(TREC, order=1, items_per_block=20) == 10


def test_they_are_the_blocks_that_a_user_can_ask_for_under_the_default_template():
    usual, asked, in_turn = (
        simple_evaluate(FakeLM(), TREC, options, num_fewshot=2, limit=60)
        for options in ({}, {"items_per_block": 20, "template": "minimal"}, {"items_per_block": 20})
    )
    assert prompts(usual, TREC) == prompts(asked, TREC) != prompts(in_turn, TREC)
    assert signature(usual, TREC) == signature(asked, TREC)
    for shots, options in ((0, {}), (2, {"sampler": "per_item"})):
        results = simple_evaluate(FakeLM(), TREC, options, num_fewshot=shots, limit=2)
        assert "block" not in signature(results, TREC)


def test_the_usual_commands_error_holds_the_choice_of_shots(tiny_model):
    output = lm_eval(f"pretrained={tiny_model}", "--num_fewshot=2", "--limit=200", tasks=TREC)
    right = output.column("gold", TREC) == output.column("pred", TREC)
    scores = output.results["results"][TREC]
    expected = max(stats.sem(right.reshape(10, 20).mean(axis=1)), stats.sem(right))
    assert [scores["acc_stderr,none"], scores["score_stderr,none"]] == pytest.approx([expected] * 2)

    def knows_some_blocks(context, label):
        is_known = len(context.rpartition("\n\n")[0]) % 2
        return float(label == (" description" if is_known else " abbreviation"))

    results = simple_evaluate(FakeLM(knows_some_blocks), TREC, num_fewshot=2, limit=200)
    right = np.array(
        [each["score"]["gold"] == each["score"]["pred"] for each in results["samples"][TREC]]
    )
    by_block = stats.sem(right.reshape(10, 20).mean(axis=1))
    assert results["results"][TREC]["acc_stderr,none"] == pytest.approx(by_block)
    assert by_block > 1.2 * stats.sem(right)


def test_a_model_keeps_one_row_one_summary_and_one_curve_over_the_shots(textclf):
    sweep(**DUMMY, shots="0,2,4", samplers="balanced,per_item", baselines="naive_bayes")
    runs, _ = load_runs(["runs"])
    assert len(summarise(runs)) == 1
    report = build_report(["runs"])
    assert [board.title for board in report.boards][:3] == ["0-shot", "2-shot", "4-shot"]
    assert {"dummy", "dummy [per_item shots]", "naive_bayes"} <= set(report.boards[1].systems())
    assert [x for x, _ in report.plots[0].charts[0].lines["dummy"]] == [0, 2, 4]
    assert "t test over blocks" in textclf("compare", "runs", "--model=dummy", "--shots=2,0")[1]


def test_a_run_with_one_set_has_its_own_row_and_its_command_makes_it_again(textclf):
    results = sweep(**DUMMY, shots=2, items_per_block=0) + sweep(**DUMMY, shots="0,2")
    runs = [read_run(each.path) for each in results]
    assert set(system_names(runs).values()) == {"dummy", "dummy [one shot set]"}
    for run in runs:
        command = rerun_command([run], load_task(TREC)).command.replace("\\\n", "")
        assert ": 1 kept." in textclf(*command.split()[1:])[1]
    assert textclf("verify", "runs")[0] == 0
    runs[2].path.unlink()
    assert textclf("compare", "runs", "--model=dummy", "--shots=2,0")[0] == 0


def test_a_plug_ins_runs_with_and_without_blocks_are_never_averaged():
    register_sampler("mine", shared=True)(lambda pool, _, k, rng: rng.sample(pool, k))
    sweep(**DUMMY, shots=2, samplers="mine")
    assert build_report(["runs"]).boards[0].systems() == ["dummy [mine shots]"]
    sweep(**DUMMY, shots=2, samplers="mine", items_per_block=0)
    assert len(build_report(["runs"]).boards[0].systems()) == 2


def test_predict_names_the_flag_for_a_run_in_blocks(textclf):
    Path("new.csv").write_text("text\nWho wrote it?\n")
    settings = {"baselines": [{"baseline": "naive_bayes", "shots": 6}], "tasks": TREC, "limit": 40}
    status, output = textclf("predict", sweep(**settings)[0].path, "new.csv", "--output=a.csv")
    assert (status, "--items_per_block 0" in output) == (2, True)
    (cell,) = sweep(**settings, items_per_block=0)
    assert textclf("predict", cell.path, "new.csv", "--output=a.csv")[0] == 0


def test_a_baseline_that_did_not_weigh_its_classes_keeps_its_own_row():
    settings = {"baselines": [{"baseline": "naive_bayes", "shots": 7}], "tasks": TREC, "limit": 40}
    run = read_run(sweep(**settings)[0].path)
    more = tuple(each for each in run.signature.more if each[0] != "classes")
    earlier = replace(run.description, signature=replace(run.signature, more=more, seed=1))
    write_run(replace(run, description=earlier), Path("runs/earlier.parquet"))
    assert len(build_report(["runs"]).boards[0].systems()) == 2
