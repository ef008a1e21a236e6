"""Times the imports and entry points of the `inspect` command, with ours and without."""

import statistics
import subprocess
import sys
import time

START = """
import sys
from inspect_ai._cli.main import inspect
from inspect_ai._util import entrypoints
if sys.argv[1] == "without":
    found = entrypoints.entry_points
    entrypoints.entry_points = lambda **kind: [e for e in found(**kind) if "textclf" not in e.name]
entrypoints.ensure_entry_points()
assert ("textclf_tasks.adapters.inspect" in sys.modules) == (sys.argv[1] == "with")
"""


def seconds(case):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", START, case], check=True)
    return time.perf_counter() - start


pairs = [(seconds("with"), seconds("without")) for _ in range(11)]
ours, plain = map(statistics.median, zip(*pairs, strict=True))
print(f"{ours:.2f} s with our tasks and {plain:.2f} s without: {ours / plain:.2f} times")
