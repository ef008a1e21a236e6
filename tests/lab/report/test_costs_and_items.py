"""What systems cost, the table of items, and rows that are one system."""

import json
import time
from dataclasses import replace

import pandas as pd
import pytest
import transformers
from sklearn.feature_extraction.text import CountVectorizer
from support.runs import make_run, save, trained_run

from textclf_tasks import load_corpus, load_task, read_run, register_system, sweep
from textclf_tasks.lab.analysis.costs import cheapest_in
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.runs.identity import Model
from textclf_tasks.lab.runs.run import RunDetails
from textclf_tasks.lab.systems.baselines.classical import _COUNTED

DEMO = load_corpus(load_task("textclf_demo"))


def costing(run, parameters, seconds=None, device="one"):
    timing = {"seconds_per_item": seconds, "device": device} if seconds else {}
    return replace(run, details=RunDetails(parameters, **timing))


def test_records_have_sizes_and_times_that_are_not_signed(tiny_model, encoders, tmp_path):
    baselines = ["naive_bayes", {"baseline": "embedding", "encoder": encoders["plain"]}]
    grid = {"tasks": "textclf_demo", "limit": 8, "shots": 0, "output": tmp_path}
    cells = sweep(model_args=f"pretrained={tiny_model}", baselines=baselines, **grid)
    model, bayes, embedding = runs = [read_run(cell.path) for cell in cells]
    texts = [each.original for split in ("train", "dev") for each in DEMO.items(split)]
    assert bayes.details.parameters == 4 * len(
        CountVectorizer(token_pattern=_COUNTED).fit(texts).vocabulary_
    )
    for run, place in ((model, tiny_model), (embedding, encoders["plain"])):
        assert (
            run.details.parameters == transformers.AutoModel.from_pretrained(place).num_parameters()
        )
    assert len({run.details.device for run in runs}) == 1
    assert all(run.details.seconds_per_item > 0 for run in runs)
    assert not any("second" in str(run.signature) for run in runs)


