"""Runs Python on this checkout's code, or on that of an earlier git revision."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[1]


@contextmanager
def checked_out(revision):
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", revision], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield folder


def python(checkout, *arguments):
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    command = [sys.executable, *arguments]
    finished = subprocess.run(
        command, cwd=checkout, env=environment, capture_output=True, text=True
    )
    if finished.returncode:
        raise SystemExit(finished.stderr)
    return finished.stdout
