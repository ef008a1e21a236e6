"""An ablation's table and figure, and choosing rows by their options."""

from itertools import product

import pandas as pd
import pytest
from support.runs import make_run, save, trained_run

from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.report.figure import Layout, _figure

SETTINGS = list(product("ab", ("balanced", "random"), ("none", "log_batch")))


def accuracy(model, sampler, calibration, shots):
    gains = {"b": 0.3, "random": 0.02 if shots else 0, "log_batch": 0.1}
    return 0.2 + shots / 20 + sum(gains.get(each, 0) for each in (model, sampler, calibration))


def run(model, sampler, calibration, shots):
    score, options = accuracy(model, sampler, calibration, shots), {"calibration": calibration}
    return make_run(model, score, shots=shots, sampler=sampler, **options)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ablation")
    save(folder, *(run(*each, shots) for each in SETTINGS for shots in (0, 1, 4)))
    return folder


def test_the_settings_that_vary_are_its_rows_and_the_shots_its_columns(runs, textclf, tmp_path):
    status, output = textclf("report", runs, "--output", tmp_path)
    assert (status, len(output.splitlines()) < 20) == (0, True)
    lines = (tmp_path / "ablation.md").read_text().splitlines()
    assert lines[2] == "| Model | Sampler | Calibration | 0 shots | 1 shot | 4 shots |"
    assert lines[6].startswith("| a | random | none | 20.0 \u00b14.0 | 27.0 \u00b14.5 | 42.0")
    table = pd.read_csv(tmp_path / "ablation.csv", keep_default_na=False)
    expected = [accuracy(*each, shots) for each in SETTINGS for shots in (0, 1, 4)]
    assert table.score.tolist() == pytest.approx(expected)
    latex = (tmp_path / "ablation.tex").read_text()
    (caption,) = (line for line in latex.splitlines() if line.startswith(r"\caption"))
    assert latex.count(r"\begin{table") == 1 and len(caption) < 140
    written = {path.name for path in (tmp_path / "plots").iterdir()}
    assert written == {"ablation-textclf_demo.pdf", "ablation-textclf_demo.svg"}
    assert b"/FontFile2" in (tmp_path / "plots/ablation-textclf_demo.pdf").read_bytes()

    textclf("report", runs, "--output", tmp_path, "--shots=0", "--calibration=none", "--model=a")
    assert not [*tmp_path.glob("ablation*"), *tmp_path.glob("plots/*")]


def test_the_figure_has_a_panel_for_each_model_and_every_line_starts_with_no_shots(runs):
    (ablation,) = build_report([runs]).ablations
    first, second = _figure(ablation, Layout(ablation)).axes
    assert (first.get_title(), second.get_title()) == ("a", "b")
    assert first.get_ylabel() == "Accuracy on Demo (%)"
    *lines, _majority = second.get_lines()
    expected = [[100 * accuracy(*each, k) for k in (0, 1, 4)] for each in SETTINGS[4:]]
    assert [list(line.get_ydata()) for line in lines] == list(map(pytest.approx, expected))
    colours, dashes = zip(*((e.get_color(), e.get_linestyle()) for e in lines), strict=True)
    assert (colours[0] == colours[1] != colours[2], dashes) == (True, ("-", "--") * 2)
    assert len(second.collections) == 4


def test_templates_get_rows_and_seeds_are_averaged(tmp_path):
    for template, seed in product(("cloze", "minimal"), (1, 2)):
        score = 0.1 * seed + 0.5 * (template == "cloze")
        save(tmp_path, make_run("a", score, shots=2, seed=seed, template=template))
    ((section,),) = (table.sections for table in build_report([tmp_path]).ablation_tables)
    rows = [[cell.text.split()[0] for cell in cells] for _, cells in section.rows]
    assert rows == [["cloze", "65.0"], ["minimal", "15.0"]]


def test_a_report_keeps_the_rows_with_an_options_value(runs, textclf, tmp_path):
    flags = "--calibration=LOG_BATCH", "--samplers=random", "--model=b", "--shots=0,4"
    assert textclf("report", runs, "--output", tmp_path, *flags)[0] == 0
    assert pd.read_csv(tmp_path / "leaderboard.csv").score.tolist() == pytest.approx([0.6, 0.82])
    status, output = textclf("report", runs, "--calibration=logbatch")
    assert (status, "choose from: log_batch, none" in output) == (2, True)
    assert textclf("report", runs, "--sampler=nearest")[0] == 2


@pytest.mark.parametrize(
    ("flags", "gap"),
    [
        ("--model a --shots 4 --calibration log_batch none", 10),
        ("--model b a --shots 1 --calibration log_batch", 30),
        ("--model a --shots 4,0 --sampler random", 22),
        ("--model a --shots 4 --sampler random,balanced --calibration log_batch", 2),
    ],
)
def test_compare_chooses_by_options_and_leaves_the_rest_at_their_defaults(
    runs, textclf, flags, gap
):
    assert f"A - B: {gap}.0 " in textclf("compare", runs, *flags.split())[1]


def test_a_fully_trained_baseline_has_no_count_of_shots(textclf, tmp_path):
    save(tmp_path, make_run("a", 0.5), make_run("a", 0.5, shots=6), trained_run("svm", 0.9))
    textclf("report", tmp_path, "--output", tmp_path / "report")
    shots = pd.read_csv(tmp_path / "report/leaderboard.csv").set_index("name").shots
    assert (shots["a"].tolist(), shots["svm"].isna().all()) == ([0, 6], True)


def test_a_setting_that_no_longer_varies_is_still_named(runs):
    report = build_report([runs], filters={"calibration": ["log_batch"], "model": ["a"]})
    assert [row.model for row in report.ablations[0].rows] == ["a [log_batch]"] * 2


def test_two_templates_are_compared_at_the_default_calibration(textclf, tmp_path):
    for template, calibration in product(("cloze", "minimal"), ("none", "log_batch")):
        score = 0.7 if (template, calibration) == ("cloze", "none") else 0.5
        save(tmp_path, make_run("a", score, template=template, calibration=calibration))
    assert "A - B: 20.0" in textclf("compare", tmp_path, "--template=cloze,minimal")[1]
    assert "a      cloze     none         70.0" in textclf("report", tmp_path)[1]
