"""Runs in blocks, under lm-eval and in a sweep."""

import json
import logging
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
from scipy.special import log_softmax
from support.api import Api, completion
from support.harness import FakeLM, prompts, signature, simple_evaluate
from support.tasks import extended

from textclf_tasks import (
    Decision,
    Options,
    PromptPlan,
    TextclfError,
    load_task,
    measure,
    read_run,
    register_calibration,
    register_system,
    sweep,
)
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.lab.runs.record import write_run
from textclf_tasks.lab.systems.language_models import loading
from textclf_tasks.prompting.first_token import FirstToken
from textclf_tasks.prompting.replies import Reply
from textclf_tasks.spec.catalog import suite

DEMO = load_task("textclf_demo")
BLOCKS = {"items_per_block": 10}
pytestmark = pytest.mark.usefixtures("own_plugins")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load = loading.load_model
    monkeypatch.setattr(
        loading, "load_model", lambda name, *a: FakeLM() if name == "dummy" else load(name, *a)
    )


def plan_for(task=DEMO, shots=4, seed=1234, **options):
    return PromptPlan(task, Options.parse(task, options), shots, seed)


def swept(tasks="textclf_demo", **settings):
    (cell,) = sweep(model="dummy", tasks=tasks, **BLOCKS | settings)
    assert not cell.error
    return read_run(cell.path)


def outcomes(results, task="textclf_demo"):
    return [sample["score"] for sample in results["samples"][task]]


def test_each_block_has_its_own_shots_and_the_next_template():
    plan, sets = plan_for(**BLOCKS), []
    for number in range(10):
        fixed = plan_for(template=list(DEMO.templates)[number % 5], **BLOCKS)
        items = plan.items[10 * number : 10 * number + 10]
        assert list(map(plan.requests, items)) == list(map(fixed.requests, items))
        sets += set(map(plan.shots.for_item, items))
    assert len(sets) == len(set(sets)) == 10
    assert plan_for(seed=1, **BLOCKS).shots.for_item(plan.items[0]) != sets[0]


def test_with_no_shots_or_with_shots_for_each_item_only_the_templates_take_turns():
    for settings in ({"shots": 0}, {"sampler": "per_item"}):
        plan, plain = plan_for(**settings, **BLOCKS), plan_for(**settings, template="question")
        assert plan.requests(plan.items[75]) == plain.requests(plan.items[75])


@pytest.mark.slow
@pytest.mark.parametrize("name", suite("textclf_robust"))
def test_a_limit_is_a_prefix_and_no_shot_is_of_its_items_fold(real_data, name):
    plan = plan_for(load_task(name), 3)
    results = simple_evaluate(lm := FakeLM(), name, num_fewshot=3, limit=70)
    whole = {item.id: plan.requests(item)[0].context for item in plan.items[::-1]}
    assert list(prompts(results, name).items()) == list(whole.items())[::-1][:70]
    for item in plan.items:
        assert item.fold is None or item.fold not in {s.fold for s in plan.shots.for_item(item)}
    assert np.bincount(plan.blocks(plan.items).numbers).max() == 20
    block_of = {whole[item.id]: plan.shots.blocks[item.id] for item in plan.items[:70]}
    asked = [block for block, _ in groupby(block_of[context] for context, _ in lm.seen)]
    assert asked == sorted(set(asked))  # Each block's requests are together.


@pytest.mark.parametrize("name", suite("textclf_robust"))
@pytest.mark.parametrize("mode", ["generate", "top_logprobs"])
def test_every_word_of_every_template_is_read_as_its_class(real_data, name, mode):
    for method in plan_for(load_task(name), 0, mode=mode).methods:
        for label, word in zip(method.wording.classes, method.wording.scored_words, strict=True):
            row = method.reader.read([Reply(word, top=((word, -0.1), ("Sure", -3)))])
            assert (row["pred"] if "pred" in row else np.argmax(row["scores"])) == label


def test_listed_words_of_one_class_are_summed():
    top = tuple((token, np.log(p)) for token, p in {"art": 0.3, "car": 0.2, "sports": 0.2}.items())
    scores = FirstToken(["art", "sports", "cars"], [0, 1, 1]).read(Reply("art", top=top)).scores
    assert np.exp(scores) == pytest.approx([0.3, 0.4])


@pytest.mark.parametrize("shots", [0, 3])
@pytest.mark.parametrize(
    "options",
    [
        *({"calibration": name} for name in ("none", "contextual", "pmi", "batch", "log_batch")),
        *({"scoring": name} for name in ("per_char", "channel")),
    ],
    ids=str,
)
def test_lm_eval_and_a_sweep_agree_and_a_prior_is_that_of_the_items_prompt(shots, options):
    results = simple_evaluate(FakeLM(), options=BLOCKS | options, num_fewshot=shots, limit=64)
    run, scores = swept(shots=shots, limit=64, **options), results["results"]["textclf_demo"]
    assert str(run.signature) == signature(results)
    assert [each["pred"] for each in outcomes(results)] == run.pred.tolist()
    for metric in ("acc", "macro_f1", "auc_mu"):
        reported = scores[f"{metric},none"], scores[f"{metric}_stderr,none"]
        assert reported == pytest.approx(run.value_and_error(metric))
    if options.get("calibration") not in ("batch", "log_batch"):
        fixed = swept(shots=shots, limit=64, templates="synonyms", **options)
        np.testing.assert_array_equal(run.probabilities()[40:50], fixed.probabilities()[40:50])


