"""What the benchmarks of the backend share."""

import time

import numpy as np
import torch
from lm_eval.api.instance import Instance

from textclf_tasks import Options, PromptPlan, load_task
from textclf_tasks.backends.local.encoding import encode_pairs
from textclf_tasks.backends.local.trie import build_trie


def requests_for(name, shots, sampler, items):
    task = load_task(f"textclf_{name}")
    plan = PromptPlan(task, Options.parse(task, {"sampler": sampler}), shots)
    return [
        Instance("loglikelihood", {}, tuple(request), 0, (name, index, 1))
        for index, item in enumerate(plan.items[:items])
        for request in plan.requests(item)
    ]


def timed(lm, requests):
    start = time.perf_counter()
    answers = lm.loglikelihood(requests, disable_tqdm=True)
    return time.perf_counter() - start, np.array([score for score, _ in answers])


def matrix_multiply_rate(model):
    size = 8192 if model.device.type == "cuda" else 2048
    matrix = torch.randn(size, size, device=model.device, dtype=model.dtype)
    seconds = []
    for _ in range(12):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / np.median(seconds[2:])


def needed_operations(lm, requests):
    """Each distinct token through the layers and over its ancestors; the head where it is read."""
    trie = build_trie(encode_pairs(lm, [each.args for each in requests]), lm.max_length)
    config, head = lm.model.config, lm.model.get_output_embeddings()
    layers = sum(
        module.weight.numel()
        for module in lm.model.modules()
        if type(module).__name__ in ("Linear", "Conv1D") and module is not head
    )
    attention = 2 * config.hidden_size * config.num_hidden_layers * (trie.position + 1).sum()
    return 2 * (layers * len(trie) + attention + head.weight.numel() * len(set(trie.read_node)))


def share_of_the_limit(lm, requests):
    """The rate is measured just before and after, because a shared machine's speed drifts."""
    before = matrix_multiply_rate(lm.model)
    seconds, _ = timed(lm, requests)
    rate = (before + matrix_multiply_rate(lm.model)) / 2
    return needed_operations(lm, requests) / rate / seconds, rate, seconds


def best_of_hf(plain, requests, sizes):
    """The seconds, batch size and scores of `hf` at its best."""
    tried = []
    for size in sizes:
        plain.batch_size_per_gpu = size
        seconds, scores = timed(plain, requests)
        tried.append((seconds, size, scores))
    return min(tried, key=lambda each: each[0])
