"""Version 0.1.0 wrote the files in format_1/. Never write them again."""

import shutil
from pathlib import Path

import pytest
from support.harness import FakeLM

from textclf_tasks import PromptPlan, load_task, read_run, sweep
from textclf_tasks.harness import models
from textclf_tasks.runs.loading import load_runs


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("format_1"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(models, "load_model", lambda *_: FakeLM())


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


def test_a_study_resumes_from_its_records():
    assert statuses("study.yaml") == ["kept"] * 6
    assert statuses("study.yaml", calibration="batch") == ["derived"] * 3


def test_a_report_reads_them_all(textclf):
    assert len(load_runs(["runs", "lm_eval"])[0]) == 11
    assert textclf("report", "runs", "lm_eval", "--output=report")[0] == 0