@pytest.mark.parametrize(
    ("shots", "rows", "batch"),
    [
        (3, range(10, 20), range(10, 20)),
        (3, range(60, 64), [*range(10, 20), *range(60, 64)]),  # too small a block
        (0, range(10), [*range(10), *range(50, 60)]),
    ],
)
def test_log_batch_subtracts_the_mean_of_the_items_own_prompt(shots, rows, batch):
    run = swept(shots=shots, limit=64, calibration="log_batch")
    mean = log_softmax(run.scores[batch], axis=1).mean(axis=0)
    expected = log_softmax(run.scores[rows] - mean, axis=1)
    assert np.log(run.probabilities()[rows]) == pytest.approx(expected, abs=1e-5)


def test_a_users_calibration_keeps_the_name_that_a_later_one_of_ours_took():
    ours = swept(calibration="log_batch")
    register_calibration("log_batch", per_item=True)(lambda scores, prior: -scores)
    theirs = swept(calibration="log_batch")
    assert (theirs.signature.calibration, theirs.adjusted is None) == ("log_batch@1", False)
    assert read_run(ours.path).pred.tolist() == ours.pred.tolist() != theirs.pred.tolist()


def test_another_harness_gets_the_same_score_from_the_public_names(tmp_path):
    yaml = "templates: {cloze: {words: {food: [food, meals]}}}\nmetadata: {items_per_block: 10}"
    task, lm = extended(tmp_path, yaml), FakeLM()
    plan = plan_for(task, calibration="batch")
    scores = [plan.class_scores(i, [lm.score(*r) for r in plan.requests(i)]) for i in plan.items]
    description, blocks = plan.describe(plan.items), plan.blocks(plan.items)
    pred = Decision.of(description, blocks).predict(scores)
    run = swept(task.path, shots=4, calibration="batch")
    estimate = measure("acc", run.gold, pred, task.labels, blocks)
    assert (estimate.value, estimate.stderr) == run.headline
    with pytest.raises(TextclfError, match="this run has blocks"):
        Decision.of(description).predict(scores)


def test_a_schema_allows_the_words_of_the_items_own_template():
    def first_allowed(body, _):
        words = body["response_format"]["json_schema"]["schema"]["properties"]["label"]["enum"]
        return completion(json.dumps({"label": words[0]}))

    with Api(first_allowed).running() as api:
        settings = api.settings() | BLOCKS | {"mode": "generate", "constrain": True}
        (cell,) = sweep(tasks="textclf_demo", limit=50, **settings)
    assert read_run(cell.path).pred.tolist() == [0] * 50


def test_a_run_says_when_its_error_is_rough_and_what_its_ordering_costs(caplog):
    def said(**settings):
        caplog.clear()
        with caplog.at_level(logging.INFO, "lm_eval"):
            simple_evaluate(FakeLM(), **settings)
        return caplog.text

    rough = "rough error from 3 blocks, templates not reached: cloze, synonyms"
    assert (rough in said(limit=30, options=BLOCKS), "rough" in said(options=BLOCKS)) == (1, 0)
    ordered = BLOCKS | {"ordering": "local_entropy"}
    assert "2 blocks of textclf_demo: up to 128" in said(num_fewshot=2, limit=12, options=ordered)


def test_vllms_block_size_is_no_option_of_ours():
    assert Options.parse(DEMO, {"block_size": 16}) == Options.parse(DEMO)


@pytest.mark.parametrize("per_block", [True, False])
def test_a_baseline_gets_each_blocks_shots_or_the_report_says_that_it_did_not(per_block):
    seen = []

    @register_system("noting", per_block=per_block, seeded=False)
    def noting(job):
        seen.append(job.train.texts)
        return [0] * len(job.test)

    (cell,) = sweep(baselines=[{"baseline": "noting", "shots": 4}], tasks="textclf_demo", **BLOCKS)
    plan = plan_for(**BLOCKS) if per_block else plan_for()
    sets = dict.fromkeys(map(plan.shots.for_item, plan.items))
    assert seen == [[shot.text for shot in shots] for shots in sets]
    assert read_run(cell.path).signature.shots_per == ("block" if per_block else "run")
    assert ("one set of shots" in str(build_report(["runs"]).tables)) != per_block


def test_lm_evals_output_keeps_the_blocks(tmp_path):
    from lm_eval.loggers import EvaluationTracker

    results = simple_evaluate("dummy", options=BLOCKS, num_fewshot=2)
    tracker = EvaluationTracker(output_path=str(tmp_path / "out"))
    tracker.general_config_tracker.log_experiment_args("dummy", "", None, None, False)
    samples = results.pop("samples")
    tracker.save_results_aggregated(results, samples)
    without_samples = build_report(["out"]).boards[0].entries[0]
    tracker.save_results_samples("textclf_demo", samples["textclf_demo"])
    (run,), _ = load_runs(["out"])
    assert run.blocks.numbers.tolist() == [place // 10 for place in range(100)]
    assert run.headline == pytest.approx((without_samples.value, without_samples.error))
    assert run.auc_mu[0] == pytest.approx(without_samples.auc.value)


def test_verify_checks_the_blocks_and_predict_names_the_way(textclf, tiny_model):
    given = f"pretrained={tiny_model}"
    (cell,) = sweep(model_args=given, tasks="textclf_demo", shots=2, limit=30, **BLOCKS)
    assert "came out the same" in textclf("verify", "runs", "--rescore=9", "--model_args", given)[1]
    status, output = textclf("predict", cell.path, "texts.csv", "--output=labels.csv")
    assert (status, "use a run of textclf_demo with --items_per_block 0" in output) == (2, True)
    write_run(replace(read_run(cell.path), columns={"block": np.arange(30)}), cell.path)
    assert "its blocks are not those of its items" in textclf("verify", "runs")[1]
