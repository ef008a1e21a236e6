import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from lm_eval.loggers import EvaluationTracker
from scipy import stats
from support.harness import simple_evaluate
from support.runs import make_run, save

from textclf_tasks import load_corpus, load_task, sweep
from textclf_tasks.lab.analysis.scores import Entry
from textclf_tasks.lab.analysis.triage import Automation
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.report.other_tables import automation_tables
from textclf_tasks.lab.report.svg import COLOURS
from textclf_tasks.lab.runs.run import RunDetails
from textclf_tasks.spec.catalog import suite

HOSTILE = "=<script>alert(1)<b> a_b|c $x$ 100% \\input{x} [y](z)"


def entries(report, board=0, task="textclf_demo"):
    return report.boards[board].tasks[task].entries


def log_with_lm_eval(folder, model, samples=True, **flags):
    tracker = EvaluationTracker(output_path=str(folder))
    results = simple_evaluate(
        "textclf_hf",
        model_args={"pretrained": model},
        device="cpu",
        limit=20,
        evaluation_tracker=tracker,
        **flags,
    )
    logged = results.pop("samples")
    tracker.save_results_aggregated(results, logged if samples else None)
    if samples:
        tracker.save_results_samples("textclf_demo", logged["textclf_demo"])
    return results["results"]["textclf_demo"]["score,none"]


def test_close_models_tie_and_distant_ones_do_not(tmp_path):
    save(
        tmp_path, make_run("a", 0.80), make_run("b", 0.77), make_run("c", 0.74), make_run("d", 0.4)
    )
    report = build_report([tmp_path])
    ranked = [(e.system, e.rank, e.is_top) for e in entries(report).values()]
    assert ranked == [("a", 1, True), ("b", 2, True), ("c", 3, False), ("d", 4, False)]
    # That rules c out as the best, though it does not count among all the pairs.
    a_and_c = report.boards[0].tasks["textclf_demo"].comparisons[1]
    assert a_and_c.gap.p == pytest.approx(stats.binomtest(0, 6).pvalue)
    assert a_and_c.p_holm == pytest.approx(3 * a_and_c.gap.p)
    expected = stats.binomtest(80, 100).proportion_ci(method="wilson")
    assert entries(report)["a"].interval == pytest.approx(expected)


def test_unlike_runs_never_share_a_ranking(tmp_path):
    unlike = [{}, {"shots": 2}, {"limit": 50}, {"split": "dev"}, {"mode": "generate"}]
    runs = [make_run(f"m{number}", 0.5, **each) for number, each in enumerate(unlike)]
    other = make_run("other", 0.5)
    signed = replace(other.description, signature=replace(other.signature, data="0" * 12))
    save(tmp_path, *runs, replace(other, description=signed))
    report = build_report([tmp_path])
    assert [len(entries(report, board)) for board in range(len(report.boards))] == [1] * 6
    for difference in ("data (", "splits (", "item sets (", "shot counts (0, 2)", "modes ("):
        assert difference in " ".join(report.notes)


def test_templates_are_averaged_or_chosen_on_dev(tmp_path):
    save(
        tmp_path,
        *(
            make_run("a", s, shots=1, seed=n, template="cloze")
            for n, s in enumerate((0.9, 0.8, 0.7))
        ),
        make_run("a", 0.4, shots=1, template="minimal"),
        make_run("a", 0.25, shots=1, template="cloze", split="dev"),
        make_run("a", 0.75, shots=1, template="minimal", split="dev"),
    )
    assert entries(build_report([tmp_path]))["a"].value == pytest.approx(0.6)
    chosen = build_report([tmp_path], choose_on_dev=True)
    assert [entries(chosen, board)["a"].value for board in (0, 1)] == pytest.approx([0.4, 0.4])


