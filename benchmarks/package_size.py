"""Counts the package's Python lines, and those that a plain run loads, beside a git revision."""

import sys

from checkouts import ROOT, checked_out, python

COUNT = """
import pathlib, sys
from lm_eval.__main__ import cli_evaluate
sys.argv[1:] = "--tasks textclf_trec --model dummy --num_fewshot 2 --limit 2".split()
cli_evaluate()
loaded = [m.__file__ for name, m in sys.modules.items() if name.startswith("textclf_tasks")]
for paths in (list(pathlib.Path("textclf_tasks").rglob("*.py")), list(map(pathlib.Path, loaded))):
    print(f"{sum(len(p.read_bytes().splitlines()) for p in paths):,} lines in {len(paths)} files")
"""

if __name__ == "__main__":
    revision = sys.argv[1] if sys.argv[1:] else "HEAD"
    with checked_out(revision) as earlier:
        for name, checkout in (("now", ROOT), (revision, earlier)):
            python(checkout, "-c", COUNT)  # The first run may have to prepare the data.
            whole, loaded = python(checkout, "-c", COUNT).splitlines()[-2:]
            print(f"{name}: {whole}; a plain run loads {loaded}")
