"""What is written from a user's data shows none of it unasked, and is whole or absent."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.own_data import by_hand, noise, save_rows
from support.runs import make_run, save

from textclf_tasks import load_corpus, load_task

# No file may grow past the size in the first argument, as on a disk that fills.
ON_A_FULL_DISK = """
import resource, sys
from textclf_tasks.cli.main import main
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
sys.exit(main(sys.argv[2:]))
"""


@pytest.fixture(autouse=True)
def own_task(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_rows("data.csv", noise(100))
    by_hand()


def files_in(folder):
    return {path: path.read_text() for path in Path(folder).rglob("*") if path.is_file()}


def on_a_full_disk(room, *arguments):
    pytest.importorskip("resource")
    command = [sys.executable, "-B", "-c", ON_A_FULL_DISK, str(room), *arguments]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ended.returncode == 2 and "Traceback" not in ended.stderr, ended.stderr
    return ended.stderr


def test_a_report_quotes_a_users_own_texts_only_when_asked(textclf):
    save(Path("runs"), make_run("m", 0.5, "own.yaml", shots=2), make_run("m", 0.5, shots=2))
    public = load_corpus(load_task("textclf_demo")).items("test")[-1].text
    for flags, quoting in (([], 0), (["--texts"], 3)):
        assert textclf("report", "runs", "--output=report", *flags)[0] == 0
        files = files_in("report")
        assert sum(any(t in each for t, _ in noise(100)) for each in files.values()) == quoting
        assert public in files[Path("report/items.csv")]
        assert ("make it with --texts" in files[Path("report/index.html")]) == (not flags)


def test_a_report_that_cannot_be_written_leaves_the_old_one_whole(textclf):
    save(Path("runs"), make_run("m", 0.5))
    textclf("report", "runs", "--output=report")
    before = files_in("report")
    on_a_full_disk(10_000, "report", "runs", "--output=report")
    assert files_in("report") == before


@pytest.mark.parametrize(("rows", "room"), [(1, 3000), (1500, 40_000)])
def test_a_workbook_that_cannot_be_written_is_an_error(textclf, rows, room):
    pytest.importorskip("openpyxl")
    textclf("baseline", "majority", "--tasks=own.yaml")
    save_rows("new.csv", noise(rows))
    said = on_a_full_disk(room, "predict", "runs", "new.csv", "--output=out.xlsx")
    assert "too large" in said or "disk full" in said
    assert not Path("out.xlsx").exists()


@pytest.mark.parametrize(("depth", "status"), [(99, 0), (600, 2)])
def test_json_is_labelled_up_to_a_depth_and_refused_beyond(textclf, depth, status):
    textclf("baseline", "majority", "--tasks=own.yaml")
    Path("new.jsonl").write_text(f'{{"text": "a", "more": {"[" * depth}1.10{"]" * depth}}}\n' * 2)
    ended, said = textclf("predict", "runs", "new.jsonl", "--output=out.json")
    assert ended == status
    if status:
        assert "line 1 is over the limit of 100 levels" in said
    else:
        assert len(json.loads(Path("out.json").read_text())) == 2
