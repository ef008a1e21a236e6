"""Times BLSTM-2DCNN's training on TREC, here and at an earlier git revision."""

import statistics
import sys

from checkouts import ROOT, checked_out, python

TRAINING = """
import tempfile, time
from textclf_tasks import sweep
for shots in (10, 1000):  # The first only imports torch.
    model = {"baseline": "blstm_2dcnn", "epochs": 1, "shots": shots}
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        (cell,) = sweep(baselines=[model], tasks="textclf_trec", limit=10, output=folder)
        assert cell.status == "ran", cell
print(time.perf_counter() - start)
"""

with checked_out(sys.argv[1] if sys.argv[1:] else "HEAD") as earlier:
    pairs = [[float(python(each, "-c", TRAINING)) for each in (ROOT, earlier)] for _ in range(3)]
now, then = map(statistics.median, zip(*pairs, strict=True))
print(f"An epoch of 1,000 questions: {now:.1f} s, {now / then:.2f} x {then:.1f} s")
