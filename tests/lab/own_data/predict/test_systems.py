"""The system that labels a file is the run's."""

import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.api import Api, completion

from textclf_tasks import load_corpus, load_task
from textclf_tasks.lab.own_data.predict import label_file
from textclf_tasks.lab.runs.record import write_run
from textclf_tasks.lab.runs.run import RunDetails
from textclf_tasks.lab.sweeps.replay import Overrides, Replay
from textclf_tasks.lab.systems.baselines import classical
from textclf_tasks.lab.systems.language_models import model as local


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(label_file, "_FIRST_ROWS", 3)


def written(file="out.jsonl"):
    return [json.loads(line) for line in Path(file).read_text().splitlines()]


def assert_as_in(run):
    names, rows = np.array(run.description.labels.names), written()
    expected = [
        None if pred.min() < 0 else names[pred == 1].tolist() if pred.ndim else names[pred]
        for pred in run.pred
    ]
    assert [row["prediction"] for row in rows] == expected
    if run.scores is None:
        assert "confidence" not in rows[0]
        return
    sure = [row["confidence"] for row in rows]
    assert sure == pytest.approx(run.confidences(), abs=2e-4)
    assert np.ptp(sure) > 1e-3


@pytest.mark.parametrize(
    "settings",
    [
        {"calibration": "batch"},
        {"calibration": "contextual", "samplers": "random", "seeds": [7]},
        {"ordering": "global_entropy", "apply_chat_template": True},
        {"multilabel": True},
    ],
    ids=str,
)
def test_a_prompted_model_gives_the_runs_predictions(saved, predict, pets, tiny_model, settings):
    if settings.pop("multilabel", False):
        settings["tasks"] = pets(multilabel=True)
    arguments = f"pretrained={tiny_model}"
    run = saved(model_args=arguments, shots=2, limit=10, **settings)
    assert "not trusted to name a folder" in predict(run)[1]
    assert predict(run, "--model_args", arguments)[0] == 0
    assert_as_in(run)


@pytest.mark.parametrize(
    ("mode", "multilabel"), [("generate", False), ("top_logprobs", False), ("generate", True)]
)
def test_a_hosted_model_gives_them_and_only_a_server_that_the_user_names_is_asked(
    saved, predict, pets, mode, multilabel
):
    def answer(body, _):
        size = len(str(body["messages"]))
        if mode == "top_logprobs":
            return completion("food", top={"food": size % 10 / 20 + 0.01, "travel": 0.3})
        if multilabel:
            return completion(("yes", "no")[size % 2])
        return completion("I cannot say") if size % 3 == 0 else None

    with Api(answer).running() as api:
        task = pets(multilabel=True) if multilabel else "textclf_demo"
        words = {"ask_for": "words"} if mode == "top_logprobs" else {}
        run = saved(task, mode=mode, shots=2, limit=12, **api.settings(), **words)
        api.bodies.clear()
        flags = [f"--{key}={value}" for key, value in api.settings().items()]
        for given in ([], flags[:1], flags[1:]):
            status, printed = predict(run, *given)
            assert (status, api.bodies) == (2, [])
            assert "not trusted to name a server" in printed
        run.path.with_name("answers.sqlite").unlink()
        assert predict(run, *flags, "--max_requests=2")[0] == 2
        assert predict(run, *flags)[0] == predict(run, *flags, "--force")[0] == 0
    assert len(api.bodies) == run.pred.size
    assert_as_in(run)
    assert [bool(row["reason"]) for row in written()] == [each.min() < 0 for each in run.pred]


@pytest.mark.parametrize(
    ("multilabel", "settings"),
    [
        (False, {"baseline": "tfidf_svm"}),
        (False, {"baseline": "naive_bayes", "shots": 8, "max_words": 4, "samplers": "random"}),
        (True, {"baseline": "tfidf_logreg", "chains": True}),
        (True, {"baseline": "nbsvm", "split": "dev"}),
    ],
    ids=str,
)
def test_a_baseline_gives_them(saved, predict, pets, multilabel, settings):
    run = saved(pets(multilabel=True) if multilabel else "textclf_demo", **settings)
    assert predict("runs")[0] == 0
    assert_as_in(run)


def test_a_baseline_trains_once_for_all_the_batches(saved, predict, monkeypatch):
    run, fits, own = saved(baseline="tfidf_svm"), [], classical.tfidf_svm
    monkeypatch.setattr(classical, "tfidf_svm", lambda job: fits.append(job) or own(job))
    assert predict(run)[0] == 0
    assert len(fits) == 1


def test_a_cross_validated_item_keeps_its_fold_and_a_new_text_gets_the_dev_fold(
    real_data, saved, predict
):
    run = saved("textclf_mr", baseline="naive_bayes", shots=20, limit=30, items_per_block=0)
    assert predict(run)[0] == 0
    assert_as_in(run)
    dev = saved(
        "textclf_mr", baseline="naive_bayes", shots=20, limit=30, items_per_block=0, split="dev"
    )
    pd.read_csv("in.csv")["text"].str.upper().to_csv("in.csv", index=False)
    assert predict(run, "--force")[0] == 0
    assert_as_in(dev)


PLUGIN = """
from textclf_tasks import register_calibration, register_system

@register_system("by_length")
def by_length(job):
    return [len(text) % 4 for text in job.test]

@register_calibration("centred")
def centred(scores, prior):
    return scores - scores.mean(axis=0)
"""


