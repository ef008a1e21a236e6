"""Times the loading of a folder of small files, beside scikit-learn's `load_files`."""

import tempfile
import time
from pathlib import Path

from sklearn.datasets import load_files

from textclf_tasks import load_corpus, load_task
from textclf_tasks.spec.task import TASK_CLASS


def seconds(function, *arguments, **settings):
    start = time.perf_counter()
    function(*arguments, **settings)
    return time.perf_counter() - start


for count in (5_000, 50_000):
    with tempfile.TemporaryDirectory() as folder:
        for number in range(count):
            path = Path(folder, "data", "ab"[number % 2], f"{number}.txt")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"A short note, number {number}.")
        task = Path(folder, "own.yaml")
        task.write_text(
            f"task: own\nclass: !function {TASK_CLASS}\nlabels: [a, b]\n"
            "dataset: {train: data, text: text, label: label, stable_split: true}\n"
            "templates: {plain: {prompt: '{text}'}}\n"
        )
        ours = seconds(load_corpus, load_task(task))
        peer = seconds(load_files, f"{folder}/data", encoding="utf-8")
        print(f"{count:,} files: {ours:.2f} s, {ours / peer:.1f} times load_files")
