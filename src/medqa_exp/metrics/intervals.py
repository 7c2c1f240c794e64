"""Confidence intervals for a mean and for a share."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

_DRAWS_AT_ONCE = 10**6  # bounds memory, and does not change the draws


def accuracy_interval(
    exams: Sequence[np.ndarray], resamples: int, confidence: float, seed: int
) -> tuple[float, float]:
    """The interval of one exam's accuracy, or of the mean of several exams' accuracies.

    It is a bootstrap's, which has no width where every answer is right, or none is. Such exams
    get Wilson's interval, and the parts' distances from their ends add in squares.
    """
    varied = [right for right in exams if right.min() < right.max()]
    parts = []  # each one's weight, accuracy and ends
    if varied:
        ends = stratified_bootstrap(varied, resamples, confidence, seed)
        parts.append((len(varied), float(np.mean([right.mean() for right in varied])), *ends))
    for value in sorted({float(right[0]) for right in exams if right.min() == right.max()}):
        sizes = [len(right) for right in exams if (right == value).all()]
        n = len(sizes) ** 2 / sum(1 / size for size in sizes)  # as they weigh equally
        parts.append((len(sizes), value, *wilson_interval(value * n, n, confidence)))
    if len(parts) == 1:
        return parts[0][2], parts[0][3]
    weights, means, lows, highs = np.transpose(parts)
    weights /= len(exams)
    mean = float(weights @ means)
    below, above = weights * (means - lows), weights * (highs - means)
    return mean - math.hypot(*below), mean + math.hypot(*above)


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
    """The percentile interval of the mean of several exams' means, each resampled by itself."""
    rng = np.random.default_rng(seed)

    def resampled(values: np.ndarray) -> np.ndarray:
        n = len(values)
        blocks = np.array_split(range(resamples), 1 + resamples * n // _DRAWS_AT_ONCE)
        return np.concatenate([values[rng.integers(0, n, (len(x), n))].mean(1) for x in blocks])

    means = np.mean([resampled(values) for values in exams], axis=0)
    low, high = np.quantile(means, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


def wilson_interval(right: float, n: float, confidence: float) -> tuple[float, float]:
    """Wilson's score interval. `right` may be a mean over seeds, which SciPy's does not take."""
    z, right = critical_z(confidence), float(right)
    centre, half = right + z**2 / 2, z * math.sqrt(right * (n - right) / n + z**2 / 4)
    low, high = (centre - half) / (n + z**2), (centre + half) / (n + z**2)
    return low if right else 0.0, high if right < n else 1.0


def critical_z(confidence: float) -> float:
    """The normal quantile of a two-sided interval."""
    return NormalDist().inv_cdf((1 + confidence) / 2)
