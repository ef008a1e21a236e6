"""Times loading: the hook, the six tasks from a warm cache, and a large CSV file."""

import random
import statistics
import tempfile
from pathlib import Path

from measuring import run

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
    root = Path(__file__).parents[1]
    line = (root / "textclf_tasks" / "harness" / "hook.pth").read_text()
    times = {f"import site; {line}": [], "import site": []}
    for _ in range(100):
        for code, seconds in random.sample(list(times.items()), 2):
            seconds.append(run("python", "-S", "-c", code, cwd=root)[0])
    on, off = (1000 * statistics.median(seconds) for seconds in times.values())
    print(f"Python's start: {on:.1f} ms with the hook, {off:.1f} ms without")


def suite(folder):
    run("textclf", "fetch", "textclf")
    whole, _ = run("python", "-c", SUITE, folder / "suite.txt")
    print(f"six tasks: {(folder / 'suite.txt').read_text()} more, in a start of {whole:.1f} s")


def large_csv(folder):
    generator = random.Random(0)
    words = [f"word{number}" for number in range(5000)]
    for rows in (50_000, 500_000):
        with (folder / "data.csv").open("w") as file:
            file.write("text,label\n")
            for _ in range(rows):
                file.write(
                    f"{' '.join(generator.choices(words, k=25))},c{generator.randrange(10)}\n"
                )
        peer, _ = run("python", "-c", "import pandas; pandas.read_csv('data.csv')", cwd=folder)
        for command in ("new big --train data.csv --force", "show big.yaml --shots 8"):
            seconds, peak = run("textclf", *command.split(), cwd=folder)
            name = command.split()[0]
            print(f"{rows} {name}: {seconds:.1f} s, {peak:.0f} MB, {seconds / peer:.1f} x pandas")


if __name__ == "__main__":
    hook()
    with tempfile.TemporaryDirectory() as scratch:
        suite(Path(scratch))
        large_csv(Path(scratch))
