"""Times `textclf report` on 50 simulated models in turns with a git revision, and its page.

python benchmarks/report_speed.py 3bea4b3
"""

import shutil
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from checkouts import ROOT, checked_out, python

REPORT = "import sys; from textclf_tasks.cli.main import main; sys.exit(main())"


def simulate(folder):
    import numpy as np

    from textclf_tasks import PromptPlan
    from textclf_tasks.lab.records.identity import Model, record_path
    from textclf_tasks.lab.records.record import write_run
    from textclf_tasks.lab.records.run import Run
    from textclf_tasks.spec.catalog import load_tasks

    generator = np.random.default_rng(0)
    for task in load_tasks(["textclf"]):
        plan = PromptPlan(task)
        items = plan.items
        description, ids = plan.describe(items), [item.id for item in items]
        gold = np.array([task.labels.names.index(item.label) for item in items])
        for number, skill in enumerate(np.linspace(0.5, 2, 50)):
            signal = skill * np.eye(len(task.labels))[gold]
            scores = (signal + generator.normal(size=signal.shape)).astype(np.float32)
            model = Model(f"model-{number}", "simulated")
            record = Run(description, model, ids, gold, scores.argmax(axis=1), scores)
            record = replace(record, details={"parameters": int(10**7 * 1.2**number)})
            write_run(record, record_path(folder, model, description))


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_to_open(page):
    """Seconds until the table is there, and then until two systems' items are."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        opened = seconds(lambda: (tab.goto(page.as_uri()), tab.wait_for_selector("#board td")))
        address = f"{page.as_uri()}#page=pair&on=textclf_mr"
        return opened, seconds(lambda: (tab.goto(address), tab.wait_for_selector("#differing li")))


def main(revision):
    with tempfile.TemporaryDirectory() as folder, checked_out(revision) as earlier:

        def report(checkout):
            flags = f"{folder}/runs", "--output", f"{folder}/{Path(checkout).name}"
            return seconds(lambda: python(checkout, "-c", REPORT, "report", *flags))

        simulate(Path(folder, "runs"))
        rounds = [(report(ROOT), report(earlier)) for _ in range(6)][1:]  # The first fills caches.
        now, then = map(statistics.median, zip(*rounds, strict=True))
        print(f"{now:.1f} s, {now / then:.2f} times the {then:.1f} s of {revision}")
        for name in ("index.html", "items.csv"):
            print(f"{name}: {Path(folder, ROOT.name, name).stat().st_size / 1e6:.1f} MB")
        opened, compared = time_to_open(Path(folder, ROOT.name, "index.html"))
        print(f"The page opens in {opened:.2f} s, and compares two systems in {compared:.2f} s")


if __name__ == "__main__":
    main(sys.argv[1])
