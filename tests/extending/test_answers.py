"""Requests go out in a file, and a model's answers come back through our parser."""

import itertools
import json
import random
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.api import FILTER, WORDS, Api, completion, prompt_of

from textclf_tasks import PromptPlan, TextclfError, load_task, parse_answer, read_run, sweep
from textclf_tasks.cli import exchange as prompts
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.prompting.replies import Reason

NUMBERS = itertools.count()
EXPIRED = {"code": "batch_expired", "message": "The completion window ended first."}
MESSAGES = "--prompts=messages", "--limit=8", "--shots=2"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path):
    return list(map(json.loads, Path(path).read_text().splitlines()))


def in_item_order(printed):
    items = PromptPlan(load_task("textclf_demo")).items
    lines = printed.splitlines()
    found = (next((line for line in lines if item.text in line), None) for item in items)
    return list(map(json.loads, filter(None, found)))


def write(path, rows):
    rows = random.Random(0).sample(rows, len(rows))
    Path(path).write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def response(line, answer=None):
    status, body = answer or Api()(line["url"], line["body"])
    wrapped = {"status_code": status, "request_id": "q", "body": body}
    return {
        "id": f"b{next(NUMBERS)}",
        "custom_id": line["custom_id"],
        "response": wrapped,
        "error": None,
    }


def imported():
    ((run,), _) = load_runs(["runs"])
    return run


@pytest.fixture
def batch(textclf):
    """Writes a batch, and returns its lines and a function that runs the printed `import`."""

    def out(*flags):
        given = "--prompts=batch", "--model=m", "--limit=20", "--output=in.jsonl", *flags
        status, printed = textclf("items", "textclf_demo", *given)
        assert status == 0, printed
        rest = shlex.split(printed.partition("ERRORS.jsonl")[2])
        return read("in.jsonl"), lambda *files: textclf("import", *files, *rest)

    return out


@pytest.mark.parametrize(
    "settings",
    [
        {"shots": 4, "gen_kwargs": "max_completion_tokens=9,reasoning_effort=none"},
        {"shots": 2, "items_per_block": 3, "system_instruction": "Be brief, 'please'."},
        {"shots": 2, "mode": "top_logprobs", "calibration": "contextual", "items_per_block": 5},
        {"shots": 2, "fewshot_as_multiturn": "false", "gen_kwargs": "temperature=None"},
    ],
    ids=str,
)
def test_a_batch_with_errors_is_sent_again_and_scores_as_the_live_run(batch, textclf, settings):
    lines, back = batch(*(f"--{key}={value}" for key, value in settings.items()))
    errors = [response(lines[1], (500, {"error": {"message": "Oops."}}))]
    errors += [{"custom_id": lines[2]["custom_id"], "response": None, "error": EXPIRED}]
    write("errors.jsonl", [*errors, response(lines[3], FILTER)])
    write("out.jsonl", [response(line) for line in lines[4:]])
    status, printed = back("errors.jsonl", "out.jsonl")
    assert (status, Path("runs").exists()) == (1, False)
    assert f"4 of {len(lines)} requests" in printed
    again = read(re.search(r"resend-\w+\.jsonl", printed)[0])
    assert again == lines[:4]
    write("more.jsonl", [response(line) for line in again])
    assert back("more.jsonl", "out.jsonl", "errors.jsonl")[0] == 0
    with Api().running() as api:
        (cell,) = sweep(**api.settings(), tasks="textclf_demo", limit=20, output="live", **settings)
    live, run = read_run(cell.path), imported()
    assert sorted(api.bodies, key=prompt_of) == sorted((e["body"] for e in lines), key=prompt_of)
    assert run.signature == live.signature
    for name in ("pred", "scores", "prior"):
        np.testing.assert_array_equal(getattr(run, name), getattr(live, name))
    np.testing.assert_array_equal(run.columns["tokens_in"], live.columns["tokens_in"])
    assert textclf("verify", "runs")[0] == 0
    assert textclf("answers", "runs")[0] == 0


