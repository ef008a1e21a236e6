"""Times a command, and reads its peak memory."""

import os
import subprocess
import sys
import time
from pathlib import Path


def run(program, *arguments, cwd=None):
    """Seconds and peak megabytes of a program that is installed beside this Python."""
    command = [str(Path(sys.executable).with_name(program)), *map(str, arguments)]
    start = time.perf_counter()
    process = subprocess.Popen(
        command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss / 1000
