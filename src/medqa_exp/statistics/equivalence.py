"""Is the difference between two set-ups smaller than a margin? Two one-sided paired tests."""

import math
from statistics import NormalDist

import numpy as np

from medqa_exp.statistics.scorecards import Scorecard, gaps_of, p_value_of, seed_variance


def equivalence_p(ours: Scorecard, theirs: Scorecard, margin: float) -> float:
    """The larger p-value of the tests against a difference of `margin`, and of minus that."""
    gaps, seeds = gaps_of(ours, theirs), seed_variance([ours, theirs])
    return max(_below(gaps, margin, seeds), _below(-gaps, margin, seeds))


def _below(gaps: np.ndarray, margin: float, seeds: tuple[float, float]) -> float:
    """A score test, whose variance is that at the margin. The observed one may well be zero.

    With few disagreements the normal tail is too thin, so half a question is taken off.
    """
    n, mean = len(gaps), float(gaps.mean())
    shortfall = n * (margin - mean) - 0.5
    if np.isin(gaps, (-1, 0, 1)).all() and not seeds[0]:
        variance = _tangos_variance(int((gaps > 0).sum()), int((gaps < 0).sum()), n, margin)
        return NormalDist().cdf(-shortfall / math.sqrt(n * variance))
    # For means: as if whole disagreements were added until the difference reached the margin.
    variance = float((gaps**2).mean()) + max(margin - mean, 0) - margin**2
    half = p_value_of(shortfall**2, n * max(variance, margin * (1 - margin)), seeds, 1) / 2
    return half if shortfall > 0 else 1 - half


def _tangos_variance(gained: int, lost: int, n: int, difference: float) -> float:
    """Of one question's gap, at the likeliest shares that have this difference (Tango 1998)."""
    b = -gained - lost + (2 * n - gained + lost) * difference
    c = -lost * difference * (1 - difference)
    losing = (math.sqrt(b * b - 8 * n * c) - b) / (4 * n)
    return 2 * losing + difference * (1 - difference)
