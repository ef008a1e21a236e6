"""The published leaderboard is what its records say."""

import runpy

import pytest
from support.manual import ROOT

from textclf_tasks import load_corpus, load_task, read_run
from textclf_tasks.lab.analysis.standing import RECORDS
from textclf_tasks.lab.report.data import score_rows

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("real_data")]
FOLDER = ROOT / "benchmarks" / "leaderboard"
STORED = ROOT / "tests" / "released" / "leaderboard_0_3"


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(FOLDER / "publish.py"))


@pytest.fixture(scope="module")
def report(script):
    return script["ranked"]()


def test_every_record_of_a_current_task_verifies(textclf):
    current = [path for path in FOLDER.rglob("*.parquet") if "20ng" not in path.name]
    current += RECORDS.rglob("*.parquet")
    status, printed = textclf("verify", *current)
    assert (status, f"Runs: {len(current)} passed." in printed) == (0, True)


def test_the_records_of_20ngs_version_1_open_with_their_scores_and_its_gold_labels():
    gold = {item.id: item.label for item in load_corpus(load_task("textclf_20ng")).items("test")}
    runs = [read_run(path) for each in (FOLDER, STORED) for path in each.rglob("*20ng*.parquet")]
    for run in runs:
        assert run.signature.version == 1
        assert [run.description.labels.names[n] for n in run.gold] == [gold[i] for i in run.ids]
    of_gpt2 = {r.signature.shots: r for r in runs if r.model.name == "openai-community/gpt2"}
    assert [round(of_gpt2[shots].headline[0], 3) for shots in (0, 6)] == [0.569, 0.421]


def test_every_ranked_row_has_all_six_tasks(script, report):
    for board in script["boards_of"](report):
        assert {entry.system for entry in board.mean.tested} == set(board.systems())
        assert {column.items.n for column in board.tasks.values()} == {500}


def test_the_exported_size_of_a_mean_is_that_of_its_largest_task(report):
    own = [r for r in score_rows(report) if (r["name"], r["shots"]) == ("nbsvm", None)]
    *tasks, mean = (row["parameters"] for row in own if row["task"].endswith("_robust"))
    assert mean == max(tasks) > tasks[0]


def test_the_tables_in_the_docs_are_those_of_the_records(script, report):
    tables = script["tables"](report)
    pages = [path.read_text("utf-8") for path in script["PAGES"]]
    assert [script["with_tables"](page, tables) for page in pages] == pages
    assert all(table in pages[1] for table in tables.values())
