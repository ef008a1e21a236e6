"""Times `textclf report` on 50 simulated models, beside pandas merely reading their records."""

import sys
import tempfile
from pathlib import Path

from measuring import run

READ = "import glob, sys, pandas; [pandas.read_parquet(f) for f in glob.glob(sys.argv[1] + '/*/*')]"


def simulate(folder, share):
    import numpy as np

    from textclf_tasks import PromptPlan
    from textclf_tasks.lab.records.identity import Model, record_path
    from textclf_tasks.lab.records.record import write_run
    from textclf_tasks.lab.records.run import Run
    from textclf_tasks.spec.catalog import load_tasks

    generator = np.random.default_rng(0)
    for task in load_tasks(["textclf"]):
        plan = PromptPlan(task)
        items = plan.items[: round(share * len(plan.items))]
        description, ids = plan.describe(items), [item.id for item in items]
        gold = np.array([task.labels.names.index(item.label) for item in items])
        for number, skill in enumerate(np.linspace(0.5, 2, 50)):
            signal = skill * np.eye(len(task.labels))[gold]
            scores = (signal + generator.normal(size=signal.shape)).astype(np.float32)
            model = Model(f"model-{number}", "simulated")
            record = Run(description, model, ids, gold, scores.argmax(axis=1), scores)
            write_run(record, record_path(folder, model, description))


def main():
    for share in (0.1, 1):
        with tempfile.TemporaryDirectory() as folder:
            # In a child, so that this process stays small: children inherit its peak memory.
            run("python", __file__, f"{folder}/runs", share)
            peer, _ = run("python", "-c", READ, f"{folder}/runs")
            command = "textclf", "report", "runs", "--output", "report"
            least, (seconds, peak), most = sorted(run(*command, cwd=folder) for _ in range(3))
            page = Path(folder, "report/index.html").stat().st_size / 1e6
        print(
            f"{share:.0%} of items: {seconds:.1f} s ({least[0]:.1f} to {most[0]:.1f}), "
            f"{peak:.0f} MB, {seconds / peer:.0f} x pandas; "
            f"a page of {page:.1f} MB"
        )


if __name__ == "__main__":
    simulate(Path(sys.argv[1]), float(sys.argv[2])) if sys.argv[1:] else main()
