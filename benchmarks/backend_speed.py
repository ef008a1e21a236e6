"""Times `textclf_hf` on TREC beside `hf` and llama.cpp: scoring and writing, plain and robust.

Run it on an idle Linux machine.
"""

import argparse
import ctypes
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import psutil
import requests as http
from lm_eval.models.huggingface import HFLM
from scoring import best_of_hf, requests_for, share_of_the_limit, timed

from textclf_tasks.backends.local import families
from textclf_tasks.backends.local.model import PackedHFLM

BATCH_SIZES = {0: (8, 32), 8: (1, 4, 16), 32: (1, 4)}  # for hf, by shots
ITEMS_FOR_HF = {0: 35, 8: 15, 32: 5}
ITEMS_FOR_LLAMA, SLOTS = 100, 4


def with_peak(work, process="self"):
    """Returns the work's result, and the process's peak megabytes while it ran."""
    ctypes.CDLL(None).malloc_trim(0)
    Path(f"/proc/{process}/clear_refs").write_text("5")
    result, status = work(), Path(f"/proc/{process}/status").read_text()
    return result, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1000


def on_llama(url, lm, requests, slots=SLOTS):
    """Seconds an item. To score, the server writes one token and lists the 20 likeliest."""

    def ask(request):
        text, ending = request.args
        body = {"max_tokens": 1, "logprobs": 20}
        if request.request_type == "generate_until":
            body = {"max_tokens": ending["max_gen_toks"], "stop": ending["until"]}
        body["prompt"] = lm.tok_encode(text)[body["max_tokens"] - lm.max_length + 1 :]
        body |= {"temperature": 0, "cache_prompt": True}
        http.post(f"{url}/completions", json=body, timeout=600).raise_for_status()

    items = {each.doc_id: each for each in requests if each.doc_id < ITEMS_FOR_LLAMA}
    start = time.perf_counter()
    with ThreadPoolExecutor(slots) as pool:
        list(pool.map(ask, items.values()))
    return (time.perf_counter() - start) / len(items)


def measure(plain, requests, shots, url):
    """Returns a line of the table, and our distinct tokens a second."""
    items, ours = requests[-1].doc_id + 1, PackedHFLM(plain.model, tokenizer=plain.tokenizer)
    (share, _, seconds, answers, work), peak = with_peak(lambda: share_of_the_limit(ours, requests))
    # Evenly spaced over the first five blocks, so that each template has its share.
    spaced = {n * 100 // ITEMS_FOR_HF[shots] for n in range(ITEMS_FOR_HF[shots])}
    rows = [n for n, each in enumerate(requests) if each.doc_id in spaced]
    peer, size, expected = best_of_hf(plain, [requests[n] for n in rows], BATCH_SIZES[shots])
    plain.batch_size_per_gpu = size
    _, peer_peak = with_peak(lambda: timed(plain, [requests[n] for n in rows[: 6 * size]][:size]))
    agreed = f"{(answers[rows] == expected).sum()} of {len(rows)} equal"
    if answers.dtype.kind == "f":
        agreed = f"gap {abs(answers[rows] - expected).max():.1g}"
    each = seconds / items
    line = f"{ours.path.value} {1000 * each:.1f} ms, {share:.0%} of the limit, {peak:.0f} MB | "
    line += f"hf ({size}) {peer / len(spaced) / each:.1f} x, {peer_peak:.0f} MB, {agreed}"
    if url:
        (server,) = (each for each in psutil.Process().children() if "llama" in each.name())
        served, served_peak = with_peak(lambda: on_llama(url, plain, requests), server.pid)
        line += f" | llama.cpp {served / each:.1f} x, {served_peak:.0f} MB"
    return line, work.tokens / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--modes", nargs="+", default=["logprob", "generate"])
    parser.add_argument("--shots", nargs="+", type=int, default=list(BATCH_SIZES))
    parser.add_argument("--tasks", nargs="+", default=["trec", "trec_robust"])
    parser.add_argument("--items", type=int, default=500)
    parser.add_argument("--llama", metavar="PATH_OF_LLAMA_SERVER")
    parser.add_argument("--forked", action="store_true", help="take the forked path")
    arguments = parser.parse_args()
    if arguments.forked:
        families.sharing_paths = lambda *_: [families.ScoringPath.FORKED]
    plain, url = HFLM(arguments.model, device="cpu", dtype="float32"), None
    timed(plain, requests_for("trec", 2, "balanced", 2))  # warm-up
    with ExitStack() as stack:
        if arguments.llama:
            sys.path.append(str(Path(__file__).parents[1] / "tests"))
            from support.llama_server import serving, write_gguf

            path = f"{stack.enter_context(tempfile.TemporaryDirectory())}/model.gguf"
            write_gguf(plain.model, plain.tokenizer, path)
            url = stack.enter_context(serving(arguments.llama, path, SLOTS))
        for mode, shots in product(arguments.modes, arguments.shots):
            rates = []
            for task in arguments.tasks:
                if (task, shots) == ("trec_robust", 32):
                    continue  # One of its templates outgrows gpt2's context.
                requests = requests_for(task, shots, "balanced", arguments.items, mode)
                line, rate = measure(plain, requests, shots, url)
                rates.append(rate)
                pace = (
                    f" | {rate / rates[0]:.0%} of the first's tokens a second" if rates[1:] else ""
                )
                print(f"{mode} {shots} {task}: {line}{pace}", flush=True)


if __name__ == "__main__":
    main()
