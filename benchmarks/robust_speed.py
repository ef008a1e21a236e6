"""Times TREC's robust task with `textclf_hf`, beside the plain task and beside `hf`."""

from lm_eval.models.huggingface import HFLM
from scoring import best_of_hf, requests_for, timed

from textclf_tasks.backends.local.model import PackedHFLM

ITEMS = 200
plain = HFLM("distilbert/distilgpt2", device="cpu", dtype="float32")
ours = PackedHFLM(plain.model, tokenizer=plain.tokenizer)
timed(ours, requests_for("trec", 2, "balanced", 16))  # warm-up, and the self-check
print("shots | plain, ms an item | robust | hf on robust | over plain | hf over it | largest gap")
for shots, sizes in ((0, (4, 16)), (8, (1, 4)), (32, (1,))):
    requests = requests_for("trec_robust", shots, "balanced", ITEMS)
    simple = 1000 * timed(ours, requests_for("trec", shots, "balanced", ITEMS))[0] / ITEMS
    seconds, scores = timed(ours, requests)
    robust = 1000 * seconds / ITEMS
    rows = [n for n, each in enumerate(requests) if each.doc_id in range(0, 100, 20)]  # 5 templates
    seconds, _, expected = best_of_hf(plain, [requests[row] for row in rows], sizes)
    peer, gap = 1000 * seconds / 5, abs(scores[rows] - expected).max()
    print(f"{shots} | {simple:.0f} | {robust:.0f} | {peer:.0f}", end=" | ")
    print(f"{robust / simple:.1f} | {peer / robust:.1f} | {gap:.1g}")