@pytest.mark.usefixtures("own_plugins")
def test_the_time_leaves_training_out(tmp_path, monkeypatch):
    clock = [1.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def classify(texts):
        clock[0] += 2 * len(texts)
        return [0] * len(texts)

    def train(job):
        clock[0] += 1000
        return classify

    register_system("fitted", fits=True)(train)
    register_system("whole")(lambda job: train(job)(job.test))
    register_system("told")(lambda job: (train(job), job.meter.ready(7))[0](job.test))
    cells = sweep(baselines=["fitted", "whole", "told"], tasks="textclf_demo", output=tmp_path)
    details = [read_run(cell.path).details for cell in cells]
    found = [(each.seconds_per_item, each.parameters) for each in details]
    assert found == [(2, None), (None, None), (2, 7)]


def test_the_cheapest_system_that_is_not_shown_to_be_worse_is_named(tmp_path, textclf):
    runs = [
        costing(make_run("large", 0.80), 10**9, 0.5),
        costing(make_run("small", 0.78), 10**7, 0.9),
        costing(make_run("tiny", 0.5), 10**3, 0.001),
        costing(make_run("elsewhere", 0.79), 10**8, 0.002, "another"),
        costing(trained_run("svm", 0.77), 10**8, 0.01),
    ]
    save(tmp_path, *runs)
    report = build_report([tmp_path])
    column = report.boards[0].tasks["textclf_demo"]
    by_size, by_time = cheapest_in(column)
    assert by_size[:4] == ("Parameters", "large", "small", 10**7)
    assert by_size.largest_loss == column.comparisons[1].gap.high > 0.02
    assert by_time[:4] == ("Milliseconds per item on one", "large", "svm (all data)", 10)
    assert by_time.largest_loss > 0.03
    (timed,) = (p.charts[0] for p in report.plots if "milliseconds" in p.title)
    assert set(timed.lines) == {"large", "small", "tiny", "svm (all data)"}
    output = " ".join(textclf("report", tmp_path, "--output", tmp_path / "page")[1].split())
    assert "not shown to be worse than large is small, at 10M. It may lose up to" in output
    rows = pd.read_csv(tmp_path / "page/leaderboard.csv").set_index("name")
    assert rows.device["elsewhere"] == "another" and rows.seconds_per_item["small"] == 0.9


def test_a_system_that_does_not_beat_the_majority_class_is_not_named(tmp_path):
    sizes = {"large": (0.45, 10**9), "guess": (0.25, 10), "small": (0.4, 10**6)}
    for name, (accuracy, size) in sizes.items():
        save(tmp_path, costing(make_run(name, accuracy, limit=20), size))
    column = build_report([tmp_path]).boards[0].tasks["textclf_demo"]
    assert not any(each.differs for each in column.comparisons)
    assert column.entries["guess"].value == column.majority
    assert [each.name for each in cheapest_in(column)] == ["small"]


def test_a_row_has_no_size_unless_all_its_runs_have(tmp_path):
    for name, sizes in {"a": (9, 9), "b": (5, 7), "c": (1, None)}.items():
        runs = (make_run(name, 0.8, shots=2, seed=seed) for seed in (1, 2))
        save(tmp_path, *map(costing, runs, sizes))
    (found,) = cheapest_in(build_report([tmp_path]).boards[0].tasks["textclf_demo"])
    assert (found.name, found.cost) == ("b", 7) and "not known for 1 of the rows" in str(found)


def test_the_table_of_items_has_each_runs_predictions(tmp_path, textclf):
    runs = {
        "a, 0-shot": make_run("a", 0.5),
        "'=b, 2-shot, seed 1": make_run("=b", 0.7, shots=2, limit=40),
        "'=b, 2-shot, seed 2": make_run("=b", 0.2, shots=2, limit=40, seed=2),
        "svm, all data": trained_run("svm", 0.9),
    }
    save(tmp_path / "runs", *runs.values())
    assert textclf("report", tmp_path / "runs", "--output", tmp_path)[0] == 0
    table, names = pd.read_csv(tmp_path / "items.csv"), load_task("textclf_demo").labels.names
    expected = [[item.id, item.text, item.label] for item in DEMO.items("test")]
    assert table[["id", "text", "gold"]].values.tolist() == expected
    assert set(table.columns[6:]) == set(runs)
    for name, run in runs.items():
        assert table[name].dropna().tolist() == [names[index] for index in run.pred]


def test_no_texts_leaves_every_text_out_of_every_file(tmp_path, textclf):
    save(tmp_path / "runs", make_run("a", 0.1, shots=4), trained_run("svm", 0.2))
    texts = [each.text[:25] for split in DEMO.names for each in DEMO.items(split)]
    for flags, is_quoted in (([], True), (["--no_texts"], False)):
        assert textclf("report", tmp_path / "runs", "--output", tmp_path / "page", *flags)[0] == 0
        files = {p.name: p.read_text() for p in (tmp_path / "page").rglob("*.*")}
        quoting = {name for name in files if any(text in files[name] for text in texts)}
        assert quoting == ({"index.html", "items.csv", "report.json"} if is_quoted else set())
    assert json.loads(files["report.json"])["runs"][0]["mistakes"]


@pytest.mark.parametrize(
    ("accuracy", "revision", "rows"), [(0.7, "abc", 1), (0.71, "abc", 2), (0.7, "", 2)]
)
def test_the_same_weights_are_one_row_if_every_prediction_is_equal(
    tmp_path, accuracy, revision, rows
):
    for backend, own in (("hf", 0.7), ("textclf_hf", accuracy)):
        save(tmp_path, replace(make_run("a", own), model=Model("a", backend, revision)))
    save(tmp_path, replace(make_run("a", 0.7), model=Model("twin", "hf", "def")))
    report = build_report([tmp_path])
    assert len(report.boards[0].systems()) == rows + 1
    assert any("it has one row" in note for note in report.notes) == (rows == 1)


def test_the_latex_caption_speaks_only_of_what_its_table_shows(tmp_path, textclf):
    def caption(*runs):
        save(tmp_path / "runs", *runs)
        textclf("report", tmp_path / "runs", "--output", tmp_path)
        return (tmp_path / "leaderboard.tex").read_text().partition(r"\label")[0].lower()

    alone = caption(make_run("a", 0.5, shots=2, mode="generate"))
    assert "standard error" in alone
    assert not any(word in alone for word in ("bold", "holm", "interval", "auc", "averaged"))
    assert "bold" in caption(make_run("b", 0.9, shots=2, mode="generate"))