def test_a_gap_that_seeds_explain_is_a_tie(tmp_path):
    scores = {"a": (0.9, 0.5, 0.85), "b": (0.5, 0.8, 0.5)}
    save(
        tmp_path,
        *(make_run(m, s, shots=1, seed=n) for m in scores for n, s in enumerate(scores[m])),
    )
    assert entries(build_report([tmp_path]))["a"].tied_with == ["b"]


def test_only_a_model_with_all_six_tasks_has_a_suite_mean(real_data, tmp_path):
    save(tmp_path, *(make_run("all", 0.75, task, limit=40) for task in suite()))
    save(tmp_path, *(make_run("five", 0.9, task, limit=40) for task in suite()[:5]))
    report = build_report([tmp_path])
    (board,) = report.boards
    mean = np.mean([column.entries["all"].value for column in board.tasks.values()])
    assert {name: entry.value for name, entry in board.mean.entries.items()} == {
        "all": pytest.approx(mean)
    }
    published = dict(report.tables[0].sections[-1].rows)["BLSTM-2DCNN (Zhou et al. 2016)"]
    assert [cell.text for cell in published] == ["82.3", "52.4", "89.5", "94.0", "96.1", "96.5", ""]


def test_lm_eval_output_is_read_with_or_without_samples(tiny_model, tmp_path):
    score = log_with_lm_eval(tmp_path / "a", tiny_model, options={"calibration": "batch"})
    bare = log_with_lm_eval(tmp_path / "b", tiny_model, samples=False)
    report = build_report([tmp_path])
    full, listed = sorted(entries(report).values(), key=lambda entry: entry.score is None)
    assert (full.value, listed.value) == (score, bare)
    assert (full.rank, listed.rank, report.notes) == (1, None, [])
    samples = next(tmp_path.rglob("samples_*"))
    samples.write_text("".join(samples.read_text().splitlines(True)[:-1]))
    assert f"Skipped {samples}" in build_report([tmp_path]).notes[0]


def test_the_newer_of_two_equal_runs_counts(tiny_model, tmp_path):
    log_with_lm_eval(tmp_path, tiny_model)
    (cell,) = sweep(
        model_args=f"pretrained={tiny_model}", tasks="textclf_demo", limit=20, output=tmp_path
    )
    report = build_report([tmp_path])
    assert len(report.breakdowns) == 1
    assert f"the newer {cell.path} counts" in report.notes[0]


def test_damaged_and_foreign_files_are_named_and_skipped(textclf, tmp_path):
    save(tmp_path, make_run("a", 0.5))
    files = {"x.parquet": "no", "results_1.json": "{", "other.json": "[1]", "notes.txt": "hi"}
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    status, output = textclf("report", tmp_path)
    assert status == 0
    assert all(name in output for name in files)


def test_mistakes_come_most_confident_first_with_their_text(tmp_path):
    save(tmp_path, make_run("a", 0.5))
    (details,) = build_report([tmp_path]).breakdowns
    items = {item.id: item for item in load_corpus(load_task("textclf_demo")).items("test")}
    confidences = [mistake.confidence for mistake in details.mistakes]
    assert confidences == sorted(confidences, reverse=True) and len(confidences) == 8
    for mistake in details.mistakes:
        assert (mistake.text, mistake.gold) == items[mistake.id][1:3]
        assert mistake.predicted != mistake.gold


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    from textclf_tasks.cli.main import main

    folder = tmp_path_factory.mktemp("report")
    for name, score in ((HOSTILE, 0.6), ("<script>", 0.09), ("best", 0.9)):
        cells = [(0, "cloze"), (0, "minimal"), (2, "cloze")]
        save(folder / "runs", *(make_run(name, score, shots=k, template=t) for k, t in cells))
    assert main(["report", str(folder / "runs"), "--output", str(folder)]) == 0
    return folder


