"""What a reader of some runs' mean should know."""

from collections.abc import Sequence
from enum import Enum
from statistics import fmean
from typing import NamedTuple

from textclf_tasks.runs.run import Run
from textclf_tasks.scoring.diagnostics import is_collapsed


class Kind(Enum):
    CUT = "{share} of prompts cut"
    COLLAPSED = "collapsed"
    INVALID = "{share} invalid"
    NO_SAMPLES = "no samples"


class Flag(NamedTuple):
    kind: Kind
    share: float = 1  # of the items, or for COLLAPSED of the runs
    runs: int = 1

    def __str__(self) -> str:
        if self.kind is Kind.COLLAPSED and self.runs > 1:
            return f"{round(self.share * self.runs)} of {self.runs} {self.kind.value}"
        return self.kind.value.format(share="<1%" if self.share < 0.01 else f"{self.share:.0%}")


def collapsed(run: Run) -> bool:
    return run.has_items and is_collapsed(run.gold, run.pred, run.description.labels)


def flags_of(runs: Sequence[Run]) -> list[Flag]:
    shares = {
        Kind.CUT: fmean(run.share_cut or 0 for run in runs),
        Kind.COLLAPSED: fmean(map(collapsed, runs)),
        Kind.INVALID: fmean(map(_share_invalid, runs)),
        Kind.NO_SAMPLES: fmean(not run.has_items for run in runs),
    }
    return [Flag(kind, share, len(runs)) for kind, share in shares.items() if share]


def worded(flags: Sequence[Flag]) -> str:
    return "; ".join(map(str, flags))


def _share_invalid(run: Run) -> float:
    has_invalid = (run.pred < 0).any() or "invalid_rate" in run.reported
    return run.value_and_error("invalid_rate")[0] if has_invalid else 0
