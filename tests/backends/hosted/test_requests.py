"""What is sent, what is signed, and what is never shown."""

import json
import math
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.api import WORDS, completion, shares_for
from support.harness import FakeLM, signature, simple_evaluate
from support.servers import serve

from textclf_tasks import Options, TextclfError, load_task, read_run, sweep
from textclf_tasks.lab.runs.record import write_run
from textclf_tasks.lab.runs.run import decided
from textclf_tasks.prompting.replies import Reason

KEY = "sk-0123456789abcdef"


def settings_in(body):
    return {key: value for key, value in body.items() if key not in ("model", "messages")}


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("", {"temperature": 0}),
        ("temperature=None", {}),
        ("max_gen_toks=9,until=x", {"temperature": 0, "max_tokens": 9, "stop": ["x"]}),
        (
            "max_completion_tokens=9,temperature=0.6",
            {"temperature": 0.6, "max_completion_tokens": 9},
        ),
        ("reasoning_effort=low,top_k=4", {"temperature": 0, "reasoning_effort": "low", "top_k": 4}),
    ],
)
def test_it_sends_what_was_asked_for_and_lm_eval_signs_the_same(api, cells, given, sent):
    run = read_run(cells(gen_kwargs=given, shots=2, limit=4)[0].path)
    flags = {"num_fewshot": 2, "limit": 4, "gen_kwargs": given or None}
    results = simple_evaluate(**api.settings(), options={"mode": "generate"}, **flags)
    assert [settings_in(body) for body in api.bodies] == [sent] * 8
    assert set(api.tries.values()) == {2}
    assert set(api.paths) == {"/v1/chat/completions"}
    assert str(run.signature) == signature(results)
    assert run.headline[0] == results["results"]["textclf_demo"]["acc,none"]


def test_lm_evals_own_backend_gets_the_users_limit_and_no_other(api, cells):
    cells("local-chat-completions", gen_kwargs="max_tokens=2048,temperature=0.6", limit=1)
    sent = settings_in(api.bodies[0])
    assert sent == {"max_tokens": 2048, "temperature": 0.6, "stop": ["</s>"], "seed": 1234}


