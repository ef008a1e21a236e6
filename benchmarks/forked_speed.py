"""Times the forked path beside `hf`: a Qwen 3.5 of random weights, on TREC at 8 shots."""

import numpy as np
import torch
import transformers
from lm_eval.models.huggingface import HFLM
from scoring import best_of_hf, requests_for, timed

from textclf_tasks.backends.local.model import PackedHFLM

SHAPE = {
    "hidden_size": 640,
    "intermediate_size": 2048,
    "num_hidden_layers": 12,
    "num_attention_heads": 5,
    "num_key_value_heads": 1,
    "head_dim": 128,
    "linear_num_key_heads": 5,
    "linear_num_value_heads": 5,
    "tie_word_embeddings": True,
}
ITEMS, SAMPLE = 500, 8


def main():
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model("qwen3_5_text", vocab_size=len(tokenizer), **SHAPE)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    plain, fast = HFLM(model, tokenizer=tokenizer), PackedHFLM(model, tokenizer=tokenizer)
    timed(plain, requests_for("trec", 2, "balanced", 2))  # warm-up
    seconds, scores = timed(fast, requests_for("trec", 8, "balanced", ITEMS))
    peer, size, expected = best_of_hf(
        plain, requests_for("trec", 8, "balanced", SAMPLE), (1, 4, 16)
    )
    ours, theirs = 1000 * seconds / ITEMS, 1000 * peer / SAMPLE
    print(
        f"{model.num_parameters() / 1e6:.0f}M parameters, {fast.path.value}: {ours:.1f} ms an "
        f"item; hf at batch size {size}: {theirs:.0f} ms; {theirs / ours:.1f} times; "
        f"largest gap {np.abs(scores[: len(expected)] - expected).max():.1g}"
    )


if __name__ == "__main__":
    main()
