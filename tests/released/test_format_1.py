"""Version 0.1.0 wrote the files in format_1/. Never write them again."""

import json
import shutil
from pathlib import Path

import pytest
from support.harness import FakeLM

from textclf_tasks import PromptPlan, load_task, read_run, sweep
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.lab.systems.language_models import loading


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("format_1"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(loading, "load_model", lambda *_: FakeLM())


def statuses(*study, **settings):
    return [result.status for result in sweep(*study, **settings)]


def test_a_record_opens():
    run = read_run("record.parquet")
    assert (run.model.name, run.signature.shots, run.signature.n) == ("a", 2, 10)
    assert run.headline[0] == 0.7
    assert run.scores.shape == (10, 4)


def test_an_lm_eval_result_opens_with_its_samples():
    (run,), notes = load_runs(["lm_eval"])
    assert (run.model.name, run.model.revision[:8]) == ("distilbert/distilgpt2", "2290a626")
    assert (run.headline[0], run.prior.shape, notes) == (0.75, (4, 4), [])


def test_a_task_file_signs_as_it_did():
    plan = PromptPlan(load_task("tickets.yaml"), shots=2)
    assert str(plan.describe(plan.items).signature) == (
        "task:tickets|version:1|data:41f69dbde98f|split:test|n:2|items:19e61719df8f|mode:logprob|"
        "shots:2|sampler:balanced|seed:1234|shot_labels:gold|template:instruction|"
        "prompt:ff320e8d4f9a|scoring:direct|calibration:none"
    )


def test_its_study_runs_again_and_its_records_stay_in_rows_of_their_own():
    before = {path: path.read_bytes() for path in Path("runs").rglob("*.parquet")}
    assert statuses("study.yaml", calibration="none", seeds=[7]) == ["ran"] * 3
    assert all(path.read_bytes() == content for path, content in before.items())
    (board,) = (each for each in build_report(["runs"]).boards if each.title == "2-shot")
    entries = board.columns[0].entries
    assert {len(entry.runs) for entry in entries.values()} == {1}
    assert {"Chat [chat, system]", "Chat [chat, system, first release]"} <= entries.keys()


def test_a_report_reads_them_all(textclf):
    assert len(load_runs(["runs", "lm_eval"])[0]) == 11
    assert textclf("report", "runs", "lm_eval", "--output=report")[0] == 0


def test_a_baselines_record_is_made_again_from_its_upgraded_header(textclf):
    output = textclf("verify", "runs/naive_bayes", "runs/tfidf_svm", "--rescore=10")[1]
    assert output.count("10 items came out the same") == 2


@pytest.mark.parametrize(
    "arguments", ["model=served,base_url=http://127.0.0.1:9/v1", "model=dated,release=1.1"]
)
def test_a_record_whose_model_is_in_doubt_is_neither_kept_nor_lost(arguments):
    assert statuses(model="dummy", model_args=arguments, tasks="textclf_demo", limit=10) == ["ran"]
    runs, notes = load_runs(["runs"])
    assert len(runs) == 11
    assert all("kept apart" in note for note in notes) and len(notes) == 2


def test_a_credential_in_an_old_record_goes_no_further(textclf):
    (record,) = Path("runs/served").iterdir()
    assert b"not-a-real-key" in record.read_bytes()
    output = textclf("report", "runs", "--output=report")[1]
    written = "".join(path.read_text("utf-8") for path in Path("report").glob("*.*"))
    assert "not-a-real-key" not in output + written


def test_an_old_result_that_names_no_commit_is_kept_apart():
    (path,) = Path("lm_eval").rglob("results_*.json")
    results = json.loads(path.read_text())
    results["config"]["model_sha"] = ""
    path.write_text(json.dumps(results))
    path.with_name("results_later.json").write_text(json.dumps(results | {"date": 2e9}))
    runs, notes = load_runs(["lm_eval"])
    assert len(runs) == 2
    assert "which weights" in notes[0]
