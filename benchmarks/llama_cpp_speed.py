"""Times gpt2 on TREC at 8 shots, in `textclf_hf` and in llama.cpp's server with its prompt cache.

It needs `pip install gguf`, and the path of `llama-server` as its argument. The server writes one
token, and the labels are read from its 20 `top_logprobs`.
"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import requests as http
from llama_server import serving, write_gguf
from scoring import requests_for, timed

from textclf_tasks.backends.local.model import PackedHFLM

ITEMS, CLASSES = 300, 6


def main(program):
    lm = PackedHFLM("openai-community/gpt2", device="cpu", dtype="float32")
    requests = requests_for("trec", 8, "balanced", ITEMS)
    firsts = [lm.tok_encode(each.args[1])[0] for each in requests[:CLASSES]]
    timed(lm, requests_for("trec", 2, "balanced", 2))  # warm-up
    seconds, scores = timed(lm, requests)
    ours = scores.reshape(-1, CLASSES).argmax(axis=1)
    print(f"textclf_hf: {1000 * seconds / ITEMS:.1f} ms an item")

    def ask(request):
        body = {"prompt": request.args[0], "max_tokens": 1, "logprobs": 20, "temperature": 0}
        reply = http.post(
            f"{url}/completions", json=body | {"cache_prompt": True}, timeout=60
        ).json()
        top = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
        logprobs = {each["id"]: each["logprob"] for each in top}
        return np.argmax([logprobs.get(token, -np.inf) for token in firsts])

    with tempfile.TemporaryDirectory() as folder:
        write_gguf(lm.model, lm.tokenizer, f"{folder}/gpt2.gguf")
        for slots in (1, 4, 16):
            with (
                serving(program, f"{folder}/gpt2.gguf", slots) as url,
                ThreadPoolExecutor(slots) as pool,
            ):
                start = time.perf_counter()
                theirs = list(pool.map(ask, requests[::CLASSES]))
                took = time.perf_counter() - start
            print(
                f"llama.cpp, {slots} at once: {1000 * took / ITEMS:.1f} ms, {took / seconds:.1f} "
                f"times as long; the same prediction on {(ours == theirs).sum()} of {ITEMS}"
            )


if __name__ == "__main__":
    main(sys.argv[1])
