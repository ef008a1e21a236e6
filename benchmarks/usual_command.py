"""Times TREC under `--model hf`, beside `textclf_hf` and lm-eval's own code, `hf_plain`.

Each time is that of a whole evaluation of a loaded gpt2, from building the prompts to the metrics.
"""

import logging
import statistics
import time

import lm_eval
import lm_eval.models
from lm_eval.api.registry import get_model
from lm_eval.tasks import TaskManager

from textclf_tasks.spec.catalog import TASK_CONFIGS

ROUNDS, ITEMS = 7, 100  # in turns, because a shared machine's speed drifts
# By shots: the items that the slow peer gets, and its best batch size in backend_speed.py.
PEER = {0: (100, 32), 8: (20, 4), 32: (10, 4)}


def seconds_an_item(backend, shots, items=ITEMS, batch_size=1):
    lm = get_model(backend)("openai-community/gpt2", device="cpu", batch_size=batch_size)
    manager = TaskManager(include_path=str(TASK_CONFIGS), include_defaults=False)
    tasks = manager.load(["textclf_trec"])
    tasks["tasks"]["textclf_trec"].set_config("num_fewshot", shots)
    start = time.perf_counter()
    lm_eval.evaluate(lm, tasks, limit=items)
    return (time.perf_counter() - start) / items


logging.disable(logging.WARNING)
seconds_an_item("hf", 2, 20)  # warm-up
for shots, (items, batch_size) in PEER.items():
    times = {"hf": [], "textclf_hf": []}
    for turn in range(ROUNDS):
        for backend in list(times)[:: -1 if turn % 2 else 1]:
            times[backend].append(seconds_an_item(backend, shots))
    usual = statistics.median(times["hf"])
    ratio = statistics.median(a / b for a, b in zip(*times.values(), strict=True))
    peer = seconds_an_item("hf_plain", shots, items, batch_size)
    print(
        f"{shots} shots: hf {1000 * usual:.1f} ms an item, {ratio:.2f} times textclf_hf's; "
        f"hf_plain takes {peer / usual:.1f} times as long",
        flush=True,
    )
