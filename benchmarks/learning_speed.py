"""Times our scorer on the long prefixes of a learning task, beside `hf_plain` and llama.cpp.

It then reads its peak memory, on a small random model whose weights hide none of the growth.
Run it on an idle Linux machine.
"""

import argparse
import ctypes
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from backend_speed import on_llama, with_peak
from lm_eval.models.huggingface import HFLM
from scoring import matrix_multiply_rate, requests_for, share_of_the_limit, timed

from textclf_tasks.backends.local.model import PackedHFLM

BLOCK, M_MMAP_THRESHOLD = 20, -3
BLOCKS = {18: 2, 64: 1}  # by shots of each class: about 2,000 and 7,000 tokens
SMALL = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2}


def speed(plain, shots, url):
    ours = PackedHFLM(plain.model, tokenizer=plain.tokenizer)
    items = BLOCK * BLOCKS[shots]
    requests = requests_for("trec_learning", shots, "balanced", items)
    share, rate, seconds, scores, _ = share_of_the_limit(ours, requests)
    of_matmul = share * rate / matrix_multiply_rate(ours.model, torch.matmul)
    first = [each for each in requests if each.doc_id == 0]
    peer, expected = timed(plain, first)
    line = (
        f"{len(ours.tok_encode(first[0].args[0])):,} tokens: {seconds / items:.2f} s an item, "
        f"{share:.0%} of the limit ({of_matmul:.0%} at the rate of torch.matmul) | hf_plain "
        f"{peer * items / seconds:.0f} x, gap {abs(scores[: len(first)] - expected).max():.1g}"
    )
    if url:
        block = [each for each in requests if each.doc_id < BLOCK]
        line += f" | llama.cpp {on_llama(url, plain, block, slots=1) * items / seconds:.1f} x"
    print(line, flush=True)


def memory(tokenizer):
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 200_000)  # or freed tensors blur the peak
    sizes = {"vocab_size": len(tokenizer), "max_position_embeddings": 2**17}
    config = transformers.LlamaConfig(**SMALL, **sizes, num_attention_heads=2)
    lm = PackedHFLM(transformers.LlamaForCausalLM(config).eval(), tokenizer=tokenizer)
    timed(lm, requests_for("trec_learning", 1, "balanced", BLOCK))
    for shots, blocks in ((18, 1), (18, 5), (18, 25), (64, 1), (160, 1), (330, 1), (680, 1)):
        requests = requests_for("trec_learning", shots, "balanced", BLOCK * blocks)
        (_, idle), (_, peak) = with_peak(list), with_peak(lambda asked=requests: timed(lm, asked))
        tokens = len(lm.tok_encode(requests[0].args[0]))
        print(f"{tokens:,} tokens, {blocks} blocks: {peak - idle:.0f} MB more", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--llama", metavar="PATH_OF_LLAMA_SERVER")
    arguments = parser.parse_args()
    plain = HFLM(arguments.model, device="cpu", dtype="float32")
    timed(plain, requests_for("trec_learning", 1, "balanced", 1))  # warm-up
    if arguments.llama:
        sys.path.append(str(Path(__file__).parents[1] / "tests"))
        from support.llama_server import serving, write_gguf

        with tempfile.TemporaryDirectory() as folder:
            write_gguf(plain.model, plain.tokenizer, path := f"{folder}/model.gguf")
            with serving(arguments.llama, path, 1, 8192) as url:
                for shots in BLOCKS:
                    speed(plain, shots, url)
    else:
        for shots in BLOCKS:
            speed(plain, shots, None)
    memory(plain.tokenizer)


if __name__ == "__main__":
    main()
