"""Warning flags on the mean score of some runs."""

from collections.abc import Sequence
from enum import Enum
from statistics import fmean
from typing import NamedTuple

from textclf_tasks.lab.analysis.declared import has_declared_training
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.prompting.generation import LIMITS
from textclf_tasks.prompting.replies import Reason
from textclf_tasks.scoring.diagnostics import (
    CUT_OFF_ABOVE,
    is_collapsed,
    rough_error,
    unlikely_labels,
)
from textclf_tasks.spec.signature import PER_RUN


class FlagKind(Enum):
    TRUNCATED = "{share} of prompts cut"
    COLLAPSED = "collapsed"
    UNLIKELY = "labels improbable"
    INVALID = "{share} invalid"
    CUT_OFF = "{share} cut off: raise {limit}"
    REFUSED = "{share} refused"
    TOO_LONG = "{share} too long for the server"
    EMPTY = "{share} empty"
    UNLISTED = "{share} of labels unlisted"
    ROUGH = "{rough}"
    ONE_SHOT_SET = "one shot set for all blocks"
    DISPUTED = "gold labels disputed"
    SHOTS_UNKNOWN = "imported without --shots"
    DECLARED = "trained on this data"
    EXPOSED = "better on the training items"
    SHARES_EXPOSED = "better on SST's training items, some of which this task has"
    NO_SAMPLES = "no samples"


UNRANKED = (FlagKind.TRUNCATED, FlagKind.TOO_LONG, FlagKind.DISPUTED, FlagKind.SHOTS_UNKNOWN)
_COUNTED_BY_RUN = (FlagKind.COLLAPSED, FlagKind.UNLIKELY)


class Flag(NamedTuple):
    kind: FlagKind
    share: float = 1  # of the items, or of the runs
    runs: int = 1
    limit: str = LIMITS[0]  # the setting, as the user spells it
    blocks: int = 0
    unreached: tuple[str, ...] = ()  # templates

    def __str__(self) -> str:
        if self.kind in _COUNTED_BY_RUN and self.runs > 1:
            return f"{round(self.share * self.runs)} of {self.runs} {self.kind.value}"
        share = "<1%" if self.share < 0.01 else f"{self.share:.0%}"
        rough = rough_error(self.blocks, self.unreached)
        return self.kind.value.format(share=share, limit=self.limit, rough=rough)


def collapsed(run: Run) -> bool:
    return run.has_items and is_collapsed(run.gold, run.pred, run.description.labels)


def flags_of(runs: Sequence[Run]) -> list[Flag]:
    """Returns the warnings that a reader of these runs' mean score should see."""
    cut_off = fmean(_share_for(run, Reason.CUT_OFF) for run in runs)
    given = (key for run in runs for key in run.details.gen_kwargs if key in LIMITS)
    limit = next(given, LIMITS[0])
    unlikely = fmean(bool(unlikely_labels(run.description, run.scores)) for run in runs)
    blocks = runs[0].blocks  # All have the same items.
    count, unreached = (blocks.count, blocks.unreached(runs[0].description)) if blocks else (0, ())
    shares = {
        FlagKind.TRUNCATED: fmean(run.share_cut or 0 for run in runs),
        FlagKind.COLLAPSED: fmean(map(collapsed, runs)),
        FlagKind.UNLIKELY: unlikely,
        FlagKind.INVALID: fmean(map(_share_invalid, runs)),
        FlagKind.CUT_OFF: cut_off if cut_off > CUT_OFF_ABOVE else 0,
        FlagKind.REFUSED: fmean(_share_for(run, Reason.REFUSED) for run in runs),
        FlagKind.TOO_LONG: fmean(_share_for(run, Reason.TOO_LONG) for run in runs),
        FlagKind.EMPTY: fmean(_share_for(run, Reason.EMPTY) for run in runs),
        FlagKind.UNLISTED: fmean(map(_share_unlisted, runs)),
        FlagKind.ROUGH: float(bool(blocks and rough_error(count, unreached))),
        FlagKind.ONE_SHOT_SET: fmean(run.signature.shots_per == PER_RUN for run in runs),
        FlagKind.DISPUTED: fmean(run.is_disputed for run in runs),
        FlagKind.SHOTS_UNKNOWN: fmean(run.details.shots_unknown for run in runs),
        FlagKind.DECLARED: fmean(map(has_declared_training, runs)),
        FlagKind.NO_SAMPLES: fmean(not run.has_items for run in runs),
    }
    details = len(runs), limit, count, unreached
    return [Flag(kind, share, *details) for kind, share in shares.items() if share]


def worded(flags: Sequence[Flag]) -> str:
    return "; ".join(map(str, flags))


def _share_invalid(run: Run) -> float:
    has_invalid = (run.pred < 0).any() or "invalid_rate" in run.reported
    return run.value_and_error("invalid_rate")[0] if has_invalid else 0


def _share_for(run: Run, reason: Reason) -> float:
    reasons = run.reply_column("invalid")
    return 0 if reasons is None else float((reasons == reason).mean())


def _share_unlisted(run: Run) -> float:
    shares = run.reply_column("unlisted")
    return 0 if shares is None else float(shares.mean())
