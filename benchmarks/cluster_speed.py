"""Times a sweep on Ray with one worker and with more: a system that waits, and a real model."""

import os
import sys
import tempfile
from pathlib import Path

from measuring import run

sys.path.append(str(Path(__file__).parents[1] / "tests"))

WAITING = """
import time
from textclf_tasks import register_system

@register_system("waiting", settings={"seconds": 0.0})
def waiting(job):
    time.sleep(job.settings["seconds"])
    return [0] * len(job.test)
"""
WAIT = "baseline waiting --plugin waiting.py --tasks textclf_demo --shots 4 --seeds 400"
CASES = {
    "400 cells that wait 2 s": (8, f"{WAIT} --set seconds=2"),
    "400 cells that wait 0.5 s": (8, f"{WAIT} --set seconds=0.5"),
    "distilgpt2 on TREC": (
        2,
        "sweep --model_args pretrained=distilbert/distilgpt2 --tasks textclf_trec "
        "--shots 6 --seeds 16",
    ),
}

if __name__ == "__main__":
    from huggingface_hub.constants import HF_HOME
    from support.cluster import cluster

    os.environ |= {"HF_HOME": HF_HOME, "OMP_NUM_THREADS": "1"}
    for name, (most, command) in CASES.items():
        seconds = {}
        for workers in (1, most):
            with (
                cluster(1, workers) as (address, environment),
                tempfile.TemporaryDirectory() as folder,
            ):
                os.environ |= environment
                Path(folder, "waiting.py").write_text(WAITING)
                seconds[workers], _ = run(
                    "textclf", *command.split(), f"--ray={address}", cwd=folder
                )
        print(
            f"{name}: {seconds[1]:.0f} s with one worker, {seconds[most]:.0f} s with {most}; "
            f"{seconds[1] / seconds[most]:.2f} times faster"
        )
