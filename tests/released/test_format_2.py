"""Commit 3bea4b3 wrote the files in format_2/. Never write them again."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.harness import FakeLM

from textclf_tasks import read_run, sweep
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.lab.systems.language_models import loading

pytestmark = pytest.mark.usefixtures("own_plugins")
# A digest of code rests on `ast.unparse`, and Python 3.10 brackets a loop's `a, b`.
OTHER_DIGESTS = sys.version_info < (3, 11)


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("format_2"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    load = loading.load_model
    monkeypatch.setattr(
        loading,
        "load_model",
        lambda name, *rest: FakeLM() if name == "dummy" else load(name, *rest),
    )


def by_run(folder):
    return {(run.model.key, run.description): run for run in load_runs([folder])[0]}


@pytest.mark.parametrize("study", ["study", "ordering"])
def test_a_study_and_its_plug_in_make_the_same_records_again(textclf, study):
    assert textclf("sweep", f"{study}.yaml", "--plugin=mine.py", "--output=again")[0] == 0
    stored, again = by_run("runs"), by_run("again")
    assert len(again) >= 4
    for key, run in again.items():
        pd.testing.assert_frame_equal(pd.read_parquet(run.path), pd.read_parquet(stored[key].path))
        assert OTHER_DIGESTS or run.details.code == stored[key].details.code


def test_stored_answers_are_not_bought_again():
    stored = by_run("runs/served")
    for result in sweep("hosted.yaml", max_requests=0):
        assert result.status == "ran"
        run = read_run(result.path)
        before = stored.pop((run.model.key, run.description))
        np.testing.assert_equal((run.columns, run.pred), (before.columns, before.pred))
        assert before.path.exists()
    assert not stored


def test_stored_answers_are_listed(textclf):
    assert textclf("answers", "runs", "--csv=answers.csv")[0] == 0
    assert pd.read_csv("answers.csv").answer.isin(["food", "sports", "technology", "travel"]).all()


@pytest.mark.parametrize(
    ("command", "table"),
    [
        ("summary runs --csv=now/summary.csv", "summary.csv"),
        ("report runs --output=now", "leaderboard.csv"),
    ],
)
def test_exported_tables_keep_their_columns_and_values(textclf, command, table):
    assert textclf(*command.split())[0] == 0
    then = pd.read_csv(table).drop(columns=["parser", "signature"], errors="ignore")
    if "supervised_reference" in then:  # The changelog gives the new meanings of these two.
        then.loc[then.supervised_reference, "shots"] = None
        del then["rank"]
    pd.testing.assert_frame_equal(pd.read_csv(Path("now", table))[then.columns], then)


@pytest.mark.parametrize(
    ("name", "items", "score"),
    [("openai-community_gpt2", 300, 0.403), ("nli", 300, 0.927), ("nbsvm", 500, 0.91)],
)
def test_a_record_of_the_released_leaderboard_keeps_its_published_score(name, items, score):
    run = read_run(Path(__file__).with_name("leaderboard") / f"{name}.parquet")
    assert (len(run.ids), round(run.headline[0], 3)) == (items, score)


def test_an_lm_eval_result_opens_without_its_plug_in():
    (run,), notes = load_runs(["lm_eval"])
    assert (run.signature.sampler, run.signature.calibration) == ("shortest@2", "halved@1")
    assert (run.headline[0], run.adjusted.shape, notes) == (0.5, (4, 4), [])


def test_the_records_come_out_the_same_when_rescored(textclf):
    folders = (f"runs/{name}" for name in ("checkpoint", "shared_words", "by_length"))
    flags = "--rescore=5", "--plugin=mine.py", "--model_args=pretrained=checkpoint"
    status, output = textclf("verify", *folders, *flags)
    assert (status, output.count("came out the same")) == (0, 15)
