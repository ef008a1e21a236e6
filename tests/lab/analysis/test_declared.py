"""A model's declared training on the data is marked wherever its score is shown."""

import pytest
from support.runs import make_run, save

from textclf_tasks.lab.analysis.declared import has_declared_training
from textclf_tasks.spec.catalog import builtin_paths, suite

pytestmark = pytest.mark.usefixtures("real_data")
FLAN, TREC = "google/flan-t5-base", "textclf_trec_robust"


@pytest.mark.parametrize(
    ("model", "datasets"),
    [
        (FLAN, {"mr", "sst1", "sst2", "trec"}),
        ("Flan-T5-XXL", {"mr", "sst1", "sst2", "trec"}),
        ("google-t5/t5-small", {"mr", "sst1", "sst2"}),
        ("google/t5-v1_1-small", set()),
        ("flan-t5/gpt2", set()),
    ],
)
def test_it_covers_every_task_of_the_datasets_and_no_other(model, datasets):
    runs = {task: make_run(model, 1, task, shots=1, limit=5) for task in builtin_paths()}
    marked = {task for task, run in runs.items() if has_declared_training(run)}
    assert marked == {task for task in runs if task.split("_")[1] in datasets}


def test_every_file_of_a_report_has_the_mark_on_the_tasks_and_their_mean(textclf, tmp_path):
    cells = [(task, shots) for task in suite() for shots in (0, 2)]
    for name, accuracy in ((FLAN, 0.9), ("other", 0.5)):
        save(tmp_path, *(make_run(name, accuracy, *cell, limit=40) for cell in cells))
    printed = textclf("report", tmp_path, "--output", folder := tmp_path / ".page")[1]
    assert "flan-t5-base was trained on some of this data." in " ".join(printed.split())
    page = (folder / "leaderboard.md").read_text("utf-8")
    rows = [line.split("|")[2:-1] for line in page.splitlines() if line.startswith("| flan")]
    assert ["§" in cell for cell in rows[0]] == [True, True, True, False, True, False, True]
    assert not any("§" in line for line in page.splitlines() if line.startswith("| other"))
    marks = {"*.tex": r"$^\S$", "ablation.md": "§", "*board.csv": "trained on this data"}
    marks |= dict.fromkeys(("plots/board-*.svg", "plots/*_trec.svg"), "flan-t5-base§")
    for pattern, mark in marks.items():
        assert {mark in path.read_text("utf-8") for path in folder.glob(pattern)} == {True}


def test_a_line_over_shots_has_the_mark(textclf, tmp_path):
    task = "textclf_trec_learning"
    save(tmp_path, *(make_run("mine", 0.5, task, shots, limit=40) for shots in (1, 4)))
    textclf("report", tmp_path, "--leaderboard", "--output", folder := tmp_path / ".page")
    assert "flan-t5-base§" in (folder / "plots" / "shots-1.svg").read_text("utf-8")


def test_the_other_commands_say_so_too(textclf, tmp_path):
    save(tmp_path, make_run(FLAN, 0.9, TREC, limit=40), make_run("mine", 0.5, TREC, limit=40))
    assert "trained on this data" in textclf("summary", tmp_path)[1]
    compared = textclf("compare", tmp_path, "--model", "flan-t5-base", "mine")[1]
    assert compared.count("trained on this data") == 1
    standing = textclf("report", tmp_path, "--model=mine", "--leaderboard")[1]
    assert (standing.count("§"), "§ Its makers trained it" in standing) == (3, True)


def test_no_gap_does_not_read_as_no_training(textclf, tmp_path):
    runs = (make_run(FLAN, 0.8, "textclf_sst2", limit=99, split=s) for s in ("train", "test"))
    save(tmp_path, *runs)
    printed = " ".join(textclf("compare", tmp_path, "--split=train,test")[1].split())
    assert "It was trained on this data. No gap is shown." in printed
