"""Times a sweep's own work and the command's start, here and at an earlier git revision."""

import statistics
import sys
import time

from checkouts import ROOT, checked_out, python

COMMAND = "import sys; from textclf_tasks.cli.main import main; sys.exit(main())"
# A backend that computes nothing leaves only the sweep's own work.
CELLS = """
import tempfile, time
from textclf_tasks import sweep
idle = {"model": "dummy", "tasks": "textclf_trec", "shots": 16}
with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as folder:
    sweep(**idle, output=first)
    for status in ("ran", "kept"):
        start = time.perf_counter()
        assert {cell.status for cell in sweep(**idle, seeds=40, output=folder)} == {status}
        print((time.perf_counter() - start) / 40)
"""


def start(checkout):
    began = time.perf_counter()
    python(checkout, "-c", COMMAND, "list")
    return [time.perf_counter() - began]


def cells(checkout):
    return list(map(float, python(checkout, "-c", CELLS).split()))


def main(revision):
    with checked_out(revision) as earlier:
        timed = [(start, 41, ["textclf list"]), (cells, 5, ["a cell of 500 items", "a kept cell"])]
        for measure, rounds, names in timed:
            # In turns, so that a drift in the machine's speed reaches both.
            pairs = [(measure(ROOT), measure(earlier)) for _ in range(rounds)]
            for index, name in enumerate(names):
                now, then = (statistics.median(p[side][index] for p in pairs) for side in (0, 1))
                print(f"{name}: {1000 * now:.1f} ms, {now / then:.2f} x {1000 * then:.1f} ms")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "HEAD")
