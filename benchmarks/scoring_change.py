"""Times scoring with gpt2 in turns with an earlier git revision.

python benchmarks/scoring_change.py 3bea4b3
"""

import statistics
import sys
import time

from checkouts import ROOT, checked_out, python

CASES = [("textclf_trec", 8, 200), ("textclf_sst2", 0, 100), ("textclf_20ng", 6, 20)]
ROUNDS = 3


def measure():
    import lm_eval.models  # noqa: F401
    from lm_eval.api.instance import Instance
    from lm_eval.api.registry import get_model

    from textclf_tasks import PromptPlan, load_task

    lm = get_model("textclf_hf")("openai-community/gpt2", device="cpu", dtype="float32")
    for name, shots, items in [("textclf_trec", 2, 30), *CASES]:  # The first warms it up.
        plan = PromptPlan(load_task(name), shots=shots)
        pairs = (tuple(each) for item in plan.items[:items] for each in plan.requests(item))
        requests = [Instance("loglikelihood", {}, pair, 0, (name, 0, 1)) for pair in pairs]
        start = time.perf_counter()
        lm.loglikelihood(requests, disable_tqdm=True)
        print(time.perf_counter() - start)


def main(revision):
    def run(checkout):
        return list(map(float, python(checkout, __file__, "--measure").split()))[1:]

    with checked_out(revision) as earlier:
        rounds = [(run(ROOT), run(earlier)) for _ in range(ROUNDS)]
    for number, (name, shots, _) in enumerate(CASES):
        ratios = sorted(now[number] / then[number] for now, then in rounds)
        spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
        print(f"{name}, {shots} shots: {statistics.median(ratios):.2f} times as long ({spread})")


if __name__ == "__main__":
    measure() if sys.argv[1] == "--measure" else main(sys.argv[1])
