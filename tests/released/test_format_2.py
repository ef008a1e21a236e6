"""Commit 3bea4b3 wrote the files in format_2/. Never write them again."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.harness import FakeLM

from textclf_tasks import read_run, sweep
from textclf_tasks.lab.records.loading import load_runs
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


def contents():
    return {path: path.read_bytes() for path in Path("runs").rglob("*.*")}


@pytest.mark.parametrize(("study", "cells"), [("study", 11), ("ordering", 4), ("hosted", 2)])
def test_a_study_keeps_its_records_untouched(textclf, study, cells):
    before = contents()
    status, output = textclf("sweep", f"{study}.yaml", "--plugin=mine.py")
    assert (
        status,
        f": {cells} kept." in output,
    ) == (0, True)
    assert OTHER_DIGESTS or "edited" not in output
    assert contents() == before


@pytest.mark.parametrize("study", ["study", "ordering"])
def test_a_study_and_its_plug_in_make_the_same_records_again(textclf, study):
    assert textclf("sweep", f"{study}.yaml", "--plugin=mine.py", "--output=again")[0] == 0
    paths = list(Path("again").rglob("*.parquet"))
    assert len(paths) >= 4
    for path in paths:
        then = Path("runs", *path.parts[1:])
        pd.testing.assert_frame_equal(pd.read_parquet(path), pd.read_parquet(then))
        assert OTHER_DIGESTS or read_run(path).details.items() >= read_run(then).details.items()


def test_stored_answers_are_not_bought_again():
    before = {path: read_run(path) for path in Path("runs/served").glob("*.parquet")}
    for path in before:
        path.unlink()
    for result in sweep("hosted.yaml", max_requests=0):
        assert result.status == "ran"
        np.testing.assert_equal(read_run(result.path).columns, before[result.path].columns)
        np.testing.assert_equal(read_run(result.path).pred, before.pop(result.path).pred)
    assert not before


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
    then = pd.read_csv(table)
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
