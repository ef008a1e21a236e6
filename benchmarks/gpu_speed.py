"""Times `textclf_hf` beside `hf` with random weights in the shape of an 8B Llama, in bfloat16.

Each case has a process of its own, because users only ever make the first call.
"""

import argparse
import subprocess
import sys
from itertools import product

import torch
import transformers
from lm_eval.models.huggingface import HFLM
from scoring import best_of_hf, requests_for, share_of_the_limit

from textclf_tasks.backends.local.model import PackedHFLM

LLAMA_8B = {
    "vocab_size": 128_256,
    "hidden_size": 4096,
    "intermediate_size": 14_336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131_072,
}
TINY = {"vocab_size": 50_257, "hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 1}
ITEMS_FOR_HF = {0: 512, 8: 256, 18: 8, 32: 64, 64: 4, 512: 4}  # by shots
CASES = [
    *product(["trec"], ["logprob", "generate"], [0, 8, 32, 512]),
    *product(["trec_learning"], ["logprob"], [18, 64]),  # about 2,000 and 7,000 tokens
    *product(["trec_robust"], ["logprob", "generate"], [8]),
    *product(["sst2"], ["logprob"], [0, 8]),
]


def measure(arguments):
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.tokenizer)
    config = transformers.LlamaConfig(**LLAMA_8B | (TINY if arguments.tiny else {}))
    with torch.device(arguments.device):
        dtype = torch.float32 if arguments.tiny else torch.bfloat16
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    task, mode, shots = CASES[arguments.case]
    items, sample = (64, 2) if arguments.tiny else (None, ITEMS_FOR_HF[shots])
    fast = PackedHFLM(model, tokenizer=tokenizer)
    requests = requests_for(task, shots, "balanced", items, mode)
    (first, rate, seconds, *_), (second, *_) = (share_of_the_limit(fast, requests) for _ in "12")
    sampled = requests_for(task, shots, "balanced", sample, mode)
    sizes = (1, 2) if sample <= 8 else (8, 32)
    peer, _, _ = best_of_hf(HFLM(model, tokenizer=tokenizer), sampled, sizes)
    gain = peer / sample / (seconds / (requests[-1].doc_id + 1))
    print(
        f"{task}, {mode}, {shots} shots, {fast.path.value}: {gain:.1f} times hf; {first:.0%} of "
        f"{rate / 1e12:.3g} TFLOP/s, and {second:.0%} in a second call"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer", default="openai-community/gpt2", help="a name or a folder")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true", help="only try the script out")
    parser.add_argument("--case", type=int, choices=range(len(CASES)), help="default: each")
    arguments = parser.parse_args()
    if arguments.case is not None:
        return measure(arguments)
    for case in range(len(CASES)):
        subprocess.run([sys.executable, *sys.argv, f"--case={case}"], check=True)


if __name__ == "__main__":
    main()
