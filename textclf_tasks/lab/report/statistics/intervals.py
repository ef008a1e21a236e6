"""Intervals for a score that is a mean over runs, and the test that goes with them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from textclf_tasks.lab.report.statistics.replicated import Replicated
from textclf_tasks.scoring.metrics import standard_error

ALPHA = 0.05
_SMALLEST_P = 1e-30


class _Noise:
    """A score's variance in independent parts, and never less than that over its items alone."""

    def __init__(self, score: Replicated) -> None:
        self.items = standard_error(score.influence) ** 2
        own = max(self.items - sum(each.shared for each in score.spreads), 0)
        self.variances = np.array([own, *(each.variance for each in score.spreads)])
        freedoms = (each.freedom for each in score.spreads)
        self.freedoms = np.array([max(len(score.influence) - 1, 1), *freedoms])
        self.error = float(np.sqrt(max(self.variances.sum(), self.items)))

    def reach(self, p: float) -> float:
        """Each part keeps its own t quantile (Banerjee 1961). Pooling their degrees of freedom
        gives p-values that are too small with few seeds."""
        squares = special.stdtrit(self.freedoms, p / 2) ** 2
        return float(np.sqrt(max(self.variances @ squares, self.items * squares[0])))

    def p(self, gap: float) -> float:
        if len(self.variances) == 1:
            return max(2 * special.stdtr(self.freedoms[0], -gap / self.error), _SMALLEST_P)
        if self.reach(_SMALLEST_P) <= gap:
            return _SMALLEST_P
        from scipy.optimize import brentq  # half a second, which single seeds can spare

        ends = np.log(_SMALLEST_P), 0
        return np.exp(brentq(lambda log_p: self.reach(np.exp(log_p)) - gap, *ends))


def total_error(score: Replicated) -> float:
    return _Noise(score).error


def wilson(
    value: float, size: float, quantile: float = special.ndtri(1 - ALPHA / 2)
) -> tuple[float, float]:
    value, pull = min(max(value, 0), 1), quantile**2 / size
    reach = np.sqrt(pull * value * (1 - value) + pull**2 / 4)
    low, high = np.clip((value + pull / 2 + np.array([-reach, reach])) / (1 + pull), 0, 1)
    return float(low), float(high)


def interval_from_error(value: float, error: float, items: int) -> tuple[float, float]:
    """Wilson's interval, at the sample size that would give a proportion this error."""
    return wilson(
        value, value * (1 - value) / error**2 if error > 1e-9 and 0 < value < 1 else items
    )


def interval(score: Replicated) -> tuple[float, float]:
    """Over items and seeds."""
    reach = _Noise(score).reach(ALPHA) / special.ndtri(1 - ALPHA / 2)
    return interval_from_error(score.value, reach, len(score.influence))


@dataclass(frozen=True)
class Difference:
    value: float
    low: float
    high: float
    p: float

    def tested(self, p: float) -> "Difference":
        """With another test's p-value. Where that and the interval disagree, doubt prevails."""
        if p >= ALPHA:
            return replace(self, low=min(self.low, 0.0), high=max(self.high, 0.0), p=p)
        return replace(self, p=max(self.p, ALPHA) if self.low <= 0 <= self.high else p)


def difference(first: Replicated, second: Replicated) -> Difference:
    """A t test that pairs the items, and the seeds too when both ran the same ones."""
    gap, noise = first.value - second.value, _Noise(first - second)
    gap, count = 0.0 if abs(gap) < 1e-12 else gap, len(first.influence)
    if noise.items < 1e-24:  # Every item moves alike, so: a sign test, and the rule of three.
        reach, p = 3 / count, min(1.0, 2 * 0.5**count)
    else:
        reach, p = 0.0, 0.0
    if noise.error > 1e-12:
        reach, p = max(reach, noise.reach(ALPHA)), max(p, noise.p(abs(gap)) if gap else 1)
    p = float(p) if gap else 1.0
    return Difference(gap, max(-1.0, gap - reach), min(1.0, gap + reach), p).tested(p)