def test_the_lines_have_the_documented_form_and_a_large_batch_is_split(batch, monkeypatch):
    from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming

    monkeypatch.setattr(prompts, "MAX_BATCH_LINES", 15)
    lines = batch("--constrain")[0] + read("in-2.jsonl")
    assert (len(read("in.jsonl")), len({line["custom_id"] for line in lines})) == (15, 20)
    for line in lines:
        assert list(line) == ["custom_id", "method", "url", "body"]
        assert (line["method"], line["url"]) == ("POST", "/v1/chat/completions")
        assert re.fullmatch(r"[\w-]{1,64}", line["custom_id"])
        assert line["body"].keys() <= CompletionCreateParamsNonStreaming.__annotations__.keys()
    monkeypatch.setattr(prompts, "MAX_BATCH_BYTES", 3000)
    for path in Path().glob("in*"):
        path.unlink()
    batch()
    assert max(path.stat().st_size for path in Path().glob("in*")) <= 3000
    assert sum(len(read(path)) for path in Path().glob("in*")) == 20


def test_a_prompt_that_is_refused_twice_is_invalid_and_an_outage_never_is(batch):
    lines, back = batch()
    write("out.jsonl", [response(line) for line in lines[2:]])
    for name in ("a.jsonl", "b.jsonl"):
        write(name, [response(lines[0], FILTER), response(lines[1], (503, {"error": "busy"}))])
    assert "2 of 20" in back("out.jsonl", "a.jsonl", "./a.jsonl")[1]
    write("copy.jsonl", read("a.jsonl") + read("out.jsonl"))
    assert "2 of 20" in back("a.jsonl", "copy.jsonl")[1]
    assert "The prompt was filtered" in back("a.jsonl", "b.jsonl")[1]
    assert "1 of 20" in back("out.jsonl", "a.jsonl", "b.jsonl")[1]
    write("c.jsonl", [response(lines[1])])
    assert back("out.jsonl", "a.jsonl", "b.jsonl", "c.jsonl", "--prices=1,2")[0] == 0
    assert sorted(imported().columns["invalid"]) == [0] * 19 + [Reason.REFUSED]
    assert imported().details.prices.stored == [1, 2]


def test_a_file_of_another_kind_or_run_is_refused(batch, textclf):
    lines, back = batch("--shots=2")
    write("out.jsonl", [response(line) for line in lines])
    assert "not a line of a batch's output" in back("in.jsonl")[1]
    for other in ("--template=question", "--gen_kwargs=max_tokens=3", "--sampler=random"):
        assert "options that you gave `items`" in back("out.jsonl", other)[1]
    write("other.jsonl", [response(lines[0], Api()("", lines[1]["body"] | {"logprobs": True}))])
    assert "two different answers" in back("out.jsonl", "other.jsonl")[1]
    assert not Path("runs").exists()
    for flags, said in (
        (["--template=question"], "--template needs --prompts"),
        (["--prompts=batch"], "--model NAME"),
        (["--prompts=text", "--mode=logprob"], "choose the mode generate"),
        (["--prompts=messages", "--mode=top_logprobs"], "--prompts batch"),
    ):
        assert said in textclf("items", "textclf_demo", *flags)[1]


@pytest.mark.parametrize("form", ["answers.jsonl", "answers.csv", "answers.parquet"])
def test_prose_is_read_by_our_parser_in_any_order(textclf, form):
    lines = in_item_order(textclf("items", "textclf_demo", *MESSAGES)[1])
    texts = [f"<think>travel?</think>It is about **{word}**,\nI think." for word in WORDS]
    texts += ["Not food.", "food or sports", "It may be food, but", ""]
    frame = pd.DataFrame({"ID": [line["id"] for line in lines], "Answer": texts})
    frame = frame.assign(finish_reason=["stop"] * 6 + ["MAX_TOKENS", "Stop"])[::-1]
    frame.to_json("answers.jsonl", orient="records", lines=True)
    frame.to_csv("answers.csv", sep=";", encoding="utf-8-sig", lineterminator="\r\n")
    frame.to_parquet("answers.parquet")
    assert textclf("import", form, "--task=textclf_demo", "--name=mine", *MESSAGES)[0] == 0
    run = imported()
    assert run.pred.tolist() == [0, 1, 2, 3, -1, -1, -1, -1]
    assert run.columns["invalid"][-2:].tolist() == [Reason.CUT_OFF, Reason.EMPTY]
    assert (run.signature.mode, run.signature.shots) == ("generate", 2)


