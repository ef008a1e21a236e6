"""Models and baselines go through one runner, and so resume, shard and fail alike."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from textclf_tasks import (
    Options,
    Predictions,
    TextclfError,
    load_corpus,
    load_task,
    read_run,
    sweep,
)
from textclf_tasks.lab.runs.identity import Model
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.lab.runs.store import RecordStore, scores_key
from textclf_tasks.lab.sweeps.runner import Cell, run_cell
from textclf_tasks.lab.systems.baselines import classical
from textclf_tasks.lab.systems.interface import System
from textclf_tasks.lab.systems.language_models import loading
from textclf_tasks.prompting.plan import describe_run

STUDY = """
tasks: textclf_demo
shots: [0, 4]
seeds: 2
limit: 8
calibration: [none, batch]
models:
  - model: dummy
baselines:
  - naive_bayes
  - {baseline: tfidf_svm, name: SVM, shots: all, c: 2}
"""
DEMO = ["--tasks=textclf_demo", "--limit=8"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study.yaml").write_text(STUDY)


def test_a_study_lists_baselines_beside_models(textclf):
    runs = [read_run(result.path) for result in sweep("study.yaml")]
    assert Counter((run.model.display_name, run.signature.shots) for run in runs) == {
        ("", 0): 2,
        ("", 4): 4,
        ("naive_bayes", 4): 2,
        ("naive_bayes", None): 1,
        ("SVM", None): 1,
    }
    assert "2 kept" in textclf("baseline", "naive_bayes", *DEMO, "--shots=4", "--seeds=2")[1]
    assert "1 kept" in textclf("baseline", "tfidf_svm", *DEMO, "--c=2")[1]


def test_baselines_alone_load_no_model(textclf, monkeypatch):
    monkeypatch.setattr(loading, "load_model", None)
    assert "Cells in runs: 2 ran." in textclf("sweep", "--baselines=majority,nbsvm", *DEMO)[1]


def test_shards_divide_models_and_baselines():
    whole = {result.path.name for result in sweep("study.yaml", output="whole")}
    parts = [sweep("study.yaml", shard=f"{i}/2") for i in (1, 2)]
    assert sorted(result.path.name for result in parts[0] + parts[1]) == sorted(whole)
    first, second = (
        len({(each.path.parent, scores_key(each.cell.planned)) for each in part}) for part in parts
    )
    assert abs(first - second) <= 1


def test_a_failed_baseline_stops_no_other_and_runs_again(textclf, monkeypatch):
    command = ["baseline", "naive_bayes,majority", *DEMO]
    with monkeypatch.context() as patch:
        patch.setattr(classical, "naive_bayes", lambda job: 1 / 0)
        status, output = textclf(*command)
    assert (status, "1 failed, 1 ran" in output, "ZeroDivisionError" in output) == (1, True, True)
    assert "1 ran, 1 kept" in textclf(*command)[1]


def test_two_equal_baseline_commands_in_one_folder_both_finish(textclf, monkeypatch):
    command = ["baseline", "majority", *DEMO, "--shots=2", "--sampler=per_item"]
    majority, statuses = classical.majority, []

    def overtaken(job):
        monkeypatch.setattr(classical, "majority", majority)
        rmtree = shutil.rmtree

        def after_the_other_command(*arguments, **named):
            if Path(arguments[0]).parent.name == "majority":
                monkeypatch.setattr(shutil, "rmtree", rmtree)
                for record in Path("runs").rglob("*.parquet"):  # It began before this was there.
                    record.unlink()
                statuses.append(textclf(*command)[0])
            return rmtree(*arguments, **named)

        monkeypatch.setattr(shutil, "rmtree", after_the_other_command)
        return majority(job)

    monkeypatch.setattr(classical, "majority", overtaken)
    statuses.append(textclf(*command)[0])
    assert statuses == [0, 0]
    assert [path.suffix for path in Path("runs/majority").iterdir()] == [".parquet"]


@pytest.mark.parametrize("blocked", ["runs", "runs/dummy"])
def test_an_unwritable_folder_stops_the_sweep_before_the_first_cell(monkeypatch, blocked):
    Path(blocked).parent.mkdir(exist_ok=True)
    Path(blocked).touch()
    monkeypatch.setattr(loading, "load_model", None)
    with pytest.raises(TextclfError, match="cannot write records"):
        sweep(model="dummy", tasks="textclf_demo")


def test_a_new_name_applies_to_kept_cells(textclf):
    def names(*flags):
        output = textclf("sweep", "--model=dummy", *DEMO, *flags)[1] + textclf("summary", "runs")[1]
        return {line.split()[0] for line in output.splitlines() if "instruction" in line}

    assert names("--shots=0,1", "--calibration=none,batch", "--name=First") == {"First"}
    created = {run.created for run in load_runs(["runs"])[0]}
    assert names("--shots=0", "--name=Second") == {"Second"}
    assert {run.created for run in load_runs(["runs"])[0]} == created
    assert names("--shots=0,2") == {"Second"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("baselines: [{baseline: majority, c: 2}]", "has no option 'c'"),
        ("baselines: [{c: 2}]", "needs a value for 'baseline'"),
        ("baselines: {baseline: majority}", "- baseline: NAME"),
        ("models: [{baseline: majority}]", "under `baselines:`"),
        ("models: [{model: majority}]", "a baseline in baselines"),
        ("baselines: [{tfidf_svm: {c: 2}}]", "write it as"),
        ("baselines: [{baseline: majority, shots: some}]", "whole number"),
        ("plugin: mine.py", "may not run code"),
    ],
)
def test_a_mistake_in_a_study_is_named(line, message):
    Path("study.yaml").write_text(f"tasks: textclf_demo\n{line}")
    with pytest.raises(TextclfError, match=message):
        sweep("study.yaml")


def test_a_system_needs_only_an_identity_a_description_and_predictions(tmp_path):
    class FirstClass(System):
        identity = Model("first class", "imported")

        def describe(self, job):
            return describe_run(job.task, job.corpus, job.options, job.items, {"mode": "imported"})

        def predict(self, job):
            return Predictions(answers=np.zeros(len(job.items), dtype=int))

    task, system = load_task("textclf_demo"), FirstClass()
    store = RecordStore(tmp_path, system.identity)
    cell = Cell(system, store, task, load_corpus(task), Options.parse(task), 0, 1, 8)
    results = [run_cell(cell) for _ in range(2)]
    assert [(each.status, each.error) for each in results] == [("ran", ""), ("kept", "")]
    assert read_run(results[0].path).headline[0] == 0.25


def test_a_record_is_found_by_its_header_under_any_name():
    results = sweep("study.yaml", calibration="none")
    for number, result in enumerate(results):
        result.path.rename(result.path.with_name(f"{number}.parquet"))
    again = Counter(result.status for result in sweep("study.yaml", calibration="none,batch"))
    assert again == {"kept": len(results), "derived": 3}


def test_a_file_under_a_runs_name_is_not_taken_for_that_run():
    first, second = sweep(model="dummy", tasks="textclf_demo", shots=2, seeds=2, limit=4)
    shutil.copy(first.path, second.path)
    again = sweep(model="dummy", tasks="textclf_demo", shots=2, seeds=2, limit=4)
    assert [result.status for result in again] == ["kept", "ran"]
