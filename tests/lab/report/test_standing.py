"""`report --leaderboard`, against the records that ship."""

import re
from dataclasses import replace

import pytest
from support.runs import make_run, save

from textclf_tasks import read_run
from textclf_tasks.lab.analysis.standing import RECORDS
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.runs.identity import Model
from textclf_tasks.spec.catalog import suite

pytestmark = pytest.mark.usefixtures("real_data")
TREC = "textclf_trec_robust"


def stored(task=TREC, shots=6):
    (path,) = (RECORDS / "openai-community_gpt2").glob(f"{task}-{shots}shot-*")
    return read_run(path)


@pytest.mark.parametrize(("limit", "shared"), [(200, 200), (700, 500)])
def test_all_are_ranked_on_the_items_that_they_share(textclf, tmp_path, limit, shared):
    task = "textclf_mr_robust"
    save(tmp_path, *(make_run("mine", 1, task, shots=6, limit=n) for n in (5, limit)))
    status, output = textclf("report", tmp_path, "--leaderboard")
    assert (status, f"on the {shared} items that they share" in output) == (0, True)
    assert re.search(r"^> mine +100\.0\* \(1\)$", output, re.MULTILINE)
    assert re.search(rf"^gpt2 +{100 * stored(task).is_right[:shared].mean():.1f} ", output, re.M)


@pytest.mark.parametrize("models", [1, 30])
def test_the_terminal_gets_under_forty_lines(textclf, tmp_path, models):
    tasks = suite("textclf_robust")[: 6 if models == 1 else 1]
    for task, shots in ((task, shots) for task in tasks for shots in (0, 6)):
        run = make_run("", 0.5, task, shots=shots, limit=100)
        save(tmp_path, *(replace(run, model=Model(f"mine {n}", "fake")) for n in range(models)))
    save(tmp_path, make_run("mine 0", 0.5, TREC, shots=3, limit=20))
    status, output = textclf("report", tmp_path, "--leaderboard", "--output", tmp_path / ".page")
    assert (status, len(output.splitlines()) < 40, output.count("> mine 0 ")) == (0, True, 2)
    assert ("Suite mean" in output) == (models == 1)
    assert TREC in output.partition("Left out: ")[2]


def test_written_answers_are_ranked_with_the_scored_ones(tmp_path):
    save(tmp_path, make_run("hosted", 0.99, TREC, mode="generate"))
    tested = build_report([tmp_path], leaderboard=True).boards[0].tasks[TREC].tested
    assert (tested[0].system, len(tested) > 10) == ("hosted [generate]", True)


def test_a_users_run_of_one_of_our_models_takes_its_row(textclf, tmp_path):
    save(tmp_path, replace(make_run("", 0.9, TREC, shots=6), model=stored().model))
    output = textclf("report", tmp_path, "--leaderboard")[1]
    assert re.findall(r"^(> )?gpt2 +[\d.]+", output, re.M) == ["> "]
    assert "your gpt2 has 90.0" in " ".join(output.split())


def test_a_learning_task_is_ranked_at_its_own_shots(textclf, tmp_path):
    task = "textclf_trec_learning"
    save(tmp_path, *(make_run("mine", 0.99, task, shots=shots, limit=200) for shots in (2, 4)))
    output = " ".join(textclf("report", tmp_path, "--leaderboard")[1].split())
    assert "> mine 99.0* (1)" in output and "SmolLM2-1.7B-Instruct" in output
    assert f"Left out: {task} at 2 shots." in output
    assert f"; {task} at 1, 4 or 16 shots" in output
    assert "the robust tasks at 0 or 6 shots" in output


def test_a_users_curve_is_named_however_low_it_lies(tmp_path):
    task = "textclf_trec_learning"
    save(tmp_path, *(make_run("mine", 0.01, task, shots=shots, limit=100) for shots in (1, 4)))
    (chart,) = build_report([tmp_path], leaderboard=True).plots[0].charts
    assert "mine" in chart.named and len(chart.named) < len(chart.lines)


def test_a_limit_is_the_only_count_of_items_that_the_notes_give(tmp_path):
    save(tmp_path, make_run("mine", 0.5, TREC, shots=6, limit=60))
    notes = " ".join(build_report([tmp_path], leaderboard=True, limit=40).notes)
    assert re.findall(r"(\d+) items", notes) == ["40"]


def test_runs_that_it_cannot_place_get_the_command_that_would_do(textclf, tmp_path):
    save(tmp_path, make_run("mine", 0.5, "textclf_trec"))
    status, output = textclf("report", tmp_path, "--leaderboard")
    assert (status, "lm_eval --tasks textclf_robust --num_fewshot 6" in output) == (2, True)
