"""Confidence intervals for a mean and for a share."""

import math
from statistics import NormalDist

import numpy as np

_DRAWS_AT_ONCE = 10**6  # bounds memory, and does not change the draws


def bootstrap(
    values: np.ndarray, resamples: int, confidence: float, seed: int
) -> tuple[float, float]:
    """The percentile interval of the mean, with one value per question."""
    rng, n = np.random.default_rng(seed), len(values)
    blocks = np.array_split(range(resamples), 1 + resamples * n // _DRAWS_AT_ONCE)
    means = np.concatenate([values[rng.integers(0, n, (len(x), n))].mean(axis=1) for x in blocks])
    low, high = np.quantile(means, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


def wilson_interval(right: int, n: int, confidence: float) -> tuple[float, float]:
    z = critical_z(confidence)
    centre = (right + z**2 / 2) / (n + z**2)
    half = z * math.sqrt(right * (n - right) / n + z**2 / 4) / (n + z**2)
    return max(0.0, centre - half), min(1.0, centre + half)


def critical_z(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)
