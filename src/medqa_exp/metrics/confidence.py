"""Does a model know when it is wrong? Each function takes the confidences and what was right.

Stated confidences tie heavily. Equal ones are always treated alike, so the rows' order is nothing.
"""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from medqa_exp.metrics.intervals import critical_z, wilson_interval

_BINS = 10


def as_confidences(values: Sequence[Any]) -> np.ndarray | None:
    """With NaN for null. None unless they lie from 0 to 1, as a user's protocol's need not."""
    given = [x for x in values if x is not None]
    is_valid = given and all(isinstance(x, Real) and 0 <= float(x) <= 1 for x in given)
    return np.array(values, float) if is_valid else None


def auroc(confidence: np.ndarray, right: np.ndarray, level: float) -> tuple[float, ...] | None:
    """The chance that a right answer is surer than a wrong one, with ties as a half; its interval.

    That is DeLong's, on the logit scale. Where it has no width, it is Wilson's for the rarer kind.
    """
    n_right, n_wrong = _levels(confidence, right)
    rights, wrongs = n_right.sum(), n_wrong.sum()
    if not (rights and wrongs):
        return None
    beats = (wrongs - n_wrong.cumsum() + n_wrong / 2) / wrongs  # a right answer at each level
    is_beaten = (n_right.cumsum() - n_right / 2) / rights  # a wrong one
    area = float(n_right @ beats / rights)
    variance = n_right @ (beats - area) ** 2 / (rights * max(rights - 1, 1))
    variance += n_wrong @ (is_beaten - area) ** 2 / (wrongs * max(wrongs - 1, 1))
    if variance < 1e-20 or min(rights, wrongs) == 1:
        return area, *wilson_interval(area * min(rights, wrongs), min(rights, wrongs), level)
    odds = math.exp(min(critical_z(level) * math.sqrt(variance) / (area * (1 - area)), 700))
    return area, area / (area + (1 - area) * odds), area / (area + (1 - area) / odds)


def risks(confidence: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The share of errors among the 1, 2, ... surest answers. Equal ones share their errors."""
    n_right, n_wrong = _levels(confidence, right)
    sizes = n_right + n_wrong
    return np.repeat(n_wrong / sizes, sizes).cumsum() / np.arange(1, len(right) + 1)


def bins(confidence: np.ndarray) -> np.ndarray:
    """Each answer's bin, of ten with equal mass. Equal ones all take the bin of their middle."""
    _, level, sizes = np.unique(confidence, return_inverse=True, return_counts=True)
    places = np.array_split(np.arange(len(confidence)), min(_BINS, len(confidence)))
    bin_at = np.repeat(np.arange(len(places)), list(map(len, places)))
    return bin_at[sizes.cumsum() - 1 - sizes // 2][level]


def reliability(confidence: np.ndarray, right: np.ndarray) -> list[tuple[float, float]]:
    """Each bin's mean confidence and its accuracy."""
    binned = bins(confidence)
    members = (binned == x for x in np.unique(binned))
    return [(float(confidence[x].mean()), float(right[x].mean())) for x in members]


def ece(confidence: np.ndarray, right: np.ndarray, binned: np.ndarray | None = None) -> float:
    """The expected calibration error. `binned` spares working the bins out again."""
    if binned is None:
        order = np.lexsort((right, confidence))  # so that the sums round alike, too
        confidence, right = confidence[order], right[order]
        binned = bins(confidence)
    return float(np.abs(np.bincount(binned, right - confidence)).sum() / len(right))


def _levels(confidence: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, ...]:
    """The numbers of right and of wrong answers at each distinct confidence, from the highest."""
    values, level = np.unique(-confidence, return_inverse=True)
    return tuple(np.bincount(level[x], minlength=len(values)) for x in (right, ~right))
