"""`predict` with a model behind a server."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from support.api import Api, prompt_of

from textclf_tasks import sweep

TEXTS = [f"a new text, number {number}" for number in range(33)]


@pytest.fixture
def api(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Api().running() as server:
        settings = {"tasks": "textclf_demo", "mode": "generate", "limit": 4}
        sweep(**server.settings(), **settings, gen_kwargs="reasoning_effort=low")
        server.bodies.clear()
        pd.DataFrame({"text": TEXTS}).to_csv("texts.csv", index=False)
        yield server


@pytest.fixture
def predict(api, textclf):
    flags = [f"--{key}={value}" for key, value in api.settings().items()]
    return lambda *more: textclf("predict", "runs", "texts.csv", *flags, *more)


def test_another_name_for_the_output_pays_nothing_and_a_dry_run_gives_the_bill(api, predict):
    assert "Rows: 33. m: 33 requests" in predict("--output=a.csv", "--dry_run")[1]
    assert (api.bodies, Path("a.csv").exists()) == ([], False)
    assert predict("--output=a.csv")[0] == predict("--output=b.csv")[0] == 0
    assert len(api.bodies) == 33
    assert "m: 0 requests" in predict("--output=c.csv", "--dry_run")[1]


def test_answers_that_were_kept_under_the_outputs_name_are_reused(api, predict):
    predict("--output=a.csv")
    Path("b.answers/m").mkdir(parents=True)
    shutil.move("runs/m/answers.sqlite", "b.answers/m")
    assert (predict("--output=b.csv")[0], len(api.bodies)) == (0, 33)


def test_the_limit_that_max_cost_needs_is_no_change_of_system(api, predict):
    capped = "--output=a.csv", "--prices=1,1", "--max_cost=1"
    assert "max_tokens=N" in predict(*capped)[1]
    assert "changed since the run" in predict(*capped, "--gen_kwargs=max_tokens=9,top_p=0.5")[1]
    assert "the longest had 2; raise it" in predict(*capped, "--gen_kwargs=max_tokens=2")[1]
    assert predict(*capped, "--gen_kwargs=max_tokens=9")[0] == 0
    assert {(body["reasoning_effort"], body["max_tokens"]) for body in api.bodies} == {("low", 9)}


@pytest.mark.parametrize("row", [7, 32])  # The last is alone in its batch.
def test_an_overlong_row_gets_a_reason(api, predict, row):
    too_long = 400, {"error": {"code": "context_length_exceeded"}}
    api.fault = lambda body, _: too_long if f"number {row}\\n" in prompt_of(body) else None
    assert predict("--output=a.csv")[0] == 0
    reasons = pd.read_csv("a.csv").reason.dropna().to_dict()
    assert reasons == {row: "the prompt is too long for the model"}


def test_a_limit_that_the_stored_answers_fit_buys_none_again(api, predict):
    predict("--output=a.csv")
    assert (predict("--output=b.csv", "--gen_kwargs=max_tokens=9")[0], len(api.bodies)) == (0, 33)


def test_it_counts_the_texts_that_it_read_only_in_part(predict):
    pd.DataFrame({"text": ["short", "word " * 500]}).to_csv("texts.csv", index=False)
    assert "only the start was read, as in the run: 1." in predict("--output=a.csv")[1]
