"""Runs the `lm_eval` command, and reads what it wrote."""

import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

HEAD = "class: !function textclf_tasks.harness.task.ClassificationTask\n"


class Output(NamedTuple):
    folder: Path

    @property
    def results(self):
        return json.loads(next(self.folder.rglob("results_*.json")).read_text())

    def samples(self, task="textclf_demo"):
        lines = next(self.folder.rglob(f"samples_{task}_2*")).read_text().splitlines()
        return sorted(map(json.loads, lines), key=lambda sample: sample["doc_id"])

    def column(self, name, task="textclf_demo"):
        return np.array([sample["score"][name] for sample in self.samples(task)])

    def requests(self, task="textclf_demo"):
        """By item, each context with its label."""
        samples = (sample["arguments"].values() for sample in self.samples(task))
        return [[(each["arg_0"], each["arg_1"]) for each in item] for item in samples]

    def signature(self, task="textclf_demo"):
        return self.results["configs"][task]["metadata"]["signature"]


def arguments_for(model_args, *flags, model="hf", tasks="textclf_demo", **options):
    """The output's folder, and the command's arguments."""
    folder = Path(tempfile.mkdtemp(dir="."))
    given = [f"--model={model}", f"--model_args={model_args}", f"--tasks={tasks}", "--device=cpu"]
    given += ["--log_samples", f"--output_path={folder}", f"--metadata={json.dumps(options)}"]
    return Output(folder.resolve()), [*given, *flags]


def lm_eval(*arguments, **named):
    """In this process, and without reading lm-eval's own task files, which takes seconds."""
    from lm_eval.__main__ import cli_evaluate

    output, given = arguments_for(*arguments, **named)
    with (
        patch.object(sys, "argv", ["lm_eval", *given]),
        patch("textclf_tasks.harness.patches.command_names_only_our_tasks", lambda: True),
        patch(
            "lm_eval.utils._LOGGING_CONFIGURED", True
        ),  # Its handler would hide lines from pytest.
    ):
        cli_evaluate()
    return output
