"""Comparing two models on the same questions. Only those on which they disagree carry evidence."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from medqa_exp.metrics.intervals import critical_z


def mcnemar(wins: int, losses: int) -> float:
    """The two-sided p-value of McNemar's exact test."""
    from scipy.special import betainc  # the binomial tail, at a fraction of `binom`'s cost

    fewer, more = sorted((wins, losses))
    return 2 * float(betainc(more, fewer + 1, 0.5)) if more - fewer > 1 else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust several p-values by Holm's step-down method."""
    adjusted, highest = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values)):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = highest
    return adjusted


def difference_interval(
    gaps: np.ndarray, confidence: float, more: float = 0.0, widest: float = 1
) -> tuple[float, float]:
    """Bonett and Price's interval, which holds even when the two hardly ever disagree.

    `gaps` has each question's difference, of at most `widest`, and `more` is the half-width
    from any other source.
    """
    padded = np.append(gaps, [1.0, -1.0])
    half = math.hypot(critical_z(confidence) * math.sqrt(padded.var() / len(padded)), more)
    return max(-widest, float(padded.mean()) - half), min(widest, float(padded.mean()) + half)


@cache
def detectable_difference(disagreements: int, n: int, alpha: float) -> float | None:
    """The smallest true difference that the exact test finds with 80 % power, if any.

    The models are taken to disagree as often as they did here, or as often as the difference
    itself requires, whichever is more.
    """
    from scipy.stats import binom

    counts = np.arange(n + 1)
    # For each number of disagreements, the most losses that are still significant.
    critical = binom.ppf(alpha / 2, counts, 0.5)
    critical[binom.cdf(critical, counts, 0.5) > alpha / 2] -= 1

    def power(difference: float) -> float:
        rate = max(disagreements / n, difference)
        found = binom.cdf(critical, counts, (rate - difference) / (2 * rate))
        return float(binom.pmf(counts, n, rate) @ found)

    low, high = 0.0, 1.0
    if power(high) < 0.8:
        return None
    for _ in range(14):
        middle = (low + high) / 2
        low, high = (low, middle) if power(middle) >= 0.8 else (middle, high)
    return high
