"""Times a command, reads its peak memory, and makes it a large file to read."""

import os
import random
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


def write_texts(path, rows):
    """A CSV file of 25 random words and one of ten classes in each row."""
    generator, words = random.Random(rows), [f"word{number}" for number in range(5000)]
    with path.open("w") as file:
        file.write("text,label\n")
        for _ in range(rows):
            file.write(f"{' '.join(generator.choices(words, k=25))},c{generator.randrange(10)}\n")
