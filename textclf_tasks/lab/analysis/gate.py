"""The gate for CI: whether a system is more than a margin worse than another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from textclf_tasks.lab.analysis.compare import TaskComparison
from textclf_tasks.lab.analysis.intervals import Difference
from textclf_tasks.lab.analysis.ranking import auc_gap
from textclf_tasks.lab.runs.formatting import points

SCORE = "score"
MOST_ITEMS = 1_000_000  # that are worth suggesting


@dataclass(frozen=True)
class Check:
    """One measure of one task, held to a margin."""

    result: TaskComparison
    measure: str
    gap: Difference
    margin: float
    needs_proof: bool  # It fails unless the loss is shown to be within the margin.

    @property
    def is_worse(self) -> bool:
        return self.gap.high < -self.margin

    @property
    def is_within(self) -> bool:
        return self.gap.low >= -self.margin

    @property
    def fails(self) -> bool:
        return not self.is_within if self.needs_proof else self.is_worse

    @property
    def items_needed(self) -> float:
        """The items at which the interval would clear the margin, if the gap stayed as it is."""
        distance, half_width = abs(self.gap.value + self.margin), (self.gap.high - self.gap.low) / 2
        # With no prediction changed, the score's bound is the rule of three.
        power = 1 if self.measure == SCORE and not self.result.share_changed else 2
        return self.result.items.n * (half_width / distance) ** power if distance else math.inf

    def __str__(self) -> str:
        subject = f"On {self.result.items.task}, A's {self.measure}"
        if self.is_worse:
            return f"{subject} is worse than B's by at least {points(-self.gap.high)} points."
        advice = "The gap is too near the margin for more items to tell."
        if (needed := self.items_needed) < MOST_ITEMS:
            step = 10 ** max(int(math.log10(needed)) - 1, 0)  # rounded up to two digits
            advice = f"About {step * (int(needed // step) + 1):,} items would tell"
            advice += ", probably against A." if self.gap.value < -self.margin else "."
        if len(self.result.first.runs) > 1 or len(self.result.second.runs) > 1:
            advice += " It may take more seeds too."
        return f"{subject} may be up to {points(-self.gap.low)} points worse than B's. {advice}"


def checks_of(results: Sequence[TaskComparison], margin: float, needs_proof: bool) -> list[Check]:
    checks = []
    for each in results:
        checks.append(Check(each, SCORE, each.comparison.gap, margin, needs_proof))
        # A calibration leaves AUC-mu exactly as it was, however few the items.
        if (gap := auc_gap(each.first, each.second)) and gap.value:
            checks.append(Check(each, "AUC-mu", gap, margin, needs_proof))
    return checks


def gate_verdict(checks: Sequence[Check]) -> list[str]:
    """Returns a sentence on each check that failed or was left open, and last the verdict."""
    if not checks:
        return []
    worse = [check for check in checks if check.is_worse]
    doubtful = [check for check in checks if not check.is_within]
    margin = f"{100 * checks[0].margin:g} point{'' if checks[0].margin == 0.01 else 's'}"
    if worse:
        verdict = f"Failed: A is shown to be more than {margin} worse than B."
    elif not doubtful:
        verdict = f"Passed: A is shown to be no more than {margin} worse than B."
    elif checks[0].needs_proof:
        verdict = f"Failed: these items cannot show that A is within {margin} of B."
    else:
        verdict = f"Passed: A is not shown to be more than {margin} worse than B, but it may be."
    return [*map(str, worse or doubtful), verdict]
