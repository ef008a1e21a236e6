"""Models that reason by default, and the first command that a user tries."""

import math
from pathlib import Path

import pytest
from support.api import completion
from support.harness import FakeLM, signature, simple_evaluate
from support.tasks import extended

from textclf_tasks import TextclfError, read_run, sweep
from textclf_tasks.backends.hosted import responses
from textclf_tasks.lab.runs.naming import system_names
from textclf_tasks.lab.systems.language_models import hosted, loading
from textclf_tasks.prompting import first_token

THINKING = {"Okay": 0.9, "Food": 0.01}


@pytest.mark.parametrize("given", ["reasoning_effort=none", {"reasoning_effort": "none"}])
@pytest.mark.parametrize("model", ["textclf_api", "local-chat-completions"])
def test_the_word_none_is_sent_and_has_a_row_of_its_own(api, cells, model, given):
    sent, plain = (read_run(cells(model, gen_kwargs=e, limit=1)[0].path) for e in (given, ""))
    flags = {"gen_kwargs": given, "limit": 1, "apply_chat_template": True}
    results = simple_evaluate(**api.settings(model), options={"mode": "generate"}, **flags)
    assert [body.get("reasoning_effort") for body in api.bodies] == ["none", None, "none"]
    assert str(sent.signature) == signature(results) != str(plain.signature)
    assert "m [generate, reasoning_effort=none]" in str(system_names([sent, plain])).replace(
        "chat, ", ""
    )


def test_a_real_none_still_leaves_a_setting_out(api, cells):
    cells(gen_kwargs={"reasoning_effort": None, "temperature": "none", "top_p": None}, limit=1)
    cells(gen_kwargs={"reasoning": {"effort": "none"}}, limit=1)
    assert list(api.bodies[0]) == ["model", "messages"]
    assert api.bodies[1]["reasoning"] == {"effort": "none"}


@pytest.mark.parametrize(
    "response",
    [
        (403, {"error": {"message": "You are not allowed to request logprobs from this model"}}),
        (400, {"error": {"message": "Unsupported parameter: 'max_tokens'"}}),
        (400, {"error": {"message": "max_tokens or model output limit was reached"}}),
        completion("", "length"),
    ],
)
def test_a_refusal_that_reasoning_may_cause_names_the_setting(api, cells, response):
    api.fault = lambda *_: response
    assert "reasoning_effort=none" in cells(mode="top_logprobs")[0].error
    assert len(api.bodies) < 10


@pytest.mark.parametrize(
    "response",
    [
        completion("", "length", THINKING, reasoning="Okay"),
        completion("food", "stop", THINKING, reasoning_content="Okay, so"),
        completion(None, "length", {"<think>": 0.9, "Food": 0.01}),
        completion("<th", "length", {"<think>": 0.9, "Food": 0.01}),
    ],
)
def test_the_first_token_of_reasoning_is_never_scored(api, cells, response):
    api.fault = lambda *_: response
    error = cells(mode="top_logprobs")[0].error
    assert ("enable_thinking" in error, "--mode generate" in error) == (True, True)
    assert len(api.bodies) <= 4
    with pytest.raises(TextclfError, match="reasons before it answers"):
        simple_evaluate(**api.settings(), options={"mode": "top_logprobs"}, limit=2)


def test_listed_tokens_that_follow_the_reasoning_are_scored(api, cells):
    api.fault = lambda *_: completion("travel", top={"travel": 0.9}, reasoning_content="Okay")
    assert set(read_run(cells(mode="top_logprobs")[0].path).pred) == {3}


def test_reasoning_that_an_earlier_release_scored_is_asked_for_again(api, cells, monkeypatch):
    api.fault = lambda *_: completion("", "length", THINKING, reasoning="Okay")
    with monkeypatch.context() as earlier:
        for module in (responses, first_token, hosted):
            earlier.setattr(module, "begins_reasoning", lambda _: False, raising=False)
        cells(mode="top_logprobs")[0].path.unlink()  # No record of that release is resumed.
    api.fault = lambda *_: None
    assert (cells(mode="top_logprobs")[0].status, api.bought.total()) == ("ran", 20)


@pytest.mark.parametrize("token", ["\\xe8\\xb4", "bytes:\\xe8\\xb4", "\ufffd", ""])
def test_a_token_that_is_part_of_a_character_counts_for_its_label(api, cells, tmp_path, token):
    listed = [
        {"token": token, "logprob": math.log(0.98), "bytes": list("账".encode()[:2])},
        {"token": "物流", "logprob": math.log(0.01), "bytes": list("物流".encode())},
    ]
    status, body = completion("账单")
    body["choices"][0]["logprobs"] = {"content": [{"top_logprobs": listed}]}
    api.fault = lambda *_: (status, body)
    task = extended(tmp_path, "templates: {instruction: {words: {food: 物流, sports: 账单}}}")
    run = read_run(cells(tasks=task.path, mode="top_logprobs", limit=2)[0].path)
    assert (run.pred.tolist(), run.probabilities()[0, 1] > 0.95) == ([1, 1], True)


@pytest.mark.parametrize("model", ["textclf_api", "local-chat-completions"])
def test_with_no_mode_a_chat_api_writes_its_answers_and_says_so(api, flags, textclf, caplog, model):
    status, output = textclf(*(each for each in flags(model=model) if "--mode=" not in each))
    assert (status, "(mode generate)" in output) == (0, True)
    chat = model != "textclf_api"
    results = simple_evaluate(**api.settings(model), limit=20, apply_chat_template=chat)
    (record,) = Path("runs").rglob("*.parquet")
    assert signature(results) == str(read_run(record).signature)
    assert "(mode generate)" in caplog.text


def test_a_task_files_own_mode_stands(api, tmp_path):
    task = extended(tmp_path, "metadata: {mode: top_logprobs}")
    (cell,) = sweep(**api.settings(), tasks=task.path, limit=2)
    assert read_run(cell.path).signature.mode == "top_logprobs"


def test_vllm_gets_a_seed_for_each_item_of_a_sampled_run(monkeypatch, tmp_path):
    class VLLM(FakeLM):
        pass

    def seeds(settings, seed):
        lm = VLLM(write=str)
        monkeypatch.setattr(loading, "load_model", lambda *_: lm)
        grid = {"tasks": "textclf_demo", "mode": "generate", "limit": 3, "output": tmp_path}
        (cell,) = sweep(model="vllm", gen_kwargs=settings, seeds=[seed], **grid)
        assert not cell.error
        return [each.get("seed") for _, each in lm.seen]

    assert len({*seeds("temperature=1", 1), *seeds("temperature=1", 2)}) == 6
    assert (seeds("temperature=0", 1), seeds("temperature=1,seed=5", 1)) == ([None] * 3, [5] * 3)


def test_vllms_requests_still_take_their_settings_from_gen_kwargs():
    import lm_eval.models

    source = Path(lm_eval.models.__file__).with_name("vllm_causallms.py").read_text("utf-8")
    assert "class VLLM(" in source
    assert "SamplingParams(max_tokens=max_gen_toks, stop=until, **kwargs)" in source
