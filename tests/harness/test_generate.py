import itertools
import json

import pytest
from sklearn.metrics import f1_score
from support.harness import FakeLM, prompts, signature, simple_evaluate
from support.servers import serve

from textclf_tasks import TextclfError, read_run, sweep

GENERATE = {"mode": "generate"}


def test_invalid_answers_count_as_wrong_and_add_no_class():
    answers = itertools.cycle(
        ["**Food**", "sports or travel", "Answer: travel.", "?", "technology"]
    )
    results = simple_evaluate(FakeLM(write=lambda _: next(answers)), options=GENERATE)
    gold, pred = (
        [each["target"] for each in results["samples"]["textclf_demo"]],
        [0, -1, 3, -1, 2] * 20,
    )
    scores = results["results"]["textclf_demo"]
    assert scores["invalid_rate,none"] == 0.4
    assert scores["acc,none"] == sum(g == p for g, p in zip(gold, pred, strict=True)) / 100
    assert scores["macro_f1,none"] == pytest.approx(
        f1_score(gold, pred, labels=range(4), average="macro")
    )


def test_generation_shows_the_same_shots_and_lists_the_labels():
    flags = {"num_fewshot": 3, "limit": 4}
    scored = prompts(simple_evaluate(FakeLM(), options={"template": "minimal"}, **flags))
    written = prompts(
        simple_evaluate(FakeLM(write=str), options=GENERATE | {"template": "minimal"}, **flags)
    )
    request = "Answer with one of these labels and nothing else: food, sports, technology, travel."
    assert written == {item: f"{request}\n\n{prompt}" for item, prompt in scored.items()}


def test_gen_kwargs_reach_the_model_and_the_signature():
    lm = FakeLM(write=str)
    longer = simple_evaluate(lm, options=GENERATE, limit=1, gen_kwargs="max_gen_toks=99")
    assert lm.seen[0][1]["max_gen_toks"] == 99
    assert signature(longer) != signature(simple_evaluate(lm, options=GENERATE, limit=1))


def test_a_chat_api_runs_through_lm_eval_and_a_sweep(tmp_path):
    def chat(_, body):
        if not body["stop"]:  # as `transformers serve` does
            return 400, {}
        roles = [message["role"] for message in body["messages"]]
        answer = json.dumps({"label": body["messages"][1]["content"]})
        return 200, {
            "choices": [{"index": 0, "message": {"content": answer if len(roles) == 3 else ""}}]
        }

    with serve(chat) as url:
        arguments = f"model=m,base_url={url}/v1/chat/completions"
        flags = {"model_args": arguments, "limit": 8, "apply_chat_template": True}
        results = simple_evaluate(
            "local-chat-completions", options=GENERATE, num_fewshot=1, **flags
        )
        (cell,) = sweep(
            model="local-chat-completions",
            tasks="textclf_demo",
            shots=1,
            output=tmp_path,
            **flags,
            **GENERATE,
        )
        with pytest.raises(TextclfError, match='"mode": "generate"'):
            simple_evaluate("local-chat-completions", options={"mode": "logprob"}, **flags)
    run = read_run(cell.path)
    assert str(run.signature) == signature(results)
    assert run.headline[0] == results["results"]["textclf_demo"]["acc,none"] == 0.25
    assert run.scores is None
