"""Times `textclf sweep` beside a loop over `lm_eval --model hf_plain`, and its peak memory."""

import tempfile

from measuring import run

MODEL = ("--model_args", "pretrained=openai-community/gpt2", "--device", "cpu")
TREC = ("--tasks", "textclf_trec", "--limit", 100, "--metadata", '{"items_per_block": 0}')
SEEDS = (1234, 1235, 1236)
# By shots: what scoring_speed.py finds best for prompts of about that length.
BEST_BATCH_SIZES = {0: 16, 4: 4, 16: 4}


def sweep(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        return run("textclf", "sweep", *arguments, "--output", folder)


def main():
    # A backend that computes nothing leaves only the sweep's own work.
    idle = ("--model", "dummy", "--tasks", "textclf_trec", "--shots", 16)
    (_, few_peak), (_, many_peak) = (sweep(*idle, "--seeds", cells) for cells in (10, 100))
    print(f"peak memory: {few_peak:.0f} MB at 10 cells, {many_peak:.0f} MB at 100")
    ours, _ = sweep(*MODEL, *TREC, "--shots", "0,4,16", "--seeds", len(SEEDS))
    print(f"sweep: {ours:.0f} s", flush=True)
    loop = 0
    for shots, size in BEST_BATCH_SIZES.items():
        for seed in SEEDS:
            flags = ("--num_fewshot", shots, "--seed", seed, "--batch_size", size)
            seconds, _ = run("lm_eval", "--model", "hf_plain", *MODEL, *TREC, *flags)
            print(f"  lm_eval at {shots} shots: {seconds:.0f} s", flush=True)
            loop += seconds
    print(f"loop: {loop:.0f} s, {loop / ours:.1f} times the sweep")


if __name__ == "__main__":
    main()
