"""BLSTM-2DCNN on TREC's training and dev items, for a number of epochs that was chosen before.

Usage: textclf baseline blstm_all_items --plugin benchmarks/blstm_all_items.py --cased --epochs N
    --vectors FILE --tasks textclf_trec
"""

from textclf_tasks import register_system
from textclf_tasks.lab.systems.baselines.registry import BASELINES

BLSTM = BASELINES.get("blstm_2dcnn")


@register_system(
    "blstm_all_items",
    BLSTM.version,
    settings=BLSTM.declared,
    checkpoints=BLSTM.checkpoints,
    scores=BLSTM.scores,
    learns_from=["all"],
)
def train(job):
    return BLSTM(job)
