"""A text and its copies stay on one side of a split, and are one unit of every error."""

import json
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support.harness import FakeLM, simple_evaluate
from support.own_data import by_hand, noise, save_rows
from support.runs import make_run, save_as_of_0_3

from textclf_tasks import load_corpus, load_task, read_run, sweep
from textclf_tasks.lab.analysis.exposure import training_gaps
from textclf_tasks.lab.analysis.ranking import paired_test
from textclf_tasks.lab.analysis.scores import Entry
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.lab.runs.lookup import TaskLookup
from textclf_tasks.lab.runs.naming import system_names

BOTH = "train: train.csv, test: test.csv"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def texts(split, task="own.yaml"):
    return [each.text for each in load_corpus(load_task(task)).items(split)]


def trained(task="own.yaml", **settings):
    (result,) = sweep(baselines="tfidf_svm", tasks=task, output="runs", **settings)
    return read_run(result.path)


def error_over_texts(right, shown):
    return stats.sem([*dict(zip(shown, right, strict=True)).values()])


@pytest.mark.parametrize("old_key", ["", ", keep_copies_together: false"])
def test_copies_stay_on_one_side_and_count_once(old_key, textclf):
    save_rows("data.csv", noise(60) * 5)
    run = trained(by_hand(f"train: data.csv{old_key}"))
    assert not set(texts("test")) & set(texts("train") + texts("dev"))
    assert run.headline[0] < 0.8
    assert run.headline[1] == pytest.approx(error_over_texts(run.is_right, texts("test")))
    low, high = Entry("svm", [run]).interval
    assert high - low > 0.45
    assert textclf("verify", "runs")[0] == 0


def test_two_normal_forms_of_a_text_are_copies(textclf):
    rows = [(f"café numéro {n}", "ab"[n % 2]) for n in range(40)]
    forms = [
        (unicodedata.normalize(f, text), label) for text, label in rows for f in ("NFC", "NFD")
    ]
    save_rows("data.csv", forms)
    assert textclf("new", "own", "--train=data.csv")[0] == 0
    test, train = ({text.split()[-1] for text in texts(split)} for split in ("test", "train"))
    assert test and not test & train


def test_test_rows_that_copy_training_rows_are_left_out_unless_kept(textclf, caplog):
    save_rows("train.csv", train := noise(60))
    save_rows("test.csv", [(text.upper(), label) for text, label in train[:30]] + noise(30, 1))
    assert textclf("new", "own", "--train=train.csv", "--test=test.csv")[0] == 0
    assert "30 of the 60 test rows are copies of training rows, and are left out" in caplog.text
    assert set(texts("test")) == set(dict(noise(30, 1)))
    assert "overlap" not in str(trained().signature)
    textclf("new", "given", "--train=train.csv", "--test=test.csv", "--keep_overlap")
    signature = trained("given.yaml").signature
    assert signature.n == 60 and "overlap:kept" in str(signature)


def test_an_emoji_a_smiley_or_a_sign_tells_texts_apart():
    pairs = [("came 😀", "came 😡"), ("fine :)", "fine :("), ("sum +3", "sum -3"), ("a-1!", "A 1")]
    save_rows("train.csv", [(first, "a") for first, _ in pairs] + noise(20))
    save_rows("test.csv", [(second, "b") for _, second in pairs] + noise(2, 1))
    by_hand(BOTH)
    assert set(texts("test")) - set(dict(noise(2, 1))) == {"came 😡", "fine :(", "sum -3"}


def test_given_dev_rows_are_left_out_likewise():
    train, dev, test = (noise(20, seed) for seed in range(3))
    for name, rows in (("train", train), ("dev", dev + train), ("test", test + train)):
        save_rows(f"{name}.csv", rows)
    by_hand(f"{BOTH}, dev: dev.csv")
    assert (set(texts("dev")), set(texts("test"))) == (set(dict(dev)), set(dict(test)))