def test_names_stay_text_in_every_format(written):
    assert HOSTILE in {
        row["name"] for row in json.loads((written / "report.json").read_text())["scores"]
    }
    rows = csv.DictReader((written / "leaderboard.csv").read_text().splitlines())
    assert f"'{HOSTILE}" in {row["name"] for row in rows}
    escaped = r"=&lt;script&gt;alert(1)&lt;b&gt; a\_b\|c \$x\$ 100% \\input{x} \[y\](z)"
    assert f"| {escaped} | 60.0 [50.2, 69.1] rank 2" in (written / "leaderboard.md").read_text()
    assert "&lt;script&gt;" in (written / "plots" / "ablation-textclf_demo.svg").read_text()
    assert escaped in (written / "ablation.md").read_text()


def test_the_latex_compiles(written):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    assert r"best & \textbf{90.0}" in (written / "leaderboard.tex").read_text()
    paper = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    paper += r"\begin{document}\input{leaderboard}\input{ablation}\end{document}"
    paper = paper.replace(r"\end", r"\includegraphics{plots/ablation-textclf_demo}\end")
    (written / "paper.tex").write_text(paper)
    finished = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "paper"], cwd=written, capture_output=True
    )
    assert finished.returncode == 0, finished.stdout.decode()


def test_the_figures_are_well_formed_without_the_extra(textclf, written, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    status, output = textclf("report", written / "runs", "--output", tmp_path)
    assert (status, 'pip install ".[report]"' in output) == (0, True)
    figures = [ElementTree.parse(path) for path in (tmp_path / "plots").iterdir()]
    assert len(figures) > 1
    assert all(HOSTILE in figure.getroot().itertext() for figure in figures)


def test_another_metric_can_rank_a_task_outside_the_suite(tmp_path):
    run = make_run("a", 0.25)
    run.pred[:], run.scores[:, 0] = 0, 0
    save(tmp_path, run)
    assert entries(build_report([tmp_path], metric="macro_f1"))["a"].value == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("scores", "said"),
    [
        (
            (0.9, 0.6),
            "a leads with 90.0, and its lead of 30.0 over b is real; it beats the majority",
        ),
        ((0.6, 0.6), "a and b share first place with 60.0; a beats"),
        ((0.62, 0.6), "a is first with 62.0, but b may be as good; it beats"),
        ((0.3,), "a scores 30.0, with nothing to rank it against; it is not shown to beat"),
        ((0.2,), "it does not beat the majority class"),
    ],
)
def test_a_board_says_who_won(tmp_path, scores, said):
    save(tmp_path, *(make_run(name, score) for name, score in zip("ab", scores, strict=False)))
    assert said in build_report([tmp_path]).tables[0].verdict


def test_rows_are_named_by_what_differs(tmp_path):
    def generating(digest, **details):
        run = make_run("a", 0.5, mode="generate")
        signed = replace(run.description, signature=replace(run.signature, generation=digest))
        return replace(run, description=signed, details=RunDetails(**details))

    long = generating("1", gen_kwargs={"max_tokens": "2048"})
    save(tmp_path, long, generating("2"), generating("3"))
    names = {"max_tokens=2048", "generation settings 2", "generation settings 3"}
    assert set(entries(build_report([tmp_path]))) == {f"a [generate, {each}]" for each in names}


def test_one_runs_macro_f1_is_no_surer_than_a_proportion():
    run = make_run("a", 1, limit=20)
    signed = replace(run.description, metric="macro_f1")
    entry = Entry("a", [replace(run, description=signed, pred=0 * run.pred)])
    expected = stats.binomtest(2, 20).proportion_ci(method="wilson")
    assert entry.value == pytest.approx(0.1)
    assert entry.interval == pytest.approx(tuple(expected))


