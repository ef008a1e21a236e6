"""The published leaderboard is what its records say."""

import runpy

import pytest
from support.manual import ROOT

from textclf_tasks.lab.report.data import score_rows

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("real_data")]
FOLDER = ROOT / "benchmarks" / "leaderboard"


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(FOLDER / "publish.py"))


@pytest.fixture(scope="module")
def report(script):
    return script["ranked"]()


def test_every_record_verifies(textclf):
    status, printed = textclf("verify", FOLDER / "runs", FOLDER / "neural")
    assert (status, f"Runs: {len(list(FOLDER.rglob('*.parquet')))} passed." in printed) == (0, True)


def test_every_ranked_row_has_all_six_tasks(script, report):
    for board in script["boards_of"](report):
        assert {entry.system for entry in board.mean.tested} == set(board.systems())
        assert {column.items.n for column in board.tasks.values()} == {500}


def test_the_exported_size_of_a_mean_is_that_of_its_largest_task(report):
    own = [r for r in score_rows(report) if (r["name"], r["shots"]) == ("nbsvm", None)]
    *tasks, mean = (row["parameters"] for row in own)
    assert mean == max(tasks) > tasks[0]


def test_the_tables_in_the_docs_are_those_of_the_records(script, report):
    tables = script["tables"](report)
    pages = [path.read_text("utf-8") for path in script["PAGES"]]
    assert [script["with_tables"](page, tables) for page in pages] == pages
    assert all(table in pages[1] for table in tables.values())
