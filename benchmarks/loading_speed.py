"""Times loading: the hook, the six tasks from a warm cache, and a large CSV file."""

import random
import statistics
import tempfile
from pathlib import Path

from measuring import run, write_texts

ROOT = Path(__file__).parents[1]
SUITE = """
import resource, sys, time
import lm_eval.evaluator, lm_eval.api.task
from lm_eval.tasks import TaskManager
manager = TaskManager()
def now():
    return time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
before = now()
manager.load(["textclf"])
seconds, peak = (after - start for start, after in zip(before, now()))
open(sys.argv[1], "w").write(f"{seconds:.1f} s and {peak:.0f} MB")
"""


def hook():
    # -S skips every .pth file, so running ours is the only difference between the two.
    line = (ROOT / "textclf_tasks" / "harness" / "hook.pth").read_text()
    times = {f"import site; {line}": [], "import site": []}
    for _ in range(100):
        for code, seconds in random.sample(list(times.items()), 2):
            seconds.append(run("python", "-S", "-c", code, cwd=ROOT)[0])
    on, off = (1000 * statistics.median(seconds) for seconds in times.values())
    print(f"Python's start: {on:.1f} ms with the hook, {off:.1f} ms without")


def suite(folder):
    run("textclf", "fetch", "textclf")
    whole, _ = run("python", "-c", SUITE, folder / "suite.txt")
    print(f"six tasks: {(folder / 'suite.txt').read_text()} more, in a start of {whole:.1f} s")


def large_csv(folder):
    for rows in (50_000, 500_000):
        write_texts(folder / "data.csv", rows)
        peer, _ = run("python", "-c", "import pandas; pandas.read_csv('data.csv')", cwd=folder)
        new = ["new", "big", "--train", folder / "data.csv", "--output", folder, "--force"]
        for command in (new, ["show", folder / "big.yaml", "--shots", 8]):
            seconds, peak = min(run("textclf", *command) for _ in range(3))
            ratio = f"{seconds / peer:.1f} x pandas"
            print(f"{rows} {command[0]}: {seconds:.1f} s, {peak:.0f} MB, {ratio}")


if __name__ == "__main__":
    hook()
    with tempfile.TemporaryDirectory() as scratch:
        suite(Path(scratch))
        large_csv(Path(scratch))
