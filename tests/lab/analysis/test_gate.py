"""`compare` as a gate for CI."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from support.runs import make_run, save

from textclf_tasks.lab.runs.run import decided


@pytest.fixture
def gate(textclf, tmp_path):
    def run(first, second, *flags):
        status, output = textclf("compare", *save(tmp_path, first, second), *flags)
        return status, " ".join(output.split())

    return run


def constant(name, lead):
    """Always gives one class, while the gold class's score has this lead over its usual level."""
    run = make_run(name, 1)
    scores = np.random.default_rng(0).normal(-9, 1, (100, 4)) + lead * np.eye(4)[run.gold]
    scores[:, 0] += 8
    return replace(run, scores=scores.astype("f4") / 4 - 1, pred=scores.argmax(axis=1))


@pytest.mark.parametrize("flag", ["--fail_if_worse=0", "--within=5"])
def test_a_model_that_lost_only_its_auc_mu_fails(gate, flag):
    status, output = gate(constant("rounded", 0), constant("whole", 1.5), flag)
    assert (status, "0.0% of the predictions differ" in output) == (1, True)
    assert "A's AUC-mu is worse than B's by at least" in output and "Failed: A is shown" in output


@pytest.mark.parametrize(
    ("accuracy", "flag", "status", "verdict"),
    [
        (0.78, "--within=10", 0, "Passed: A is shown to be no more than 10 points worse than B."),
        (0.99, "--within=1", 0, "Passed: A is shown to be no more than 1 point worse than B."),
        (0.78, "--within=3", 1, "Failed: these items cannot show that A is within 3 points of B."),
        (0.78, "--fail_if_worse=3", 0, "more than 3 points worse than B, but it may be."),
        (0.5, "--within=3", 1, "Failed: A is shown to be more than 3 points worse than B."),
    ],
)
def test_it_always_ends_in_a_verdict(gate, accuracy, flag, status, verdict):
    found, output = gate(make_run("a", accuracy), make_run("b", 0.8), flag)
    assert (found, output.endswith(verdict)) == (status, True)
    assert f"{100 * abs(accuracy - 0.8):.1f}% of the predictions differ" in output


def test_the_items_that_it_asks_for_are_enough(real_data, gate):
    def runs(count):
        base = make_run("b", 1, "textclf_mr", limit=count, mode="generate")
        place = np.arange(count) % 50
        losing = make_run("a", 1, "textclf_mr", limit=count, mode="generate")
        wrong = (
            replace(run, pred=np.where(is_wrong, 1 - run.gold, run.gold))
            for run, is_wrong in ((losing, place < 5), (base, place > 45))
        )
        return gate(*wrong, "--within=5")

    needed = int(re.search(r"About ([\d,]+) items", runs(100)[1])[1].replace(",", ""))
    assert (runs(needed)[0], runs(int(0.7 * needed))[0]) == (0, 1)


def test_auc_mu_needs_items_by_the_square_law_though_no_prediction_changed(gate):
    output = gate(constant("a", 1.4), constant("b", 1.5), "--within=1", "--json")[1]
    printed = json.JSONDecoder().raw_decode(output)[0]
    gap = printed["comparisons"][0]["auc_mu"]
    needed = 100 * ((gap["high"] - gap["low"]) / 2 / (gap["value"] + 0.01)) ** 2
    said = re.search(r"AUC-mu may .*? About ([\d,]+) items", printed["verdict"])[1]
    assert needed > 200 and int(said.replace(",", "")) == pytest.approx(needed, rel=0.1)


def test_the_json_has_the_verdict_and_both_gaps(capsys, tmp_path):
    from textclf_tasks.cli.main import main

    paths = save(tmp_path, constant("a", 0), constant("b", 1.5))
    assert main(["compare", *map(str, paths), "--within=2", "--json"]) == 1
    printed = json.loads(capsys.readouterr().out)
    (test,) = printed["comparisons"]
    assert (test["failed"], test["difference"], test["share_changed"]) == (True, 0, 0)
    assert test["auc_mu"]["high"] < -0.02 and "Failed" in printed["verdict"]


def test_a_calibration_is_not_failed_for_an_auc_mu_that_it_cannot_change(gate):
    raw = constant("a", 3)
    calibrated = decided(replace(make_run("a", 1, calibration="log_batch"), scores=raw.scores))
    assert gate(calibrated, raw, "--within=1")[0] == 0
