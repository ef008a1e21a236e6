"""One score comes from one model, and one model has one row."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.api import completion
from support.harness import simple_evaluate

from textclf_tasks import TextclfError, read_run
from textclf_tasks.backends.hosted.answer_store import answer_key
from textclf_tasks.lab.runs.identity import identify
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.lab.runs.naming import system_names

BACKENDS = ("textclf_api", "local-chat-completions")
CHAT = {"apply_chat_template": True}


@pytest.mark.parametrize("model", BACKENDS)
def test_a_model_that_is_swapped_midway_stops_the_sweep(api, cells, model):
    def swap(*_):
        api.name = "june" if len(api.bodies) >= 10 else api.name

    api.fault = swap
    first, second = cells(model, "num_concurrent=1", shots="0,2")
    assert "now answers as 'june', and the earlier answers came from 'm'" in first.error
    assert ("revision=NAME" in second.error, len(api.bodies)) == (True, 12)
    api.fault, api.name, api.bodies = lambda *_: None, "m", []
    assert (cells(model)[0].status, len(api.bodies)) == ("ran", 10)
    api.name = "june"
    assert read_run(cells(model, "revision=june")[0].path).details.served == "june"


def test_stored_answers_that_lack_a_name_stay_good(api, cells):
    api.name = None
    cells(limit=10)
    api.name = "june"
    assert (cells()[0].status, len(api.bodies)) == ("ran", 20)


@pytest.mark.parametrize("model", BACKENDS)
def test_an_outage_under_lm_eval_loses_nothing_and_a_later_run_reuses_nothing(api, model):
    def run():
        api.bodies = []
        simple_evaluate(**api.settings(model, "num_concurrent=1"), **CHAT, limit=50)
        return len(api.bodies)

    api.fault = lambda *_: (503, {}) if len(api.bodies) > 40 else None
    with pytest.raises(TextclfError, match="The answers that came are kept"):
        run()
    api.fault = lambda *_: None
    assert (run(), run()) == (10, 50)


def test_an_unfinished_run_is_given_up_after_some_days(api):
    api.fault = lambda *_: (503, {}) if len(api.bodies) > 5 else None
    with pytest.raises(TextclfError):
        simple_evaluate(**api.settings(), limit=9)
    (folder,) = Path(".cache").rglob("unfinished/*")
    os.utime(folder, (0, 0))
    api.fault, api.bodies = lambda *_: None, []
    simple_evaluate(**api.settings(), limit=9)
    assert len(api.bodies) == 9


def test_equal_lm_eval_commands_at_once_share_no_answer(api):
    def another_command(*_):
        if len(api.bodies) == 3:
            api.fault = lambda *_: completion("food")
            inner.append(simple_evaluate(**settings)["samples"]["textclf_demo"])

    inner, api.fault = [], another_command
    settings = api.settings(more="num_concurrent=1") | {"limit": 8}
    simple_evaluate(**settings)
    assert {each["score"]["pred"] for each in inner[0]} == {0}


def test_two_models_that_had_one_name_get_two_rows(api, cells):
    for api.name in ("may", "june"):
        cells(output=api.name)
    runs, notes = load_runs(["may", "june"])
    names = ["m [generate, chat, served as may]", "m [generate, chat, served as june]"]
    assert (list(system_names(runs).values()), notes) == (names, [])


@pytest.mark.parametrize(
    ("backend", "setting"),
    [("vllm", "enforce_eager"), ("vllm", "max_num_seqs"), ("sglang", "tp_size")],
)
def test_a_setting_for_speed_makes_no_other_model(backend, setting):
    plain = {"pretrained": "m", "quantization": "awq"}
    assert identify(backend, plain | {setting: 2}, {}, "") == identify(backend, plain, {}, "")


def test_nor_does_it_change_the_key_of_a_stored_answer(api, cells):
    (cell,) = cells("local-chat-completions", "tp_size=2", limit=1)
    url = read_run(cell.path).model.arguments["base_url"]
    released = "m", "local-chat-completions", "", "", "", ("base_url", url), ("tp_size", "2")
    with closing(sqlite3.connect(cell.path.with_name("answers.sqlite"))) as store:
        stored = {key: json.loads(reply) for key, reply in store.execute("SELECT * FROM answers")}
    assert stored[answer_key(released, api.bodies[0], None)]["model"] == "m"
    assert cells("local-chat-completions", limit=1)[0].status == "kept"