def test_a_system_keeps_its_colour_where_another_is_missing(textclf, tmp_path):
    for model, split in (("a", "test"), ("b", "test"), ("b", "dev")):
        save(tmp_path / "runs", *(make_run(model, 0.5, shots=k, split=split) for k in (0, 4)))
    textclf("report", tmp_path / "runs", "--output", tmp_path)
    both, alone = ((tmp_path / "plots" / f"shots-{n}.svg").read_text() for n in (1, 2))
    assert [each in both for each in COLOURS[:3]] == [True, True, False]
    assert [each in alone for each in COLOURS[:3]] == [False, True, False]


def test_runs_that_reach_no_threshold_are_counted_beside_the_mean_share():
    met = Automation("Task", "model", 0.95, "", 0.6, 0.45, 180, 0.97)
    unmet = Automation("Task", "model", 0.95, "no threshold", 0.0, 0.0, 0)
    (table,) = automation_tables([met, unmet, unmet])
    ((_, cells),) = table.sections[0].rows
    expected = ["3", "20.0", "15.0", "60", "97.0", "2 of 3 runs: no threshold"]
    assert [cell.text for cell in cells] == expected


def test_improbable_labels_are_flagged_in_summaries_and_reports(textclf, tmp_path):
    run = make_run("damaged", 0.5)
    save(tmp_path, replace(run, scores=run.scores - 30), make_run("sound", 0.5))
    assert textclf("summary", tmp_path)[1].count("labels improbable") == 1
    _, output = textclf("report", tmp_path, "--output", tmp_path / "report")
    assert "suit the model: damaged on Demo." in " ".join(output.split())
    scores = json.loads((tmp_path / "report" / "report.json").read_text())["scores"]
    assert [row["flags"] for row in scores] == ["labels improbable", ""]


@pytest.mark.parametrize(("task", "left"), [("textclf_subj", 90), ("textclf_trec", 100)])
def test_the_dev_items_that_chose_a_setting_are_left_out_of_its_test_score(
    real_data, tmp_path, task, left
):
    def run(model, accuracy, split, template):
        return make_run(model, accuracy, task, limit=100, split=split, template=template)

    chosen = run("tuned", 0.6, "test", "cloze")
    dev = run("tuned", 0.9, "dev", "cloze"), run("tuned", 0.2, "dev", "minimal")
    save(
        tmp_path,
        chosen,
        *dev,
        run("tuned", 0.8, "test", "minimal"),
        run("other", 0.5, "test", "cloze"),
    )
    dev_items = {item.id for item in load_corpus(load_task(task)).items("dev")}
    is_unseen = [item not in dev_items for item in chosen.ids]
    at_its_best, by_shots, _ = build_report([tmp_path], choose_on_dev=True).boards
    for board in (at_its_best, by_shots):
        column = board.tasks[task]
        assert (column.items.n, sorted(column.entries)) == (left, ["other", "tuned"])
        assert column.entries["tuned"].value == pytest.approx(chosen.is_right[is_unseen].mean())
    assert build_report([tmp_path]).boards[0].tasks[task].items.n == 100


def test_six_tasks_that_no_row_has_whole_get_no_mean(real_data, textclf, tmp_path):
    first, *others = suite()
    save(tmp_path / "runs", make_run("a", 0.5, first, limit=20))
    save(tmp_path / "runs", *(make_run("b", 0.5, task, limit=20) for task in others))
    status, output = textclf("report", tmp_path / "runs", "--output", tmp_path)
    assert (status, "Suite mean" in output) == (0, False)


def test_a_baseline_that_ran_again_beside_its_old_records_keeps_one_row(real_data, tmp_path):
    stored = Path(__file__).parents[2] / "released" / "leaderboard_0_3" / "tfidf_svm"
    shutil.copytree(stored, tmp_path / "tfidf_svm")
    sweep(
        baselines=[{"baseline": "tfidf_svm", "shots": 6}],
        tasks="textclf_robust",
        limit=500,
        output=tmp_path,
    )
    means = [board.mean for board in build_report([tmp_path]).boards if board.setting.shots == 6]
    assert [list(mean.entries) for mean in means if mean] == [["tfidf_svm"]]
