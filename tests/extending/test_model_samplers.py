"""Samplers that choose shots by the model's own scores."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import log_softmax
from support.api import Api
from support.harness import FakeLM, prompts, simple_evaluate
from support.manual import blocks_of

from textclf_tasks import (
    TextclfError,
    load_task,
    read_run,
    register_sampler,
)

(EXAMPLE,) = (code for _, code in blocks_of("docs/reference/plugins.md") if "needs_model" in code)
TASK = load_task("textclf_demo")
WORDS = TASK.labels.names


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch, own_plugins):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(EXAMPLE)


def test_the_manuals_sampler_is_short_and_orders_shots_by_the_models_scores():
    assert len(EXAMPLE.splitlines()) < 20
    lm, options = FakeLM(), {"plugin": "mine.py", "sampler": "hardest_last", "template": "minimal"}
    results = simple_evaluate(lm, options=options, num_fewshot=5, limit=3)
    *shots, _ = next(iter(prompts(results).values())).split("\n\n")

    def probability(shot):
        context, _, word = shot.rpartition(" ")
        return log_softmax([lm.score(context, f" {each}") for each in WORDS])[WORDS.index(word)]

    assert len(shots) == 5
    assert shots == sorted(shots, key=probability, reverse=True)
    assert len(lm.seen) == len(set(lm.seen)) == 4 * (5 + 3)


def test_a_sweep_gives_what_lm_eval_gives_and_its_record_verifies(textclf, tiny_model, tiny_lm):
    options = {"plugin": "mine.py", "sampler": "hardest_last"}
    results = simple_evaluate(tiny_lm, options=options, num_fewshot=4, limit=6)
    model = "--plugin=mine.py", f"--model_args=pretrained={tiny_model}"
    grid = "--tasks=textclf_demo", "--shots=4", "--limit=6", "--samplers=hardest_last"
    assert "To do: 1" in textclf("sweep", *model, *grid, "--dry_run")[1]
    status, output = textclf("sweep", *model, *grid, "--baselines=naive_bayes")
    assert (status, "serves no baseline" in output) == (0, True)
    (run,) = map(read_run, Path("runs").glob("*/*4shot*.parquet"))
    logged = [sample["score"]["scores"] for sample in results["samples"]["textclf_demo"]]
    np.testing.assert_allclose(run.scores, logged, atol=1e-4)
    assert str(run.signature) == results["configs"]["textclf_demo"]["metadata"]["signature"]
    assert textclf("verify", "runs", "--rescore=3", *model)[0] == 0
    assert textclf("report", "runs", "--output=page")[0] == 0


def test_each_item_may_have_its_own_choice_which_is_paid_for_once():
    asked = []

    @register_sampler("surest", seeded=False, needs_model=True)
    def surest(pool, item, k, rng, score):
        asked.append(item.id)
        return [max(pool[:3], key=lambda shot: score([shot], [item.text]).max())]

    options = {"sampler": "surest", "calibration": "contextual"}
    results = simple_evaluate(FakeLM(), options=options, num_fewshot=1, limit=12)
    assert len({prompt.split("\n\n")[1] for prompt in prompts(results).values()}) > 1
    assert len(asked) == 12 + 1  # The first is asked again, to see that it has no state.


def test_the_model_scores_shots_with_the_labels_that_the_prompt_will_show():
    @register_sampler("probing", shared=True, needs_model=True)
    def probing(pool, item, k, rng, score):
        assert score(pool[:1], ["One.", "Two."]).shape == (2, 4)
        return pool[:1]

    lm = FakeLM()
    options = {"sampler": "probing", "shot_labels": "flipped"}
    simple_evaluate(lm, options=options, num_fewshot=1, limit=1)
    assert len({context.rpartition("\n\n")[0] for context, _ in lm.seen}) == 1


@pytest.mark.parametrize(
    ("function", "traits", "said"),
    [
        (lambda pool, item, k, rng, score: [], {}, "with needs_model=True"),
        (lambda pool, item, k, rng: [], {"needs_model": True}, "`score` too"),
        (lambda pool, item, k, rng: item.text, {"shared": True}, "`item` is None"),
    ],
)
def test_a_sampler_that_does_not_fit_its_declaration_is_told_so(function, traits, said):
    register_sampler("unfit", **traits)(function)
    with pytest.raises(TextclfError, match=said):
        simple_evaluate(FakeLM(), options={"sampler": "unfit"}, num_fewshot=1, limit=1)


@pytest.mark.parametrize(
    "call", ["pool[:1], 'a text'", "pool[:1], pool[1:3]", "['a'], ['b']", "['a']"]
)
def test_a_wrong_call_of_score_is_explained(call):
    @register_sampler("wrong", needs_model=True)
    def wrong(pool, item, k, rng, score):
        return eval(f"score({call})")

    with pytest.raises(TextclfError, match=r"score\(shots, texts\) takes a list"):
        simple_evaluate(FakeLM(), options={"sampler": "wrong"}, num_fewshot=1, limit=1)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("show textclf_demo", "only with such a model"),
        ("items textclf_demo", "only with such a model"),
        ("baseline naive_bayes --tasks=textclf_demo", "serves no baseline"),
        ("sweep --model=dummy --tasks=textclf_demo --mode=generate", "needs logprob mode"),
    ],
)
def test_where_no_model_can_score_it_says_so(textclf, command, said):
    flags = "--plugin=mine.py", "--sampler=hardest_last", "--shots=2"
    status, output = textclf(*command.split(), *flags)
    assert (status, said in output) == (2, True)


def test_a_server_is_not_sent_requests_that_no_budget_counted(textclf):
    with Api().running() as api:
        model = (f"--{key}={value}" for key, value in api.settings("local-completions").items())
        flags = "--plugin=mine.py", "--sampler=hardest_last", "--shots=2", "--tasks=textclf_demo"
        status, output = textclf("sweep", *model, *flags)
    assert (status, "needs a model in this process" in output, api.bodies) == (2, True, [])
