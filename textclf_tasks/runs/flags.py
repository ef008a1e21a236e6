"""What a reader of some runs' mean should know."""

from collections.abc import Sequence
from enum import Enum
from statistics import fmean
from typing import NamedTuple

from textclf_tasks.runs.run import Run
from textclf_tasks.scoring.diagnostics import is_collapsed, unlikely_labels
from textclf_tasks.spec.fit import SHORT_ABOVE, ShotsFit


class Kind(Enum):
    CUT = "{share} of prompts cut"
    SHORT = "{fit} shots fit"
    COLLAPSED = "collapsed"
    UNLIKELY = "labels improbable"
    INVALID = "{share} invalid"
    NO_SAMPLES = "no samples"


_OF_RUNS = (Kind.COLLAPSED, Kind.UNLIKELY)


class Flag(NamedTuple):
    kind: Kind
    share: float = 1  # of the items, or of the runs
    runs: int = 1
    fit: ShotsFit | None = None

    def __str__(self) -> str:
        if self.kind in _OF_RUNS and self.runs > 1:
            return f"{round(self.share * self.runs)} of {self.runs} {self.kind.value}"
        share = "<1%" if self.share < 0.01 else f"{self.share:.0%}"
        return self.kind.value.format(
            share=share, fit=f"only {self.fit}" if self.fit else "not all"
        )


def collapsed(run: Run) -> bool:
    return run.has_items and is_collapsed(run.gold, run.pred, run.description.labels)


def flags_of(runs: Sequence[Run]) -> list[Flag]:
    short, fit = max(map(_share_short, runs)), None
    if fits := [run.shots_fit for run in runs if run.shots_fit]:
        fit = ShotsFit(min(each.fewest for each in fits), max(each.most for each in fits), short)
    shares = {
        Kind.CUT: fmean(run.share_cut or 0 for run in runs),
        Kind.SHORT: short if short > SHORT_ABOVE else 0,
        Kind.COLLAPSED: fmean(map(collapsed, runs)),
        Kind.UNLIKELY: fmean(bool(unlikely_labels(run.description, run.scores)) for run in runs),
        Kind.INVALID: fmean(map(_share_invalid, runs)),
        Kind.NO_SAMPLES: fmean(not run.has_items for run in runs),
    }
    return [Flag(kind, share, len(runs), fit) for kind, share in shares.items() if share]


def worded(flags: Sequence[Flag]) -> str:
    return "; ".join(map(str, flags))


def _share_short(run: Run) -> float:
    if run.shots_fit:
        return run.shots_fit.share_short
    return (run.share_cut or 0) if run.signature.shots else 0  # Older runs counted only cuts.


def _share_invalid(run: Run) -> float:
    has_invalid = (run.pred < 0).any() or "invalid_rate" in run.reported
    return run.value_and_error("invalid_rate")[0] if has_invalid else 0