def test_a_temperature_that_lm_eval_would_overrule_is_refused(api, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    arguments = f"model=gpt-5,base_url={api.url}/chat/completions"
    settings = {"model": "openai-chat-completions", "model_args": arguments, "limit": 1}
    said = "would send the temperature 1, and not 0"
    assert said in sweep(**settings, tasks="textclf_demo")[0].error
    with pytest.raises(TextclfError, match=said):
        simple_evaluate(**settings, apply_chat_template=True)
    assert not api.bodies
    assert sweep(**settings, tasks="textclf_demo", gen_kwargs="temperature=1")[0].status == "ran"


def test_the_users_settings_win_on_a_local_model(tiny_model, tmp_path, textclf):
    def written(gen_kwargs, **more):
        settings = {"tasks": "textclf_demo", "mode": "generate", "limit": 3, "output": tmp_path}
        results = sweep(
            model_args=f"pretrained={tiny_model}", gen_kwargs=gen_kwargs, **settings, **more
        )
        return [read_run(each.path).columns["answer"].tolist() for each in results]

    assert written("max_tokens=3") == written("max_gen_toks=3") != written("max_tokens=6")
    first, second = written("max_tokens=6,temperature=5", seeds=2)
    assert first != second
    assert "cut off: raise max_tokens" in textclf("summary", tmp_path)[1]
    assert "(cut off)" in textclf("answers", tmp_path)[1]


@pytest.mark.parametrize("given", ["max_tokens=2048", "max_new_tokens=2048"])
def test_lm_evals_backends_get_one_limit(given):
    lm = FakeLM(write=str)
    simple_evaluate(
        lm, options={"mode": "generate"}, limit=1, gen_kwargs=f"{given},temperature=0.6"
    )
    wanted = {"until": ["\n\n"], "max_gen_toks": 2048, "temperature": 0.6, "do_sample": True}
    assert lm.seen[0][1] == wanted


def test_constrain_sends_the_labels_as_a_schema(api, cells):
    api.fault = lambda *_: completion(json.dumps({"label": "travel"}))
    run = read_run(cells(constrain=True)[0].path)
    schema = api.bodies[0]["response_format"]["json_schema"]
    assert (schema["strict"], schema["schema"]["properties"]["label"]["enum"]) == (True, [*WORDS])
    assert set(run.pred) == {3}


@pytest.mark.parametrize("model", ["textclf_api", "local-chat-completions"])
def test_a_server_that_ignores_the_schema_gives_no_constrained_run(api, cells, model):
    api.fault = lambda *_: completion("travel")
    (cell,) = cells(model, constrain=True)
    assert ("drop --constrain" in cell.error, cell.path.exists()) == (True, False)
    with pytest.raises(TextclfError, match="ignored the JSON schema"):
        flags = {"options": {"constrain": True}, "limit": 3, "apply_chat_template": True}
        simple_evaluate(**api.settings(model), **flags)


def test_top_logprobs_names_the_labels_unless_told_not_to(api, cells):
    task = load_task("textclf_demo")

    def asks_for_them(**settings):
        api.bodies = []
        (cell,) = cells(mode="top_logprobs", templates="minimal", limit=2, **settings)
        assert (
            Options.parse(task, read_run(cell.path).config.options_for(task)).with_shots(task, 0)
            == cell.cell.options
        )
        return {"food, sports" in body["messages"][0]["content"] for body in api.bodies}

    assert asks_for_them() == {True}
    with pytest.warns(UserWarning, match="does not name the labels"):
        assert asks_for_them(ask_for="none") == {False}
    assert (
        cells(mode="top_logprobs", templates="minimal", limit=2, ask_for="words")[0].status
        == "kept"
    )


def test_top_logprobs_gives_the_servers_numbers_for_one_request_an_item(api, cells):
    plain, batch, probed = cells(
        mode="top_logprobs", calibration="none,batch,contextual", more="num_concurrent=1"
    )
    assert (len(api.bodies), batch.status) == (20 + 3, "derived")
    wanted = {"temperature": 0, "max_tokens": 1, "logprobs": True, "top_logprobs": 20}
    assert settings_in(api.bodies[0]) == wanted
    shares = np.array([[shares_for(body)[word] for word in WORDS] for body in api.bodies])
    assert np.exp(read_run(plain.path).scores) == pytest.approx(shares[:20])
    prior = (shares[20:] / shares[20:].sum(axis=1, keepdims=True)).mean(axis=0)
    run = read_run(probed.path)
    assert np.exp(run.prior[0]) == pytest.approx(prior)
    options = {"mode": "top_logprobs", "calibration": "contextual"}
    results = simple_evaluate(**api.settings(), options=options, limit=20)
    assert (str(run.signature), run.headline[0]) == (
        signature(results),
        results["results"]["textclf_demo"]["acc,none"],
    )


def test_labels_outside_the_list_get_a_bound_and_a_flag(api, cells, textclf):
    top = {" Food": 0.3, "food": 0.3, "Tech": 0.2, "The": 0.15}
    api.fault = lambda *_: completion(" Food", "length", top)
    run = read_run(cells(mode="top_logprobs")[0].path)
    # No token outside the list can have more than the 5% that the list leaves over.
    assert np.exp(run.scores[0]) == pytest.approx([0.6, 0.05, 0.2, 0.05], rel=1e-3)
    assert "50% of labels unlisted" in textclf("summary", "runs")[1]


def test_an_item_with_no_label_in_the_list_is_invalid(api, cells, textclf):
    def evasive(body, _):
        return completion("I", "length", {"I": 0.9}) if shares_for(body)["food"] == 0.5 else None

    api.fault = evasive
    for cell in cells(mode="top_logprobs", calibration="none,batch"):
        run = read_run(cell.path)
        assert (run.pred == -1).sum() == 20 - api.bought.total() > 0
        assert set(run.columns["invalid"][run.pred == -1]) == {Reason.UNREADABLE}
        assert np.isfinite(run.probabilities()).all()
    assert textclf("report", "runs", "--output", "report")[0] == 0


@pytest.mark.usefixtures("real_data")
def test_labels_that_begin_alike_are_refused_or_become_letters(api, cells):
    with pytest.raises(TextclfError, match="--ask_for letters"):
        cells(mode="top_logprobs", tasks="textclf_trec_fine")
    api.fault = lambda *_: completion("B", "length", {"B": 0.6, "a": 0.2, "A": 0.1})
    run = read_run(cells(mode="top_logprobs", ask_for="letters")[0].path)
    assert "B" in api.bodies[0]["messages"][0]["content"]
    assert run.scores[0][:2] == pytest.approx([math.log(0.1), math.log(0.6)])


def test_anthropics_responses_are_read(monkeypatch, tmp_path):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    blocks = [{"type": "thinking", "thinking": "Not food."}, {"type": "text", "text": "travel"}]
    body = {"content": blocks, "stop_reason": "end_turn", "usage": {"input_tokens": 7}}
    with serve(lambda *_: (200, body)) as url:
        settings = {"tasks": "textclf_demo", "mode": "generate", "limit": 2, "output": tmp_path}
        (cell,) = sweep(model="anthropic-chat", model_args=f"model=m,base_url={url}", **settings)
    run = read_run(cell.path)
    assert (run.pred.tolist(), run.columns["tokens_in"].tolist()) == ([3, 3], [7, 7])


def test_a_completions_server_scores_each_label_once(tiny_model, tmp_path):
    seen = []

    def complete(_, body):
        (tokens,) = body["prompt"]
        seen.append(tokens)
        logprobs = [-(token % 7) - 1.0 for token in [*tokens, 0]]
        found = {"token_logprobs": logprobs, "top_logprobs": [{"x": 0}] * len(logprobs)}
        return 200, {"choices": [{"index": 0, "logprobs": found}]}

    with serve(complete) as url:
        arguments = f"model={tiny_model},base_url={url},tokenizer_backend=huggingface"
        settings = {"model": "local-completions", "model_args": arguments}
        for limit in (2, 3):
            (cell,) = sweep(**settings, tasks="textclf_demo", limit=limit, output=tmp_path)
        assert len(seen) == 3 * 4
        samples = simple_evaluate(**settings, limit=3)["samples"]["textclf_demo"]
    scores = [[score for score, _ in sample["filtered_resps"]] for sample in samples]
    assert read_run(cell.path).scores.tolist() == scores


@pytest.mark.parametrize("model", ["local-completions", "gguf"])
@pytest.mark.parametrize("listed", [{"content": []}, None, "only what it wrote"])
def test_a_server_that_ignores_echo_gives_no_score(tiny_model, tmp_path, model, listed):
    if isinstance(listed, str):
        listed = {"token_logprobs": [-1.0], "top_logprobs": [{"x": -1.0}], "tokens": ["x"]}
        listed["text_offset"] = [0]
    with serve(
        lambda *_: (200, {"choices": [{"index": 0, "text": "x", "logprobs": listed}]})
    ) as url:
        arguments = f"model={tiny_model},base_url={url},tokenizer_backend=huggingface"
        settings = {"model": model, "model_args": arguments, "limit": 3}
        (cell,) = sweep(**settings, tasks="textclf_demo", output=tmp_path)
        assert ("--mode top_logprobs" in cell.error, cell.path.exists()) == (True, False)
        with pytest.raises(TextclfError, match="ignores `echo`"):
            simple_evaluate(**settings)


def test_scores_of_zero_that_an_earlier_release_stored_are_asked_again(tiny_model, tmp_path):
    def complete(_, body):
        logprobs = [-(token % 7) - 1.0 for token in [*body["prompt"][0], 0]]
        found = {"token_logprobs": logprobs, "top_logprobs": [{"x": 0}] * len(logprobs)}
        return 200, {"choices": [{"index": 0, "logprobs": found}]}

    with serve(complete) as url:
        arguments = f"model={tiny_model},base_url={url},tokenizer_backend=huggingface"
        settings = {"model": "local-completions", "model_args": arguments, "output": tmp_path}
        good = read_run(sweep(**settings, tasks="textclf_demo", limit=3)[0].path)
        write_run(decided(replace(good, scores=0 * good.scores)), good.path)
        with closing(sqlite3.connect(good.path.with_name("answers.sqlite"))) as store, store:
            store.execute("""UPDATE answers SET reply = '{"score": 0}'""")
        again = read_run(sweep(**settings, tasks="textclf_demo", limit=3)[0].path)
    assert again.scores.tolist() == good.scores.tolist()


@pytest.mark.parametrize("model", ["textclf_api", "local-chat-completions"])
@pytest.mark.parametrize("status", [200, 400, 401, 500])
def test_the_key_is_sent_and_reaches_nothing_else(
    api, flags, textclf, caplog, monkeypatch, model, status
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", api.url)
    caplog.set_level("DEBUG", "lm_eval")
    api.fault = lambda *_: (status, {"error": {"message": f"What is {KEY}?"}})
    code, output = textclf(*flags(model=model))
    with pytest.raises(Exception, match=str(status)) as caught:
        arguments = api.settings(model, "max_retries=1,num_concurrent=2")
        simple_evaluate(
            **arguments, options={"mode": "generate"}, limit=1, apply_chat_template=True
        )
    filtered, api.bodies = (400, {"error": {"code": "content_filter", "message": KEY}}), []
    api.fault = lambda body, _: filtered if body == api.bodies[0] else None
    assert (code, textclf(*flags(model=model))[0]) == (1, 0)
    api.fault = lambda *_: completion(f"Bad key: {KEY}")
    assert textclf(*flags("--shots=1", model=model))[0] == 0
    assert set(api.keys) == {f"Bearer {KEY}"}
    assert KEY not in output + caplog.text + str(caught.value)
    assert not any(
        KEY.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file()
    )


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("model=m", "needs model=NAME and base_url=URL"),
        ("model=m,base_url=localhost:8080/v1", "must begin with http"),
        ("model=m,base_url=http://127.0.0.1/v1/chat/completions", "must end before"),
        (f"model=m,base_url=http://127.0.0.1/v1,api_key={KEY}", "OPENAI_API_KEY"),
        (f"model=m,base_url=http://127.0.0.1/v1,key_env={KEY}", "must name an environment"),
        ("model=m,base_url=http://127.0.0.1/v1,temperature=1", "go in --gen_kwargs"),
        ("model=m,base_url=http://127.0.0.1/v1,num_concurrent=0", "num_concurrent"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_sent(textclf, arguments, said):
    command = "sweep", "--model=textclf_api", "--tasks=textclf_demo", "--mode=generate"
    status, output = textclf(*command, "--model_args", arguments)
    assert (status, said in output, KEY in output) == (2, True, False)


@pytest.mark.parametrize(
    ("model", "settings", "said"),
    [
        ("textclf_api", {"mode": "logprob"}, "--mode top_logprobs"),
        ("local-chat-completions", {"mode": "top_logprobs"}, "use --model textclf_api"),
        ("anthropic-chat", {"constrain": True}, "sends no JSON schema"),
    ],
)
def test_a_backend_refuses_what_it_cannot_do(cells, model, settings, said):
    with pytest.raises(TextclfError, match=said):
        cells(model, **settings)


def test_a_misspelt_limit_is_not_sent(api, flags, textclf):
    assert "did you mean 'max_tokens'" in textclf(*flags("--gen_kwargs=max_token=5"))[1]
    assert not api.bodies
