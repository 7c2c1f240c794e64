"""An accuracy from a judge's verdicts on all questions and a person's on a random sample.

This is prediction-powered inference with a tuned weight (Angelopoulos et al. 2023). The sample is
part of the questions, so the variance is that of two-phase sampling.
"""

import math

import numpy as np

from medqa_exp.metrics.intervals import critical_z

# Added to the sample for the interval, as Agresti and Coull do: one question for each pair of
# verdicts. A sample in which the judge happens to make no mistake does not prove it perfect.
_MADE_UP_JUDGED, _MADE_UP_TRUE = np.array([0.0, 0, 1, 1]), np.array([0.0, 1, 0, 1])


def corrected(
    judged: np.ndarray,
    sample: np.ndarray,
    true: np.ndarray,
    confidence: float,
    baseline: np.ndarray | None = None,
) -> tuple[float, float, float]:
    """The estimate and its interval. With a `baseline`, they are of the paired change from that.

    `judged` and `baseline` say of each question whether it is right, and `true` says so of those
    at the places `sample`.
    """
    judged, true = judged.astype(float), true.astype(float)
    estimate, _ = _regressed(judged, judged[sample], true)
    padded = np.append(true, _MADE_UP_TRUE)
    centre, residual = _regressed(judged, np.append(judged[sample], _MADE_UP_JUDGED), padded)
    spread, shift, lowest = centre * (1 - centre), 0.0, 0.0
    if baseline is not None:
        spread = np.append(true - baseline[sample], [1, -1]).var()
        shift, lowest = float(baseline.mean()), -1.0
    n, total = len(true), len(judged)
    half = critical_z(confidence) * math.sqrt(spread / total + residual * (1 / n - 1 / total))
    low, high = min(centre - half, estimate) - shift, max(centre + half, estimate) - shift
    return estimate - shift, max(low, lowest), min(high, 1.0)


def _regressed(judged: np.ndarray, sampled: np.ndarray, true: np.ndarray) -> tuple[float, float]:
    """The estimate, and the variance of the judge's error after weighting.

    The weight is the one with the least such variance, so a useless judge gets none.
    """
    weight = 1.0
    if sampled.var():
        weight = float(np.clip(np.cov(sampled, true, bias=True)[0, 1] / sampled.var(), 0, 1))
    errors = true - weight * sampled
    return float(np.clip(weight * judged.mean() + errors.mean(), 0, 1)), float(errors.var())
