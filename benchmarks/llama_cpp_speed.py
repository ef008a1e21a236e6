"""Times gpt2 on TREC at 8 shots, in `textclf_hf` and in llama.cpp's server with its prompt cache.

It needs `pip install gguf`, and the path of `llama-server` as its argument. The server writes one
token, and the labels are read from its 20 `top_logprobs`.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import gguf
import numpy as np
import requests as http
from scoring import requests_for, timed

from textclf_tasks.harness.backend.model import PackedHFLM

ITEMS, CLASSES = 300, 6
NAMES = {
    **{"wte": "token_embd", "wpe": "position_embd", "ln_f": "output_norm", "h.": "blk."},
    **{"ln_1": "attn_norm", "attn.c_attn": "attn_qkv", "attn.c_proj": "attn_output"},
    **{"ln_2": "ffn_norm", "mlp.c_fc": "ffn_up", "mlp.c_proj": "ffn_down"},
}


def write_gguf(lm, path):
    config, writer = lm.model.config, gguf.GGUFWriter(path, "gpt2")
    writer.add_block_count(config.n_layer)
    writer.add_context_length(config.n_positions)
    writer.add_embedding_length(config.n_embd)
    writer.add_feed_forward_length(4 * config.n_embd)
    writer.add_head_count(config.n_head)
    writer.add_layer_norm_eps(config.layer_norm_epsilon)
    bpe = json.loads(lm.tokenizer.backend_tokenizer.to_str())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(bpe["vocab"], key=bpe["vocab"].get))
    writer.add_token_merges([" ".join(pair) for pair in bpe["merges"]])
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)
    writer.add_add_bos_token(False)
    for name, weight in lm.model.transformer.named_parameters():
        is_stored_transposed = name.startswith("h.") and weight.dim() == 2
        for theirs, ours in NAMES.items():
            name = name.replace(theirs, ours)
        values = (weight.T if is_stored_transposed else weight).detach().contiguous()
        writer.add_tensor(name, values.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def serving(program, path, slots):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} -np {slots} -c {1024 * slots} -t {os.cpu_count()}"
    server = subprocess.Popen([program, "-m", path, *flags.split()], stderr=subprocess.DEVNULL)
    try:
        for _ in range(120):
            with suppress(http.ConnectionError):
                if http.get(f"http://127.0.0.1:{port}/health", timeout=5).ok:
                    break
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1/completions"
    finally:
        server.terminate()
        server.wait()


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
        reply = http.post(url, json=body | {"cache_prompt": True}, timeout=60).json()
        top = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
        logprobs = {each["id"]: each["logprob"] for each in top}
        return np.argmax([logprobs.get(token, -np.inf) for token in firsts])

    with tempfile.TemporaryDirectory() as folder:
        write_gguf(lm, f"{folder}/gpt2.gguf")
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
