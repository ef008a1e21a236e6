"""Times scoring beside `hf` where least is shared, with the limit that the distinct tokens set."""

import argparse

import numpy as np
import torch
from lm_eval.models.huggingface import HFLM
from scoring import best_of_hf, requests_for, share_of_the_limit, timed

from textclf_tasks.backends.local.model import PackedHFLM

# Task, shots, sampler, items for textclf_hf, items for hf on a CPU.
CASES = [
    ("sst2", 0, "balanced", 300, 32),
    ("sst2", 8, "balanced", 300, 8),
    ("20ng", 0, "balanced", 100, 16),
    ("20ng", 6, "balanced", 100, 4),
    ("sst2", 8, "per_item", 16, 16),
    ("sst2", 8, "per_item", 2, 2),
    ("trec", 0, "balanced", 2, 2),
]


def compare(arguments):
    plain = HFLM(arguments.model, device=arguments.device, dtype=arguments.dtype)
    on_gpu = plain.device.type == "cuda"

    def fresh():
        return PackedHFLM(plain.model, tokenizer=plain.tokenizer)

    for lm in (plain, fresh()):
        timed(lm, requests_for("trec", 2, "balanced", 16))  # warm-up
    print("case | hf ms/item (batch) | textclf_hf ms/item | speed-up | gap | limit | share of it")
    for name, shots, sampler, items, sample in CASES:
        if on_gpu:
            items = sample = 500
        requests = requests_for(name, shots, sampler, items)
        # A fresh backend, so that the time includes its self-check.
        share, _, seconds, scores, work = share_of_the_limit(fresh(), requests)
        sampled = requests_for(name, shots, sampler, sample)
        peer, best, expected = best_of_hf(plain, sampled, (8, 32, 128) if on_gpu else (1, 4, 16))
        ours, theirs = 1000 * seconds / items, 1000 * peer / sample
        gap = np.abs(scores[: len(expected)] - expected).max()
        case = f"{name} {shots} {sampler}"
        print(
            f"{case} | {theirs:.4g} ({best}) | {ours:.3g} | {theirs / ours:.1f} | {gap:.1g} | "
            f"{work.operations_of_hf / work.operations:.2f} | {share:.0%}"
        )

    fast, requests = fresh(), requests_for("trec", 8, "balanced", 500)
    if arguments.profile:
        with torch.profiler.profile() as profile:
            seconds = timed(fast, requests)[0]
        for event in sorted(profile.key_averages(), key=lambda e: -e.self_cpu_time_total)[:7]:
            print(f"  {event.key}: {event.self_cpu_time_total / 1e6 / seconds:.0%}")
    for items in (100, 1000):
        seconds = timed(fast, requests_for("sst2", 2, "balanced", items))[0]
        print(f"SST-2 at 2 shots, {items} items: {1000 * seconds / items:.3g} ms/item")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--profile", action="store_true", help="say where the time goes")
    compare(parser.parse_args())


if __name__ == "__main__":
    main()
