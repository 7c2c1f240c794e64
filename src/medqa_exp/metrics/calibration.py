"""Whether a model's confidence matches how often it is right."""

import numpy as np

from medqa_exp.metrics.predictions import NO_ANSWER, Predictions

_BINS = 10


def calibration(p: Predictions) -> dict[str, float]:
    """NLL, Brier score and ECE. They need log-probabilities, and an answer to every question."""
    if not p.are_log_probs or (p.predicted == NO_ANSWER).any():
        return {}
    log_probs = log_softmax(p.scores)
    probs, truth = np.exp(log_probs), np.eye(p.scores.shape[1])[p.answers]
    confidence = probs.max(axis=1)
    bins = equal_mass_bins(confidence)
    # ECE is above zero by chance alone. This is its size where the confidence is exactly right.
    rng = np.random.default_rng(p.settings.seed)
    draws = (rng.random(len(confidence)) < confidence for _ in range(p.settings.resamples))
    by_chance = [_ece(confidence, right, bins) for right in draws]
    metrics = {
        "nll": -log_probs[np.arange(len(probs)), p.answers].mean(),
        "brier": ((probs - truth) ** 2).sum(axis=1).mean(),
        "ece": _ece(confidence, p.correct, bins),
        "ece_calibrated_mean": np.mean(by_chance),
        "ece_calibrated_p95": np.quantile(by_chance, 0.95),
    }
    if "letter_mass" in p.details:
        metrics["letter_mass"] = np.mean(p.details["letter_mass"])
    return metrics


def log_softmax(scores: np.ndarray) -> np.ndarray:
    return scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True)


def equal_mass_bins(confidence: np.ndarray) -> list[np.ndarray]:
    """The questions of each bin, from the least confident to the most."""
    return np.array_split(np.argsort(confidence, kind="stable"), min(_BINS, len(confidence)))


def _ece(confidence: np.ndarray, correct: np.ndarray, bins: list[np.ndarray]) -> float:
    gap = correct - confidence
    return sum(abs(gap[members].sum()) for members in bins) / len(confidence)
