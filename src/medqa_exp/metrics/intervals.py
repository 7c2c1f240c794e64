"""Confidence intervals for a mean and for a share."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

_DRAWS_AT_ONCE = 10**6  # bounds memory, and does not change the draws


def bootstrap(
    values: np.ndarray, resamples: int, confidence: float, seed: int
) -> tuple[float, float]:
    """The percentile interval of the mean, with one value per question.

    SciPy's takes the same draws, but differs in the last bit, and importing it would cost every
    cached run a sixth of its time.
    """
    return stratified_bootstrap([values], resamples, confidence, seed)


def stratified_bootstrap(
    exams: Sequence[np.ndarray], resamples: int, confidence: float, seed: int
) -> tuple[float, float]:
    """The same for the mean of several exams' means. Each exam's questions are drawn apart."""
    rng = np.random.default_rng(seed)

    def resampled(values: np.ndarray) -> np.ndarray:
        n = len(values)
        blocks = np.array_split(range(resamples), 1 + resamples * n // _DRAWS_AT_ONCE)
        return np.concatenate([values[rng.integers(0, n, (len(x), n))].mean(1) for x in blocks])

    means = np.mean([resampled(values) for values in exams], axis=0)
    low, high = np.quantile(means, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


def wilson_interval(right: float, n: int, confidence: float) -> tuple[float, float]:
    """`right` may be a mean over seeds, which SciPy's does not take."""
    z, right = critical_z(confidence), float(right)
    centre, half = right + z**2 / 2, z * math.sqrt(right * (n - right) / n + z**2 / 4)
    low, high = (centre - half) / (n + z**2), (centre + half) / (n + z**2)
    return low if right else 0.0, high if right < n else 1.0


def critical_z(confidence: float) -> float:
    """The normal quantile of a two-sided interval."""
    return NormalDist().inv_cdf((1 + confidence) / 2)
