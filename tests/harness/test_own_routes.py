"""lm-eval in several processes, and its loggers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from lm_eval.loggers.wandb_logger import WandbLogger
from support.harness import FakeLM, simple_evaluate
from support.two_processes import CALIBRATIONS, by_hf, scored

from textclf_tasks.backends.local.model import PackedHFLM


@pytest.mark.slow
def test_two_processes_give_the_scores_of_one(tmp_path, tiny_model):
    command, tests = [sys.executable, "-m", "support.two_processes"], Path(__file__).parents[1]
    running = [
        subprocess.Popen(
            [*command, rank, tmp_path, tiny_model], cwd=tests, env=os.environ | {"LOCAL_RANK": rank}
        )
        for rank in "01"
    ]
    try:
        assert [each.wait(300) for each in running] == [0, 0]
    finally:
        for each in running:
            each.kill()
    *together, (scores, path, answers, _) = json.loads((tmp_path / "0.json").read_text())
    expected = by_hf(PackedHFLM(tiny_model, device="cpu"))
    np.testing.assert_allclose(scores, expected[0], atol=1e-4)
    assert (path, answers) == ("packed", expected[2])
    for calibration, found in zip(CALIBRATIONS, together, strict=True):
        alone = scored(FakeLM(), calibration)
        assert found["signature"] == alone["signature"]
        assert found["metrics"] == pytest.approx(alone["metrics"])
        assert alone["metrics"] != scored(FakeLM(), "none")["metrics"]


@pytest.mark.parametrize(
    "options", [{}, {"calibration": "contextual"}, {"mode": "generate"}], ids=str
)
def test_a_weights_and_biases_table_has_the_gold_labels_and_no_false_prediction(options):
    results = simple_evaluate(FakeLM(write=lambda _: "food"), options=options, limit=8)
    samples, config = results["samples"]["textclf_demo"], results["configs"]["textclf_demo"]
    table = WandbLogger._generate_dataset(None, samples, config)
    names = config["metadata"]["textclf"]["labels"]["names"]
    assert [names[each] for each in table["labels"]] == [each["doc"]["label"] for each in samples]
    expected = [each["score"]["pred"] for each in samples]
    if options:
        expected = ["food" if "mode" in options else ""] * 8
    assert list(table["filtered_predictions"]) == expected
