"""What `predict` reads and writes."""

import csv
import json
import os
from datetime import datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from filelock import FileLock

from textclf_tasks.lab.own_data.predict import label_file
from textclf_tasks.lab.own_data.predict.labeller import Labeller

ROWS = [
    ["007", 'a "kitten"\npurrs', "=1+1"],
    ["8", " ", "é;,"],
    ["", "", ""],
    ["9", "trout swims", "-4"],
]
HEADER = ["id", "Text", "note"]


@pytest.fixture
def run(saved, pets):
    record = saved(pets(), baseline="tfidf_logreg")
    with open("in.csv", "w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([["Export"], HEADER, *ROWS, [], ["", "", ""]])
    return record


def test_a_csv_keeps_its_rows_and_cells_and_only_our_text_is_escaped(run, predict):
    status, printed = predict(run, output="out.csv")
    assert status == 0
    assert "No prediction for 2 of the 4: the text is empty" in printed
    with open("out.csv", encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file, delimiter=";")
    assert header == ["\ufeffid", "Text", "note", "prediction", "confidence", "reason"]
    assert [row[:3] for row in rows] == [[cell.strip() for cell in row] for row in ROWS]
    assert [row[3] for row in rows] == ["cats", "", "", "'=fish"]
    assert [(bool(row[4]), bool(row[5])) for row in rows[:2]] == [(True, False), (False, True)]
    assert sorted(os.listdir()) == ["in.csv", "out.csv", "pets.csv", "pets.yaml", "runs"]


@pytest.mark.parametrize("ending", ["xlsx", "json", "jsonl", "parquet"])
def test_each_format_holds_the_same_and_is_read_again(run, predict, ending):
    name = f"out.{ending}"
    assert predict(run, output=name)[0] == predict(run, file=name, output="again.csv")[0] == 0
    again = pd.read_csv("again.csv", dtype=str, keep_default_na=False)
    assert list(again)[:3] == HEADER
    assert list(again["id"]) == [row[0] for row in ROWS]
    assert list(again["note"]) == ["'=1+1", "é;,", "", "-4"]
    assert list(again["prediction"]) == list(again["prediction_2"]) == ["cats", "", "", "'=fish"]


def test_types_survive_in_a_workbook_a_parquet_file_and_json(run, predict):
    frame = pd.DataFrame({"n": [1, 2], "text": ["trout", None], "at": [datetime(2024, 1, 2)] * 2})
    frame.to_excel("in.xlsx", index=False)
    frame.to_parquet("in.parquet")
    for ending, read in (("xlsx", pd.read_excel), ("parquet", pd.read_parquet)):
        assert predict(run, file=f"in.{ending}", output=f"out.{ending}")[0] == 0
        pd.testing.assert_frame_equal(read(f"out.{ending}").iloc[:, :3], read(f"in.{ending}"))
    cell = openpyxl.load_workbook("out.xlsx").active["D2"]
    assert (cell.value, cell.data_type) == ("=fish", "s")
    records = [{"a": {"body": "puppy barks"}, "n": 1.5}, {"a": {"body": [1]}}, {"more": None}]
    Path("in.json").write_text(json.dumps(records))
    assert predict(run, "--text=a.body", file="in.json", output="out.json")[0] == 0
    rows = json.loads(Path("out.json").read_text())
    assert [dict(list(row.items())[:-3]) for row in rows] == records
    assert [row["reason"] for row in rows] == [
        None,
        "the text must be a plain value",
        "the text is empty",
    ]


def test_it_replaces_no_input_and_no_other_file_unasked(run, predict):
    os.link("in.csv", "link.csv")
    Path("old.csv").write_text("mine")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for output in ("in.csv", "link.csv", "pets.csv", run.path):
        assert "is an input" in predict(run, "--force", output=output)[1]
    assert "--force" in predict(run, output="old.csv")[1]
    assert "choose from: .csv" in predict(run, output="out.txt")[1]
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_a_fault_in_the_file_stops_it_before_any_work(run, predict, monkeypatch):
    monkeypatch.delattr(Labeller, "__call__")
    Path("in.csv").write_text("text\n" + "fine\n" * 100 + "bell \a\n")
    assert "line 102: an .xlsx file cannot hold" in predict(run, output="out.xlsx")[1]
    assert "unknown column 'body'" in predict(run, "--text=body")[1]
    assert "once for each text column" in predict(run, "--text=a", "--text=b")[1]


@pytest.mark.parametrize("is_edited", [False, True])
def test_it_goes_on_after_a_kill_unless_the_file_has_changed(run, predict, monkeypatch, is_edited):
    texts = [f"{('kitten', 'puppy', 'trout')[n % 3]} {n}" for n in range(50)]
    Path("in.csv").write_text("\n".join(["text", *texts]))
    predict(run, output="whole.csv")
    asked, own = [], Labeller.__call__

    def interrupted(self, batch):
        if len(asked) == 20 and not Path("killed").exists():
            Path("killed").touch()
            raise KeyboardInterrupt
        asked.extend(batch)
        return own(self, batch)

    monkeypatch.setattr(Labeller, "__call__", interrupted)
    monkeypatch.setattr(label_file, "_FIRST_ROWS", 10)
    monkeypatch.setattr(label_file, "_MAX_ROWS", 10)
    assert predict(run, output="out.csv")[0] == 130
    assert not Path("out.csv").exists()
    (journal,) = Path().glob(".out.csv*/*.rows")
    with FileLock(journal.with_name("lock")):
        assert "another command" in predict(run, output="out.csv")[1]
    journal.write_bytes(journal.read_bytes() + b"half")
    if is_edited:
        Path("in.csv").write_text(Path("in.csv").read_text() + "\n")
    assert predict(run, output="out.csv")[0] == 0
    assert asked == texts[: 20 * is_edited] + texts
    assert Path("out.csv").read_bytes() == Path("whole.csv").read_bytes()


def test_a_repeated_header_gets_no_label(run, predict):
    Path("in.csv").write_text("id,text\n1,kitten\nid,text\n2,puppy\n")
    assert "1 of the 3: it repeats the header" in predict(run)[1]
