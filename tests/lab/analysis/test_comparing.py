"""What can be compared is compared, and the reader is told how."""

import json
from pathlib import Path

import pytest
from support.runs import make_run, save

from textclf_tasks import read_run, sweep
from textclf_tasks.lab.report.contents import build_report

REWORDED = """
task: mine
class: !function textclf_tasks.harness.task.ClassificationTask
extends: textclf_demo
default_template: short
templates:
  short:
    prompt: "{text} CUE"
"""


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scores(report, board=0):
    (column,) = report.boards[board].tasks.values()
    return {name: pytest.approx(entry.value) for name, entry in column.entries.items()}


def test_compare_answers_for_two_models_or_two_shot_counts(textclf, tmp_path):
    save(tmp_path, make_run("a", 0.6), make_run("a", 0.7, shots=6), make_run("b", 0.62))
    _, output = textclf("compare", "a", "--shots", "6,0")
    assert "A - B: 10.0 [4.0, 16.0], p = 0.002 (exact McNemar). A is better." in output
    assert "not shown to differ" in textclf("compare", "a", "b", "--shots=0")[1]
    assert "pick with --shots" in textclf("compare", "a", "b")[1]
    save(tmp_path, make_run("c", 0.6, split="dev"))
    assert "different splits" in textclf("compare", "b", "c")[1]


def test_compare_cuts_a_trained_baseline_down_to_the_other_sides_items(textclf, tmp_path):
    textclf("baseline", "majority", "--tasks=textclf_demo", "--output", tmp_path)
    save(tmp_path, make_run("a", 1, limit=20))
    _, output = textclf("compare", tmp_path / "a", tmp_path / "majority", "--seed=5")
    assert "on 20 test items" in output
    assert "A - B: 75.0" in output


def test_a_larger_run_is_cut_and_its_batch_calibration_redone(textclf, tiny_model):
    def run(limit, output):
        settings = {"tasks": "textclf_demo", "calibration": "batch", "output": output}
        return read_run(
            sweep(model_args=f"pretrained={tiny_model}", limit=limit, **settings)[0].path
        )

    large = run(90, "large")
    # How few items it takes to move a prediction depends on the random weights.
    n, small = next(
        (n, each)
        for n in range(2, 12)
        if (each := run(n, f"small{n}")).pred.tolist() != large.pred[:n].tolist()
    )
    report = build_report(["large"], limit=n)
    assert report.breakdowns[0].run.pred.tolist() == small.pred.tolist()
    assert report.breakdowns[0].run.signature == small.signature
    assert f"first {n} items: 1. Batch calibration was redone" in report.notes[0]
    assert len(build_report(["large", f"small{n}"], limit=n).breakdowns) == 1
    _, output = textclf("compare", "large", f"small{n}")
    assert "A - B: 0.0" in output
    assert f"tested on the {n} that they share. Batch calibration was redone" in output


def test_a_reworded_task_pairs_with_its_base_and_can_be_its_template(textclf, tmp_path):
    Path("mine.yaml").write_text(REWORDED)
    save(tmp_path / "runs", make_run("a", 0.5), make_run("b", 0.9, "mine.yaml"))
    _, output = textclf("compare", "runs", "--task", "mine", "textclf_demo")
    assert "A - B: 40.0" in output
    assert "different wording" in output
    report = build_report(["runs"], reworded_as_templates=True)
    assert scores(report) == {"b": 0.9, "a": 0.5}
    assert "b ran mine/short; a ran instruction" in report.tables[0].footnotes[-1]
    assert "It ran other wording than a." in report.tables[0].verdict
    assert textclf("report", "runs", "--as_templates", "--output=report")[0] == 0
    assert " CUE" in Path("report/index.html").read_text()


def test_a_template_that_was_edited_and_reverted_shows_both_wordings(textclf, tmp_path):
    for text, score in ((REWORDED, 0.8), (REWORDED.replace("CUE", "OTHER CUE"), 0.2)):
        Path("mine.yaml").write_text(text)
        save(tmp_path / "runs", make_run("a", score, "mine.yaml"))
    Path("mine.yaml").write_text(REWORDED)
    assert scores(build_report(["runs"])) == {"a": 0.8, "a [earlier wording of short]": 0.2}
    _, output = textclf("compare", "runs", "--model", "a", "a [earlier wording of short]")
    assert "A - B: 60.0" in output
    assert "A: 80.0" in textclf("compare", "runs")[1]
    Path("mine.yaml").unlink()
    wordings = {"a [wording 1 of short]": 0.8, "a [wording 2 of short]": 0.2}
    assert scores(build_report(["runs"])) == wordings


def test_compare_takes_a_plain_name(textclf, tmp_path):
    save(tmp_path, make_run("org/Big", 0.7, mode="generate"), make_run("small", 0.5))
    for name in ("big", "org/Big", "Big [generate]"):
        assert "A - B: 20.0" in textclf("compare", ".", "--model", name, "small")[1]


@pytest.mark.parametrize(
    ("sides", "allowed", "status"),
    [("ab", 0, 1), ("ab", 45, 1), ("ab", 46, 0), ("ba", 0, 0)],
)
def test_fail_if_worse_needs_the_whole_interval(capsys, tmp_path, sides, allowed, status):
    from textclf_tasks.cli.main import main

    save(tmp_path, make_run("a", 0.3), make_run("b", 0.85))
    assert main(["compare", *sides, f"--fail_if_worse={allowed}", "--json"]) == status
    printed = json.loads(capsys.readouterr().out)
    assert (printed["format"], printed["failed"]) == (1, bool(status))
    assert abs(printed["comparisons"][0]["difference"]) == pytest.approx(0.55)


def test_the_whole_setting_is_chosen_on_dev_and_never_on_test(textclf, tmp_path):
    settings = {
        (0.9, 0.5): {"shots": 2, "mode": "generate"},
        (0.6, 0.95): {"shots": 0},
        (0.7, 0.8): {"shots": 4, "template": "cloze"},
    }
    for (dev, test), setting in settings.items():
        save(tmp_path, make_run("a", dev, split="dev", **setting), make_run("a", test, **setting))
    save(tmp_path, make_run("hosted", 0.7, mode="generate"))
    save(tmp_path, make_run("unchosen", 1), make_run("unchosen", 1, shots=1))
    textclf("baseline", "majority", "--tasks=textclf_demo", "--output=.")
    report = build_report(["."], choose_on_dev=True)
    assert scores(report) == {"hosted": 0.7, "a": 0.5, "majority": 0.25}
    assert "a: 2-shot, instruction, generate" in report.tables[0].footnotes[-1]
    assert any(
        note.startswith("unchosen on Demo is not ranked") for note in report.tables[0].footnotes
    )


def test_the_gate_does_not_pass_what_it_did_not_test(textclf, tmp_path):
    new, old = tmp_path / "new", tmp_path / "old"
    (record,) = save(new, make_run("a", 0.2))
    save(old, make_run("a", 0.9), make_run("a", 0.9, split="dev"))
    before = record.read_bytes()
    status, output = textclf("compare", "--json", record, "--fail_if_worse=2")
    assert (status, record.read_bytes()) == (2, before)
    assert "Both sides are the same runs" in output
    status, output = textclf("compare", new, old, "--fail_if_worse=90")
    assert (status, "Only one side has the dev items" in output) == (2, True)
    assert textclf("compare", new, old, "--fail_if_worse=90", "--split=test")[0] == 0
