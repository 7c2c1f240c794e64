"""Confidence intervals for a mean and for a share."""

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
    rng, n = np.random.default_rng(seed), len(values)
    blocks = np.array_split(range(resamples), 1 + resamples * n // _DRAWS_AT_ONCE)
    means = np.concatenate([values[rng.integers(0, n, (len(x), n))].mean(axis=1) for x in blocks])
    low, high = np.quantile(means, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


def wilson_interval(right: int, n: int, confidence: float) -> tuple[float, float]:
    from scipy.stats import binomtest

    low, high = binomtest(int(right), n).proportion_ci(confidence, "wilson")
    return float(low), float(high)


def critical_z(confidence: float) -> float:
    """The normal quantile of a two-sided interval."""
    return NormalDist().inv_cdf((1 + confidence) / 2)
