"""The corrected accuracy. With -s, the simulations print their figures."""

import csv
import os

import numpy as np
import pytest

from medqa_exp.metrics.intervals import wilson_interval
from medqa_exp.statistics.prediction_powered import corrected

STUDIES = int(os.environ.get("MEDQA_STUDIES", "400"))


def test_a_case_worked_on_paper():
    """The judge accepts 60 of 100. A person calls 9 of 10 of those right, and 3 of 10 others."""
    judged, sample = np.arange(100) < 60, np.arange(50, 70)
    true = np.array([1] * 9 + [0] + [1] * 3 + [0] * 7)
    centre = 0.6 * 10 / 12 + 0.4 * 4 / 12  # with one made-up question of each kind
    residual = (10 / 12 * 2 / 12 + 4 / 12 * 8 / 12) / 2
    half = 1.959964 * (centre * (1 - centre) / 100 + residual * (1 / 20 - 1 / 100)) ** 0.5
    expected = 0.6 * 0.9 + 0.4 * 0.3, centre - half, centre + half
    assert corrected(judged, sample, true, 0.95) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(30))
def test_its_limiting_cases(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 40)
    judged, true, plain = (rng.random(n) < rng.choice([0, 0.5, 0.9, 1]) for _ in range(3))
    sample = rng.permutation(n)[: rng.integers(1, n + 1)]
    assert corrected(judged, np.arange(n), true, 0.95)[0] == pytest.approx(true.mean())
    assert corrected(judged, sample, judged[sample], 0.95)[0] == pytest.approx(judged.mean())
    estimate, low, high = corrected(judged, sample, true[sample], 0.95)
    assert 0 <= low <= estimate <= high <= 1
    assert high - low > 0.05
    change, low, high = corrected(judged, sample, true[sample], 0.95, plain)
    assert low <= change == pytest.approx(estimate - plain.mean())
    assert change <= high


@pytest.mark.parametrize("reviews", [30, 100, 400])
@pytest.mark.parametrize(
    ("accuracy", "accepts_right", "accepts_wrong"),
    [(0.6, 0.75, 0.05), (0.3, 0.95, 0.4), (0.9, 0.9, 0.4), (0.5, 0.99, 0.01), (0.5, 0.8, 0.8)],
)
def test_the_interval_keeps_its_level(accuracy, accepts_right, accepts_wrong, reviews):
    rng, sample, found = np.random.default_rng(1), np.arange(reviews), []
    change = accuracy - (0.97 * accuracy + 0.7 * (1 - accuracy))
    for _ in range(STUDIES):
        true = rng.random(1273) < accuracy
        judged = rng.random(1273) < np.where(true, accepts_right, accepts_wrong)
        plain = rng.random(1273) < np.where(true, 0.97, 0.7)
        intervals = [
            (accuracy, corrected(judged, sample, true[sample], 0.95)[1:]),
            (change, corrected(judged, sample, true[sample], 0.95, plain)[1:]),
            (accuracy, wilson_interval(judged.sum(), 1273, 0.95)),
        ]
        found.append([low <= value <= high for value, (low, high) in intervals])
    of_accuracy, of_change, of_the_judge = np.mean(found, axis=0)
    print(f"corrected {of_accuracy:.3f}, change {of_change:.3f}, judge alone {of_the_judge:.3f}")
    assert min(of_accuracy, of_change) > 0.95 - 3 * (0.05 * 0.95 / STUDIES) ** 0.5


def test_on_real_labels_it_is_narrower_than_the_labels_alone(shared):
    """Each study draws one trial of each case, because a case's five are not independent."""
    with (shared / "data/judged/judge_and_expert.csv").open(encoding="utf-8") as file:
        rows = [(x["judge"], x["expert"]) for x in csv.DictReader(file) if x["expert"]]
    cases, rng, found = np.array(rows, float).reshape(-1, 5, 2), np.random.default_rng(1), []
    accuracy = cases[..., 1].mean()
    for _ in range(STUDIES):
        drawn = rng.integers(len(cases), size=len(cases))
        judged, true = cases[drawn, rng.integers(5, size=len(cases))].T
        _, low, high = corrected(judged, np.arange(50), true[:50], 0.95)
        alone = wilson_interval(true[:50].sum(), 50, 0.95)
        found.append([low <= accuracy <= high, high - low, alone[1] - alone[0]])
    covered, width, alone = np.mean(found, axis=0)
    print(f"{len(cases)} cases: covered {covered:.3f}, width {width:.3f}, labels alone {alone:.3f}")
    assert covered > 0.92
    assert width < 0.9 * alone
