"""What `predict` could get wrong without a word."""

import csv
import json
import os
import re
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest

from textclf_tasks import sweep
from textclf_tasks.lab.own_data.predict.labeller import Labeller
from textclf_tasks.lab.report.contents import build_report


@pytest.fixture
def run(saved):
    return saved(baseline="naive_bayes")


def written(name="out.csv"):
    return list(csv.reader(Path(name).open(encoding="utf-8-sig", newline="")))


@pytest.mark.parametrize("first", ['id,"Customer\nname"', '"Row\nid",name'])
def test_a_header_may_hold_a_line_break(run, predict, first):
    Path("in.csv").write_text(f"{first},text,notes\n1,Ann,soup,\n2,Bob,a goal,\n")
    assert predict(run, output="out.csv")[0] == 0
    assert [row[1:3] for row in written()[1:]] == [["Ann", "soup"], ["Bob", "a goal"]]
    assert written()[0][2:5] == ["text", "notes", "prediction"]


@pytest.mark.parametrize("name", ["in.csv", "in.xlsx"])
def test_a_cell_that_spells_the_column_is_not_taken_for_the_header(run, predict, name):
    frame = pd.DataFrame({"part": ["title", "text", "title"], "message": ["a", "b", "c"]})
    frame.to_csv("in.csv", index=False)
    frame.to_excel("in.xlsx", index=False)
    status, output = predict(run, file=name)
    assert (status, "unknown column 'text'" in output, "look like rows" in output) == (2, 1, 1)


def test_a_plain_lists_texts_do_not_become_formulas(run, predict):
    Path("in.txt").write_text("=1+1\n- soup\n")
    flags = "--no_header", "--delimiter=none", "--plain_quotes", "--text=1"
    assert predict(run, *flags, file="in.txt", output="out.csv")[0] == 0
    assert [row[0] for row in written()[1:]] == ["'=1+1", "'- soup"]


def test_numbers_keep_their_values_in_valid_json(run, predict):
    line = '{"text": "soup", "a": 12345678901234567.89, "b": [1e400, 1.10, 0.5], "c": NaN}'
    Path("in.jsonl").write_text(line)
    for name in ("out.jsonl", "out.csv", "out.xlsx", "out.parquet"):
        assert predict(run, file="in.jsonl", output=name)[0] == 0
    text = Path("out.jsonl").read_text()
    assert text.startswith(line.replace("NaN}", "null"))
    assert json.loads(text, parse_float=Decimal)["a"] == Decimal("12345678901234567.89")
    assert written()[1][1] == pd.read_excel("out.xlsx", dtype=str).a[0] == "12345678901234567.89"


def test_it_starts_again_on_a_file_that_changed_but_kept_its_size_and_time(
    run, predict, monkeypatch
):
    path, call = Path("in.csv"), Labeller.__call__
    path.write_text("text\n" + "soup and bread\n" * 40)

    def dying(self, texts):
        if len(texts) < 32:
            raise KeyboardInterrupt
        return call(self, texts)

    with monkeypatch.context() as patched:
        patched.setattr(Labeller, "__call__", dying)
        assert predict(run)[0] == 130
    before = path.stat()
    path.write_text("text\n" + "goal and match\n" * 40)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "Starting again" in predict(run)[1]


@pytest.mark.parametrize("fresh", [0, 70])
def test_copies_of_training_rows_certify_nothing(textclf, predict, pets, fresh):
    pets(count=120)
    rows = pd.read_csv("pets.csv")
    clear = rows[~rows.text.str.endswith("?")]
    dev = pd.concat([rows.assign(text=rows.text.str.upper()), clear[:fresh].add(["x", ""])])
    dev.to_csv("dev.csv")
    textclf("new", "own", "--train=pets.csv", "--dev=dev.csv", "--test=dev.csv", "--keep_overlap")
    (cell,) = sweep(baselines=["tfidf_logreg"], tasks="own.yaml", split="dev")
    status, output = predict(cell.path, "--target_accuracy=0.95", file="pets.csv")
    said = "Of 70 dev items" if fresh else "too few items, 0 besides 120 copies"
    assert (status, said in output, "120" in output) == (0 if fresh else 2, True, True)
    assert "left out of dev: 120" in build_report(["runs"], target_accuracy=0.95).automation[0].note


def test_a_repeated_dev_text_counts_once(textclf, predict, pets):
    pets(count=120)
    pd.concat([pd.read_csv("pets.csv")[:7].add(["x", ""])] * 15).to_csv("dev.csv")
    textclf("new", "own", "--train=pets.csv", "--dev=dev.csv", "--test=dev.csv")
    for cell in sweep(baselines=["naive_bayes"], tasks="own.yaml", split="dev", shots=4):
        output = predict(cell.path, "--target_accuracy=0.9", file="pets.csv")[1]
        assert "too few items, 7 besides 98 copies" in output


def test_lines_above_a_lone_column_are_not_dropped_in_silence(run, predict, caplog):
    for name in ("in.txt", "in.csv"):
        Path(name).write_text("soup please\na late goal\ntext\nthe train\n")
    assert "A plain list takes" in predict(run, file="in.txt")[1]
    assert predict(run)[0] == 0 and "left out, from 'soup please'" in caplog.text


@pytest.mark.parametrize("orient", ["columns", "split", "index"])
def test_a_dataframes_own_index_is_kept(run, predict, orient):
    pd.DataFrame({"text": ["soup", "goal"]}, ["T-9", "T-2"]).to_json("in.json", orient=orient)
    assert predict(run, file="in.json", output="out.csv")[0] == 0
    assert [row[:2] for row in written()] == [["index", "text"], ["T-9", "soup"], ["T-2", "goal"]]


def test_a_folders_runs_are_listed_by_their_dev_scores(predict):
    sweep(baselines=["majority", "naive_bayes"], tasks="textclf_demo", split="dev,test")
    output = predict("runs")[1]
    assert ("by their dev scores;" in output, output.count("(dev)")) == (True, 2)
    sweep(baselines=["nbsvm"], tasks="textclf_demo")
    output = predict("runs")[1]
    assert "or by test where they have none" in output
    listed = re.findall(r"([\d.]+) on textclf_demo \((\w+)\)", output)
    assert [split for _, split in listed] == ["dev", "dev", "test"]
    assert float(listed[0][0]) >= float(listed[1][0])
