"""Times the host's work for an item, with a model that computes nothing, beside a git revision.

python benchmarks/host_speed.py bf29cae
"""

import resource
import statistics
import sys
import time
from types import SimpleNamespace

from checkouts import ROOT, checked_out, python

ROUNDS = 3


def idle_backend():
    import lm_eval.models  # noqa: F401
    import torch
    import transformers
    from lm_eval.api.registry import get_model

    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    sizes = {"hidden_size": 2, "intermediate_size": 2, "num_attention_heads": 1}
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), num_hidden_layers=0, max_position_embeddings=32_768, **sizes
    )
    model = transformers.LlamaForCausalLM(config).eval()

    def forward(input_ids, logits_to_keep=slice(None), **_):
        hidden = torch.zeros(*input_ids.shape, 2)
        return SimpleNamespace(logits=model.lm_head(hidden[:, logits_to_keep]))

    model.forward = forward
    return get_model("textclf_hf")(model, tokenizer=tokenizer)


def measure(name, shots, items):
    """Microseconds an item to build the requests and answer them, and the peak in megabytes."""
    from lm_eval.tasks import TaskManager

    from textclf_tasks.spec.catalog import TASK_CONFIGS

    manager = TaskManager(include_path=str(TASK_CONFIGS), include_defaults=False)
    for count in map(int, shots.split(",")):
        lm, task = idle_backend(), manager.load([name])["tasks"][name]
        task.set_config("num_fewshot", count)
        start = time.perf_counter()
        task.build_all_requests(limit=int(items) or None)
        lm.loglikelihood(task.instances, disable_tqdm=True)
        print(1e6 * (time.perf_counter() - start) / (task.instances[-1].doc_id + 1))
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000)


def main(revision):
    def run(checkout, *arguments):
        return list(map(float, python(checkout, __file__, "--measure", *arguments).split()))

    with checked_out(revision) as earlier:
        # The first count warms the libraries up. The earlier code may be slow at 512 shots.
        rounds = [
            (
                run(ROOT, "textclf_sst2", "0,0,32,512", "0")[1:4],
                run(earlier, "textclf_sst2", "0,0,32", "0")[1:3],
            )
            for _ in range(ROUNDS)
        ]
        slow = run(earlier, "textclf_sst2", "0,512", "200")[1]
    now, then = (
        [*map(statistics.median, zip(*side, strict=True))] for side in zip(*rounds, strict=True)
    )
    for shots, ours, theirs in zip((0, 32, 512), now, [*then, slow], strict=True):
        print(
            f"SST-2, {shots} shots: {ours:.0f} us an item, {ours / then[0]:.2f} x the zero-shot "
            f"cost at {revision}, which took {theirs:.0f} us ({theirs / then[0]:.1f} x)"
        )
    each, peak = run(ROOT, "textclf_mr", "512", "0")
    print(f"all of MR, 512 shots: {each:.0f} us an item, {peak:.0f} MB")


if __name__ == "__main__":
    measure(*sys.argv[2:]) if sys.argv[1] == "--measure" else main(sys.argv[1])