def test_it_stops_if_only_copies_are_left_of_a_class(textclf):
    save_rows("train.csv", train := noise(20))
    save_rows("test.csv", [train[0], ("new", "b")])
    status, said = textclf("new", "own", "--train=train.csv", "--test=test.csv")
    assert status == 2 and "no other row of 'a' is left" in said and "--keep_overlap" in said


def test_a_stored_run_opens_after_its_split_changed_and_resumes_with_the_key(textclf):
    save_rows("train.csv", train := noise(40))
    save_rows("test.csv", train[:20] + noise(20, 1))
    run = trained(by_hand(f"{BOTH}, keep_overlap: true"))
    unsigned = replace(run.description, signature=replace(run.signature, more=()))
    run.path.unlink()
    save_as_of_0_3(replace(run, description=unsigned), run.path.with_name("old.parquet"))
    assert [r.status for r in sweep(baselines="tfidf_svm", tasks="own.yaml", output="runs")] == [
        "kept"
    ]
    by_hand(BOTH)
    status, said = textclf("report", "runs")
    assert status == 0 and f"{100 * run.headline[0]:.1f}" in said


def test_an_earlier_releases_record_gets_its_copies_from_the_data():
    save_rows("train.csv", noise(20))
    save_rows("test.csv", noise(12, 1) * 5)
    run = make_run("m", 0.5, by_hand(BOTH))
    save_as_of_0_3(run, Path("runs/old.parquet"))
    (loaded,), _ = load_runs(["runs"])
    assert loaded.estimate("acc").units == 12


def test_lm_eval_counts_copies_once_and_still_logs_0_or_1():
    save_rows("train.csv", noise(20))
    save_rows("test.csv", noise(12, 1) * 5)
    by_hand(BOTH)
    results = simple_evaluate(FakeLM(), "own", folder=Path.cwd(), log_samples=True)
    samples = results["samples"]["own"]
    right = json.loads(json.dumps([each["acc"] for each in samples]))
    assert set(right) == {0, 1}
    expected = error_over_texts(right, [each["doc"]["text"] for each in samples])
    for name in ("acc", "score"):
        assert results["results"]["own"][f"{name}_stderr,none"] == pytest.approx(expected)


def coin(run, text_numbers, rng, rate):
    """The run, right on each text by chance."""
    is_right = (rng.random(len(run.ids)) < rate)[text_numbers[run.signature.split]]
    return replace(run, pred=np.where(is_right, run.gold, 1 - run.gold), scores=None)


@pytest.mark.parametrize(
    ("repeats", "rate"),
    [([25] * 30 + [1] * 970, 0.5), ([1000 // n for n in range(2, 600)], 0.85), ([5] * 200, 0.7)],
    ids=["some", "zipf", "all"],
)
def test_intervals_cover_and_tests_keep_their_level_with_many_copies(repeats, rate):
    rows = noise(len(repeats))
    save_rows("data.csv", [row for row, n in zip(rows, repeats, strict=True) for _ in range(n)])
    by_hand("train: data.csv, test_share: 0.45, stable_split: true")
    settings = {"tasks": "own.yaml", "shots": 2, "split": "test,train", "output": "runs"}
    made = (read_run(each.path) for each in sweep(baselines="majority", **settings))
    test, train = (run for run in made if run.signature.shots)
    rng, lookup, names, trials = np.random.default_rng(0), TaskLookup(), system_names([test]), 400
    numbers = {s: np.unique(texts(s), return_inverse=True)[1] for s in ("train", "test")}
    covered = differs = exposed = 0
    for _ in range(trials):
        first, second = (Entry(name, [coin(test, numbers, rng, rate)]) for name in "ab")
        covered += first.interval[0] <= rate <= first.interval[1]
        differs += paired_test(first, second)[0].p < 0.05
        (gap,) = training_gaps([coin(train, numbers, rng, rate), first.runs[0]], names, lookup)
        exposed += gap.comparison.differs
    assert covered / trials >= 0.93
    assert differs / trials <= 0.06 and exposed / trials <= 0.06
