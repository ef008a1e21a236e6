"""What a plug-in could get wrong without a word."""

import sys

import numpy as np
import pandas as pd
import pytest

from textclf_tasks import read_run, register_system, sweep

pytestmark = pytest.mark.usefixtures("own_plugins")


def run(function, folder):
    register_system("mine", seeded=False)(function)
    return sweep(baselines=["mine"], tasks="textclf_demo", limit=4, output=folder)[0]


@pytest.mark.parametrize("columns", [["Travel", "food", "technology", "sports"], [3, 0, 2, 1]])
def test_a_dataframe_of_scores_is_read_by_its_columns_names(tmp_path, columns):
    cell = run(lambda job: pd.DataFrame(np.eye(4), columns=columns), tmp_path)
    assert read_run(cell.path).pred.tolist() == [3, 0, 2, 1]


def test_columns_that_name_no_classes_are_refused(tmp_path):
    cell = run(lambda job: pd.DataFrame(np.eye(4), columns=list("abcd")), tmp_path)
    assert "name them food, sports, technology, travel" in cell.error


def test_a_sorted_dataframe_is_refused_and_one_column_holds_classes(tmp_path):
    cell = run(lambda job: pd.DataFrame(np.eye(4)).sort_values(0), tmp_path)
    assert "index is out of order" in cell.error
    cell = run(lambda job: pd.DataFrame({"label": ["travel", "food"] * 2}), tmp_path)
    assert read_run(cell.path).pred.tolist() == [3, 0, 3, 0]


def test_a_plug_in_that_exits_fails_its_cell(tmp_path):
    cell = run(lambda job: sys.exit(), tmp_path)
    assert (cell.status, "raised SystemExit" in cell.error) == ("failed", True)
