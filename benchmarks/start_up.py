"""Times `lm_eval --limit 50` up to the first forward pass: our task and backend, and lm-eval's own.

The peer is a task of lm-eval's own kind on the same items, with `hf` and with our hook off.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from textclf_tasks import load_corpus, load_task

ROUNDS = 5
UNTIL_THE_FIRST_PASS = """
import os, torch
from lm_eval.__main__ import cli_evaluate
torch.nn.modules.module.register_module_forward_pre_hook(lambda *_: os._exit(42))
cli_evaluate()
"""
FLAGS = "--model_args pretrained=openai-community/gpt2 --device cpu --limit 50 --num_fewshot 6"


def write_peer(folder):
    task, files = load_task("textclf_trec"), {}
    for split in ("train", "test"):
        rows = ({"text": e.text, "label": e.label} for e in load_corpus(task).items(split))
        files[split] = f"{folder}/{split}.jsonl"
        Path(files[split]).write_text("\n".join(map(json.dumps, rows)))
    config = {"task": "peer", "dataset_path": "json", "dataset_kwargs": {"data_files": files}}
    config |= {"output_type": "multiple_choice", "training_split": "train", "test_split": "test"}
    config |= {"doc_to_text": "text", "doc_to_target": "label", "doc_to_choice": task.labels.names}
    Path(folder, "peer.yaml").write_text(json.dumps(config))


def seconds(flags, **environment):
    command = [sys.executable, "-c", UNTIL_THE_FIRST_PASS, *f"{FLAGS} {flags}".split()]
    environment = os.environ | {"HF_HUB_OFFLINE": "1"} | environment
    start = time.perf_counter()
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    if finished.returncode != 42:
        raise SystemExit(finished.stderr)
    return time.perf_counter() - start


with tempfile.TemporaryDirectory() as folder:
    write_peer(folder)
    tasks = ["textclf_trec", "textclf_robust"]
    rounds = [
        [seconds(f"--model hf --tasks peer --include_path {folder}", TEXTCLF_NO_HOOK="1")]
        + [seconds(f"--model hf --tasks {task}") for task in tasks]
        for _ in range(ROUNDS)
    ]
peer, *ours = map(statistics.median, zip(*rounds, strict=True))
for task, each in zip(tasks, ours, strict=True):
    print(f"{task}: {each:.2f} s, {each / peer:.2f} times the peer's {peer:.2f} s")
