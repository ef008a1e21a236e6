"""Version 0.3.0 wrote the files in version_0_3/. Never write them again."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.runs import save_as_of_0_3

from textclf_tasks import load_task, read_run, sweep
from textclf_tasks.cli.main import main
from textclf_tasks.lab.own_data.predict.label_file import Journal, work_folder
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.lab.runs.record import write_run
from textclf_tasks.lab.systems.language_models import loading
from textclf_tasks.spec.signature import Signature


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("version_0_3"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_model(monkeypatch):
    monkeypatch.setattr(loading, "load_model", None)


def contents():
    return {path: path.read_bytes() for path in Path("runs").rglob("*.*")}


def statuses(*study, **settings):
    return {result.status for result in sweep(*study, **settings)}


@pytest.mark.parametrize(("study", "cells"), [("study", 16), ("hosted", 4)])
def test_a_study_keeps_its_records_untouched_and_loads_no_model(textclf, no_model, study, cells):
    before = contents()
    status, output = textclf("sweep", f"{study}.yaml")
    assert (status, f": {cells} kept." in output) == (0, True)
    assert contents() == before


def test_its_scores_serve_another_calibration(no_model):
    assert statuses("study.yaml", calibration="batch") == {"derived", "kept"}


@pytest.mark.parametrize(("dtype", "left"), [("bfloat16", 0), ("auto", 0), ("float32", 12)])
def test_a_record_is_kept_only_for_the_dtype_that_it_had(textclf, dtype, left):
    arguments = f"--model_args=pretrained=checkpoint,dtype={dtype}"
    output = textclf("sweep", "study.yaml", arguments, "--dry_run")[1]
    assert output.count("\ndone ") == 16 - left


def test_a_record_of_another_dtype_than_the_checkpoints_is_not_kept(no_model):
    for path in Path("runs/checkpoint").iterdir():
        run = read_run(path)
        write_run(replace(run, model=replace(run.model, dtype="float32")), path)
    assert statuses("study.yaml") == {"failed", "kept"}  # The models would have had to load.


def test_a_baseline_that_leant_to_a_class_runs_again_and_keeps_its_old_row():
    def rows():
        boards = build_report(["runs/naive_bayes"]).boards
        return [set(board.systems()) for board in boards]

    assert rows() == [{"naive_bayes"}] * 2
    assert [result.status for result in sweep("uneven.yaml")] == ["kept", "ran"]
    assert rows() == [{"naive_bayes"}, {"naive_bayes", "naive_bayes [release 0.3.0]"}]


def test_stored_answers_are_not_bought_again():
    before = {run.description: run for run in load_runs(["runs/served"])[0]}
    for run in before.values():
        run.path.unlink()
    for result in sweep("hosted.yaml", max_requests=0):
        run = read_run(result.path)
        then = before.pop(run.description)
        np.testing.assert_equal((run.columns, run.pred), (then.columns, then.pred))
    assert not before


@pytest.mark.parametrize(
    ("command", "table"),
    [
        ("summary runs --csv=now/summary.csv", "summary.csv"),
        ("report runs --output=now", "leaderboard.csv"),
    ],
)
def test_exported_tables_keep_their_columns_and_values(textclf, command, table):
    assert textclf(*command.split())[0] == 0
    then = pd.read_csv(table).drop(columns=["chat", "parser", "signature"], errors="ignore")
    if "supervised_reference" in then:  # The changelog gives the new meanings of these two.
        then.loc[then.supervised_reference, "shots"] = None
        del then["rank"]
    pd.testing.assert_frame_equal(pd.read_csv(Path("now", table))[then.columns], then)


def test_a_baseline_is_made_again_from_its_upgraded_header(textclf):
    assert textclf("verify", "runs/tfidf_svm", "--rescore=20")[1].count("came out the same") == 4


def test_an_lm_eval_result_opens_with_its_score_and_its_configuration():
    (run,), notes = load_runs(["lm_eval"])
    assert (run.headline, notes) == (pytest.approx((0.6667, 0.2108), abs=1e-4), [])
    assert (run.model.backend, run.config.shots, run.config.limit) == ("hf_plain", 2, 6)
    assert run.config.options.items() >= {"items_per_block": 2, "max_words": 8}.items()


@pytest.mark.slow
def test_an_inspect_log_opens_with_its_score():
    read_eval_log = pytest.importorskip("inspect_ai.log").read_eval_log
    (run,), notes = load_runs(["inspect"])
    logged = read_eval_log(run.path).results.scores[0].metrics
    assert run.headline == pytest.approx((logged["acc"].value, logged["acc_stderr"].value))
    assert (run.config.limit, run.config.options["mode"]) == (4, "generate")
    assert ["shows no temperature sent" in note for note in notes] == [True]  # It has no events.


def test_the_rows_of_a_journal_of_predict_are_read():
    output, labels = Path("out.csv"), load_task("textclf_demo").labels
    work_folder(output).mkdir()
    Journal(output, "key", labels)
    shutil.copy("journal.rows", next(work_folder(output).iterdir()))
    (run,) = (run for run in load_runs(["runs/naive_bayes"])[0] if run.config.shots == 4)
    Path("in.csv").write_text("text\nA late goal won the match.\nThe soup needs salt.\n")
    assert main(["predict", str(run.path), "in.csv", "--output=again.csv"]) == 0
    again = pd.read_csv("again.csv")
    rows = [
        (labels.names[pred], round(sure, 6)) for pred, sure, _ in Journal(output, "key", labels)
    ]
    assert rows == list(zip(again.prediction, again.confidence, strict=True))


def test_a_run_that_signs_less_than_a_later_one_gives_up_the_rows_name():
    (cell,) = sweep(baselines=[{"baseline": "naive_bayes", "shots": 8}], tasks="textclf_demo")
    run = read_run(cell.path)
    later = Signature.of(run.signature.as_dict() | {"classes": "even"})
    write_run(
        replace(run, description=replace(run.description, signature=later)), Path("a.parquet")
    )
    save_as_of_0_3(run, Path("b.parquet"))
    (board,) = build_report(["a.parquet", "b.parquet"]).boards
    assert {entry.system: entry.runs[0].path.stem for entry in board.entries} == {
        "naive_bayes": "a",
        "naive_bayes [release 0.3.0]": "b",
    }


def test_the_page_says_that_a_corrected_runs_command_needs_its_release(textclf):
    assert textclf("report", "runs/naive_bayes", "--output=page")[0] == 0
    assert Path("page/index.html").read_text().count("the release 0.3.0 of textclf-tasks") == 1