def test_a_missing_answer_is_not_a_wrong_one(textclf):
    lines = list(map(json.loads, textclf("items", "textclf_demo", *MESSAGES)[1].splitlines()))
    answers = [None, "", *["food"] * 5]
    write("a.jsonl", [{"id": e["id"], "answer": a} for e, a in zip(lines, answers, strict=False)])
    status, printed = textclf("import", "a.jsonl", "--task=textclf_demo", "--name=x", *MESSAGES)
    assert (status, read(next(Path().glob("resend-*")))) == (1, [*lines[:2], lines[-1]])
    assert "2: the answer is empty" in printed


def test_an_error_is_sent_again_and_an_unknown_ending_or_model_is_named(textclf, batch):
    ids = [json.loads(e)["id"] for e in textclf("items", "textclf_demo", *MESSAGES)[1].splitlines()]
    for finish, said in (("error", "8 of 8 requests"), ("timeout", "unknown finish_reason")):
        write("a.jsonl", [{"id": each, "answer": "food", "finish_reason": finish} for each in ids])
        assert said in textclf("import", "a.jsonl", "--task=textclf_demo", "--name=x", *MESSAGES)[1]
    lines, back = batch()
    write("out.jsonl", [response(e, (200, completion("food")[1] | {"model": "x"})) for e in lines])
    assert "they are from x, not m" in back("out.jsonl")[1]


def test_plain_prompts_are_those_of_a_local_model(textclf, tiny_model):
    flags = "--prompts=text", "--limit=3", "--shots=2"
    lines = in_item_order(textclf("items", "textclf_demo", *flags)[1])
    assert lines[0]["prompt"] in textclf("show", "textclf_demo", "--shots=2", "--mode=generate")[1]
    assert lines[0]["settings"]["until"] == ["\n\n"]
    write("a.jsonl", [{"id": line["id"], "answer": " food\nText: sports"} for line in lines])
    assert textclf("import", "a.jsonl", "--task=textclf_demo", "--name=x", *flags)[0] == 0
    grid = {"tasks": "textclf_demo", "limit": 3, "shots": 2, "mode": "generate", "output": "live"}
    (cell,) = sweep(model_args=f"pretrained={tiny_model}", **grid)
    assert (imported().signature, set(imported().pred)) == (read_run(cell.path).signature, {0})


def test_the_parser_is_public():
    assert parse_answer("Clearly not bad: it's **good**.", ["good", "bad"]) == "good"
    assert parse_answer("good or bad", ["good", "bad"]) is None
    assert parse_answer("It seems good, but", ["good", "bad"], cut_off=True) is None
    assert parse_answer("bad\nReview: good", ["good", "bad"], chat=False) == "bad"
    with pytest.raises(TextclfError, match="list of the label words"):
        parse_answer("good", "good,bad")


def test_a_plan_gives_each_items_words_with_their_classes(real_data):
    plan = PromptPlan(load_task("textclf_trec_robust"))
    assert parse_answer("A person.", plan.words(plan.items[0])) == "HUM"
    assert len({tuple(plan.words(item)) for item in plan.items}) > 1


def test_a_key_that_an_answer_echoes_is_not_stored(textclf, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "k" * 10 + "0123456789")
    textclf("items", "textclf_demo", *MESSAGES, "--output=out.jsonl")
    write("in.jsonl", [{"id": row["id"], "answer": f"food {key}"} for row in read("out.jsonl")])
    assert textclf("import", "in.jsonl", "--task=textclf_demo", *MESSAGES, "--name=m")[0] == 0
    assert "food ***" in textclf("answers", "runs")[1]
    assert not any(key.encode() in path.read_bytes() for path in Path("runs").rglob("*.*"))
