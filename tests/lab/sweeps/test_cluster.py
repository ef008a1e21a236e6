"""Sweeps on a real Ray cluster, driven by the real command."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.cluster import cluster, processes_of, sandbox

from textclf_tasks.lab.runs.loading import load_runs

pytestmark = pytest.mark.slow

PLUGIN = """
import os, time
from pathlib import Path
from beside import LOG
from textclf_tasks import register_system

@register_system("noting", settings={"dies_on": 0})
def noting(job):
    if "NODE" in os.environ:  # A worker that asked for no GPU sees none.
        assert os.environ["CUDA_VISIBLE_DEVICES"] == ""
    with open(LOG, "a") as log:
        print(os.getpid(), os.environ.get("NODE"), job.seed, file=log)
    if job.seed == job.settings["dies_on"]:
        os._exit(1)
    while job.seed > 1235 and Path(LOG + ".hold").exists():
        time.sleep(0.05)
    return [(len(text) + job.seed + len(job.train)) % 2 for text in job.test]
"""
NOTING = ["baseline", "noting", "--plugin=mine.py", "--tasks=own.yaml", "--shots=2", "--seeds=6"]


@pytest.fixture(scope="module")
def two_nodes():
    with cluster() as running:
        yield running


@pytest.fixture(autouse=True)
def files(textclf, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(PLUGIN)
    Path("beside.py").write_text(f"LOG = {str(tmp_path / 'log')!r}")
    Path("log").touch()
    Path("own.csv").write_text(
        "text,label\n" + "".join(f"text {n},{'ab'[n % 2]}\n" for n in range(30))
    )
    textclf("new", "own", "--train=own.csv")


def start(environment, *arguments):
    command = [Path(sys.executable).with_name("textclf"), *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, env=environment, text=True, start_new_session=True, **pipes)


def finish(process, status=0):
    printed = process.communicate(timeout=300)[0]
    assert process.returncode == status, printed
    return printed


def until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def held():
    """The process and node of each cell that has begun to wait."""
    lines = map(str.split, Path("log").read_text().splitlines())
    return [(int(pid), node) for pid, node, seed in lines if int(seed) > 1235]


def assert_same_records(count):
    plain, on_ray = (
        sorted(load_runs([name])[0], key=lambda r: r.path) for name in ("plain", "runs")
    )
    assert len(plain) == count
    for one, other in zip(plain, on_ray, strict=True):
        assert one.path.name == other.path.name
        assert (one.description, one.model) == (other.description, other.model)
        timing = dict.fromkeys(["seconds_per_item", "device"])
        assert replace(one.details, **timing) == replace(other.details, **timing)
        assert np.array_equal(one.pred, other.pred)
        if one.scores is not None:
            np.testing.assert_allclose(one.scores, other.scores, atol=1e-5)


def test_a_models_records_and_answers_equal_a_plain_sweeps(textclf, two_nodes, tiny_model):
    address, environment = two_nodes
    grid = ["sweep", f"--model_args=pretrained={tiny_model}", "--tasks=textclf_demo,own.yaml"]
    grid += ["--limit=4", "--shots=2", "--mode=logprob,generate", "--calibration=none,batch"]
    grid += ["--gen_kwargs=max_gen_toks=3"]
    printed = finish(start(environment, *grid, f"--ray={address}"))
    assert "2 derived" in printed
    assert "raylet" not in printed
    assert textclf(*grid, "--output=plain")[0] == 0
    assert_same_records(6)
    assert textclf("answers", "runs")[1] == textclf("answers", "plain")[1].replace("plain", "runs")
    assert "6 kept" in textclf(*grid, "--ray=nowhere")[1]


def test_a_killed_worker_and_then_a_killed_driver_lose_nothing(two_nodes):
    address, environment = two_nodes
    Path("log.hold").touch()
    driver = start(environment, *NOTING, f"--ray={address}")
    until(lambda: len(held()) == 2)
    assert {node for _, node in held()} == {"0", "1"}
    for name in ("own.csv", "own.yaml", "mine.py", "beside.py"):  # No worker may need them.
        Path(name).rename(f"{name}.away")
    os.kill(held()[0][0], signal.SIGKILL)
    until(lambda: len(held()) == 3)
    driver.kill()
    driver.communicate()
    for path in [*Path().glob("*.away")]:
        path.rename(path.stem)
    Path("log.hold").unlink()
    assert "Cells in runs: 4 ran, 2 kept" in finish(start(environment, *NOTING, f"--ray={address}"))
    finish(start(environment, *NOTING, "--output=plain"))
    assert_same_records(6)


def test_a_cell_that_always_kills_its_worker_fails_alone(two_nodes):
    address, environment = two_nodes
    printed = finish(start(environment, *NOTING, f"--ray={address}", "--set=dies_on=1235"), 1)
    assert "its worker died" in printed
    assert len(load_runs(["runs"])[0]) == 5
    assert "no node has" in finish(start(environment, *NOTING, f"--ray={address}", "--gpus=1"), 2)


def test_ctrl_c_leaves_no_process_of_a_local_cluster():
    Path("log.hold").touch()
    with sandbox() as environment:
        driver = start(environment, *NOTING, "--ray=local")
        until(held)
        assert len(processes_of(environment)) > 3
        os.killpg(driver.pid, signal.SIGINT)
        assert "Traceback" not in finish(driver, 130)
        until(lambda: not processes_of(environment))