def test_a_plug_ins_system_runs_and_a_calibration_that_cannot_be_frozen_is_refused(
    textclf, saved, predict, tiny_model, own_plugins
):
    Path("mine.py").write_text(PLUGIN)
    textclf("baseline", "by_length", "--tasks=textclf_demo", "--plugin=mine.py")
    run = saved(baseline="by_length")
    assert predict(run)[0] == 0
    assert_as_in(run)
    arguments = f"pretrained={tiny_model}"
    run = saved(model_args=arguments, calibration="centred", limit=4)
    assert "freeze=FUNCTION" in predict(run, "--force", "--model_args", arguments)[1]


def test_it_says_what_is_no_longer_as_in_the_run(saved, predict, pets, tiny_model):
    shutil.copytree(tiny_model, "model")
    run = saved(pets(), model_args="pretrained=model", limit=2)
    Path("model").rename("moved")
    flags = "--model_args=pretrained=moved", "--force"
    assert predict(run, *flags)[0] == 0
    assert "run: the dtype" in predict(run, f"{flags[0]},dtype=bfloat16", "--force")[1]
    for file, old, new in (
        ("moved/config.json", "{", "{ "),
        ("pets.csv", "Pet 1:", "Pet one:"),
        ("pets.yaml", "Text: ", "Pet: "),
    ):
        Path(file).write_text(Path(file).read_text().replace(old, new))
    changed = "the model's weights, the task's labelled data, the task's wording"
    status, printed = predict(run, *flags)
    assert status == 2
    assert changed in printed
    status, printed = predict(run, *flags, "--accept_changes")
    assert status == 0
    assert changed in printed


def test_a_record_cannot_ask_for_remote_code(saved, tiny_model, monkeypatch):
    run = saved(model_args=f"pretrained={tiny_model}", limit=2)
    asked = {"trust_remote_code": "True", "attn_implementation": "someone/kernel"}
    generation = {"custom_generate": "someone/code", "trust_remote_code": "True", "top_k": "3"}
    model = replace(run.model, name="someone/model", revision="0" * 40, arguments=asked)
    run = replace(run, model=model, details=RunDetails(gen_kwargs=generation))
    monkeypatch.setattr(local.LocalModel, "_identify", lambda _: model)
    settings = Replay(run).cell(load_task("textclf_demo"), Overrides(), Path()).system._settings
    assert settings.arguments.keys() == {"pretrained", "revision", "dtype"}
    assert settings.generation == {"top_k": 3}


def test_a_folder_of_several_systems_lists_them_best_first(saved, predict):
    worse, better = saved(baseline="majority"), saved(baseline="tfidf_svm")
    status, printed = predict("runs")
    assert status == 2
    assert printed.index(str(better.path)) < printed.index(str(worse.path))


def test_of_runs_before_and_after_the_data_grew_the_one_on_todays_data_is_meant(
    saved, predict, pets
):
    saved(pets(), baseline="tfidf_logreg")
    Path("pets.csv").write_text(Path("pets.csv").read_text() + "One more kitten,cats\n")
    run = saved("pets.yaml", baseline="tfidf_logreg")
    assert predict("runs")[0] == 0
    assert_as_in(run)


def test_text_columns_with_the_tasks_names_may_come_in_any_order(textclf, predict, pets):
    pets()
    pd.read_csv("pets.csv").assign(title="kitten " * 5).to_csv("in.csv")
    textclf("new", "two", "--train=in.csv", "--text=text", "--text=title")
    textclf("baseline", "tfidf_logreg", "--tasks=two.yaml", "--shots=6", "--max_words=4")
    assert (
        predict("runs")[0]
        == predict("runs", "--text=Title", "--text=text", output="b.jsonl")[0]
        == 0
    )
    assert written("b.jsonl") == written()


def test_a_target_marks_rows_by_the_dev_run_and_the_report_agrees(textclf, saved, predict, pets):
    task = pets(count=1400)
    run = saved(task, baseline="tfidf_logreg")
    status, printed = predict(run, "--target_accuracy=0.95")
    assert status == 2
    assert "needs a run with --split dev" in textclf("report", "runs", "--target_accuracy=.95")[1]
    assert textclf(*shlex.split(printed.splitlines()[-1])[1:])[0] == 0
    assert predict(run, "--target_accuracy=0.95")[0] == 0
    rows, items = pd.DataFrame(written()), load_corpus(load_task(task)).items("test")
    taken, is_right = (
        rows.decision == "automatic",
        rows.prediction == [each.label for each in items],
    )
    assert is_right.mean() < 0.9 < 0.95 <= is_right[taken].mean()
    assert 0.6 < taken.mean() < 0.8
    assert rows.confidence[taken].min() >= rows.confidence[~taken].max()
    assert textclf("report", "runs", "--target_accuracy=0.95", "--output=page", "--limit=9")[0] == 0
    (share,) = json.loads(Path("page/report.json").read_text())["automation"]
    assert share["test_share"] == pytest.approx(taken.mean(), abs=0.05)
    assert share["test_items"] == round(share["test_share"] * len(items))
    table = Path("page/leaderboard.md").read_text().partition("what needs no review at 95%")[2]
    assert f"| {share['test_items']} |" in table
    assert "only with 299 valid answers" in predict(run, "--force", "--target_accuracy=0.99")[1]
    assert "such as 0.95" in predict(run, "--force", "--target_accuracy=95")[1]


def test_a_target_is_refused_where_no_threshold_is_shown_or_gold_labels_are_false(
    saved, predict, pets
):
    dev = saved(pets(count=700), baseline="majority", split="dev")
    assert "no threshold can be shown" in predict(dev, "--target_accuracy=0.9")[1]
    write_run(replace(dev, gold=dev.pred), dev.path)
    assert "gold labels are not the data's" in predict(dev, "--target_accuracy=0.9")[1]
    assert not Path("out.jsonl").exists()
