"""What the benchmarks of the backend share."""

import time
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from lm_eval.api.instance import Instance

from textclf_tasks import Options, PromptPlan, load_task
from textclf_tasks.backends.local.decoding import Decoding
from textclf_tasks.backends.local.encoding import encode_pairs
from textclf_tasks.backends.local.kernels import onednn_linear, prefers_onednn
from textclf_tasks.backends.local.trie import build_trie


class Work(NamedTuple):
    tokens: int  # distinct ones
    operations: float
    operations_of_hf: float  # with no padding; 0 for written answers


def requests_for(name, shots, sampler, items, mode="logprob"):
    task = load_task(f"textclf_{name}")
    options = {"sampler": sampler, "mode": mode}
    one_set = {} if name.endswith(("_robust", "_learning")) else {"items_per_block": 0}
    plan = PromptPlan(task, Options.parse(task, options | one_set), shots)
    kind = "loglikelihood" if mode == "logprob" else "generate_until"
    return [
        Instance(kind, {}, (context, ending or plan.generation), 0, (name, index, 1))
        for index, item in enumerate(plan.items[:items])
        for context, ending in plan.requests(item)
    ]


def timed(lm, requests):
    """Seconds, and each request's score or text."""
    start = time.perf_counter()
    answers = getattr(lm, requests[0].request_type)(requests, disable_tqdm=True)
    seconds = time.perf_counter() - start
    return seconds, np.array([each if isinstance(each, str) else each[0] for each in answers])


def matrix_multiply_rate(model, multiply=None):
    """Operations a second, by default with the kernel that our scorer uses."""
    size = 8192 if model.device.type == "cuda" else 2048
    matrix = torch.randn(size, size, device=model.device, dtype=model.dtype)
    is_quicker = matrix.is_cpu and matrix.dtype == torch.float32 and prefers_onednn()
    seconds, multiply = [], multiply or (onednn_linear if is_quicker else torch.matmul)
    for _ in range(12):
        start = time.perf_counter()
        multiply(matrix, matrix)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / np.median(seconds[2:])


def count_work(lm, requests, written=0):
    """Each distinct token through the layers and over its ancestors; the head where it is read."""
    pairs = [
        (text, end if isinstance(end, str) else " a") for text, end in (r.args for r in requests)
    ]
    encoded = encode_pairs(lm, pairs)
    trie = build_trie(
        encoded, lm.max_length - (requests[0].args[1]["max_gen_toks"] if written else 0)
    )
    config, head = lm.model.config, lm.model.get_output_embeddings()
    layers = sum(
        module.weight.numel()
        for module in lm.model.modules()
        if type(module).__name__ in ("Linear", "Conv1D") and module is not head
    )
    pair, head = 2 * config.hidden_size * config.num_hidden_layers, head.weight.numel()
    fed_back = max(written - len(requests), 0)
    seen = (trie.position + 1).sum() + fed_back * trie.position[trie.read_node].mean()
    tokens, reads = len(trie) + fed_back, written or len(set(trie.read_node))
    inputs = {(each.context + each.ending[:-1])[-lm.max_length :] for each in encoded}
    of_hf = sum((layers + head + pair * len(each) / 2) * len(each) for each in inputs)
    return Work(
        tokens, 2 * (layers * tokens + pair * seen + head * reads), 0 if written else 2 * of_hf
    )


def share_of_the_limit(lm, requests):
    """The rate is measured just before and after, because a shared machine's speed drifts."""
    before, written, finished = matrix_multiply_rate(lm.model), [], Decoding.is_finished
    with patch.object(Decoding, "is_finished", lambda *row: written.append(1) or finished(*row)):
        seconds, answers = timed(lm, requests)
    rate, work = (
        (before + matrix_multiply_rate(lm.model)) / 2,
        count_work(lm, requests, len(written)),
    )
    return work.operations / rate / seconds, rate, seconds, answers, work


def best_of_hf(plain, requests, sizes):
    """The seconds, batch size and scores of `hf` at its best."""
    tried = []
    for size in sizes:
        plain.batch_size_per_gpu = size
        seconds, scores = timed(plain, requests)
        tried.append((seconds, size, scores))
    return min(tried, key=lambda each: each[0])
