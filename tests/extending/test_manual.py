"""Runs the manual's examples of plug-ins and imports, with a tiny model in place of gpt2."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support.manual import blocks_of, section_of

from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.runs.loading import load_runs

pytestmark = pytest.mark.slow

IMPORTING = section_of("docs/reference/harnesses.md", "Imported predictions")
BLOCKS = blocks_of("docs/guides/plugins.md", "docs/reference/plugins.md")
BLOCKS += (each for each in blocks_of("docs/reference/harnesses.md") if each[1] in IMPORTING)


def run(*command, **environment):
    program = Path(sys.executable).with_name(command[0])
    finished = subprocess.run(
        [program, *command[1:]], capture_output=True, text=True, env=os.environ | environment
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_example_runs_and_a_report_ranks_them_without_their_code(tiny_model):
    printed = ""
    for language, block in BLOCKS:
        block = block.replace("openai-community/gpt2", tiny_model)
        if language == "sh":
            for line in block.replace("\\\n", "").splitlines():
                logging = ["--log_samples", "--output_path=logged"] if "lm_eval" in line else []
                printed += run(*shlex.split(line), *logging)
        elif language == "python" and ("sweep(" in block or "open(" in block):
            printed += run("python", "-c", block)
        elif language == "python":
            with Path("mine.py").open("a") as plugin:
                plugin.write(block)
    assert "first@1" in printed
    Path("mine.py").unlink()
    report = build_report(["runs", "logged"])
    model = Path(tiny_model).name
    variants = ("", " [centred]", " [longest shots]", " [longest shots, centred]")
    assert {board.title: set(board.systems()) for board in report.boards} == {
        "4-shot": {"Last shot [imported]", f"{model} [first shots]", model + variants[3]},
        "8-shot": {
            *(model + variant for variant in variants),
            *("overlap" + shots for shots in ("", variants[2])),
        },
        "Trained on all the data": {"overlap", "knn neighbours=5"},
    }
    (logged,), notes = load_runs(["logged"])
    assert (logged.signature.sampler, logged.signature.calibration) == ("longest@1", "centred@1")
    assert (logged.pred == (logged.scores - logged.scores.mean(0)).argmax(1)).all() and not notes
    results = json.loads(logged.path.read_text())["results"]["textclf_demo"]
    assert results["acc,none"] == logged.headline[0]


def test_an_installed_package_needs_no_flag_and_a_broken_one_stops_nothing():
    site = Path("site").resolve()
    (site / "mine-1.dist-info").mkdir(parents=True)
    (site / "mine.py").write_text(f"{BLOCKS[0][1]}\nprint('imported')")
    (site / "mine-1.dist-info" / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (declared,) = (block for language, block in BLOCKS if language == "toml")
    entries = declared.replace("project.entry-points.", "").replace('"', "")
    (site / "mine-1.dist-info" / "entry_points.txt").write_text(f"{entries}broken = absent\n")
    grid = ["--model=dummy", "--tasks=textclf_demo", "--shots=2", "--calibration=centred"]
    assert "imported" in run("textclf", "sweep", *grid, "--samplers=longest", PYTHONPATH=str(site))
    output = run("textclf", "report", "runs", "--output=report", PYTHONPATH=str(site))
    assert "dummy [longest shots, centred]" in output
    assert "imported" not in output
