"""The metrics of a run's confidence, and of its probabilities if it has any."""

import numpy as np

from medqa_exp.metrics.confidence import auroc, bins, ece, risks
from medqa_exp.metrics.predictions import NO_ANSWER, Predictions, log_softmax


def calibration(p: Predictions) -> dict[str, float]:
    return _of_confidences(p) | _of_probabilities(p)


def _of_confidences(p: Predictions) -> dict[str, float]:
    """Over the answered questions that have a confidence."""
    every = p.confidence
    if every is None or not (known := p.gave_an_answer & ~np.isnan(every)).any():
        return {}
    confidence, right = every[known], p.correct[known]
    # ECE is above zero by chance alone. This is its size where the confidence is exactly right.
    rng, in_order = np.random.default_rng(p.settings.seed), np.sort(confidence)
    draws = (rng.random(len(in_order)) < in_order for _ in range(p.settings.resamples))
    binned = bins(in_order)
    by_chance = [ece(in_order, drawn, binned) for drawn in draws]
    metrics = {
        "n_with_confidence": len(right),
        "aurc": risks(confidence, right).mean(),
        "ece": ece(confidence, right),
        "ece_calibrated_mean": np.mean(by_chance),
        "ece_calibrated_p95": np.quantile(by_chance, 0.95),
    }
    names = ("confidence_auroc", "confidence_auroc_ci_low", "confidence_auroc_ci_high")
    return metrics | dict(
        zip(names, auroc(confidence, right, p.settings.confidence) or (), strict=False)
    )


def _of_probabilities(p: Predictions) -> dict[str, float]:
    """NLL and the Brier score need log-probabilities, and an answer to every question."""
    if not p.are_log_probs or (p.predicted == NO_ANSWER).any():
        return {}
    log_probs, truth = log_softmax(p.scores), np.eye(p.scores.shape[1])[p.answers]
    metrics = {
        "nll": -log_probs[np.arange(len(truth)), p.answers].mean(),
        "brier": ((np.exp(log_probs) - truth) ** 2).sum(axis=1).mean(),
    }
    if "letter_mass" in p.details:
        metrics["letter_mass"] = np.mean(p.details["letter_mass"])
    return metrics
