"""The figures of a confidence, against scikit-learn and plain slow computations."""

from itertools import permutations

import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from medqa_exp.metrics.confidence import auroc, ece, reliability, risks


def stated(seed, n=200):
    """As models state them: a few round values, and most answers at one of them."""
    rng = np.random.default_rng(seed)
    confidence = rng.choice([0.5, 0.8, 0.9, 0.95, 1.0], n, p=[0.05, 0.1, 0.25, 0.55, 0.05])
    return confidence, rng.random(n) < confidence - 0.2


@pytest.mark.parametrize("seed", range(5))
def test_the_auroc_is_scikit_learns_with_delongs_interval(seed):
    confidence, right = stated(seed)
    wins = np.sign(confidence[right, None] - confidence[None, ~right]) / 2 + 0.5
    area = roc_auc_score(right, confidence)
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    half = stats.norm.ppf(0.975) * np.sqrt(variance) / (area * (1 - area))
    interval = special.expit(special.logit(area) + np.array([-half, half]))
    assert auroc(confidence, right, 0.95) == pytest.approx((area, *interval))


def test_the_aurocs_interval_keeps_its_level():
    true = roc_auc_score(*stated(0, 400_000)[::-1])
    found = [auroc(*stated(seed, 100), 0.95) for seed in range(1, 1001)]
    assert np.mean([low <= true <= high for _, low, high in found]) > 0.935


def test_a_confidence_that_says_nothing_or_everything_still_has_an_interval():
    right = np.arange(20) < 12
    for confidence, area in ((np.ones(20), 0.5), (right / 2, 1)):
        found, low, high = auroc(confidence, right, 0.95)
        assert (found, high - low > 0.2) == (area, True)
    assert auroc(np.ones(3), np.ones(3, bool), 0.95) is None


def test_the_risk_is_the_mean_over_every_order_of_the_ties():
    confidence, right = np.array([0.9, 0.9, 0.9, 0.5, 0.5, 1]), np.array([1, 0, 1, 0, 1, 1], bool)
    orders = (sorted(x, key=lambda place: -confidence[place]) for x in permutations(range(6)))
    plain = [np.cumsum(~right[order]) / np.arange(1, 7) for order in orders]
    assert risks(confidence, right) == pytest.approx(np.mean(plain, axis=0))


def test_equal_confidences_share_a_bin():
    right = np.arange(100) < 90  # sorted, so that ten bins by row would find an error of 0.18
    assert ece(np.full(100, 0.9), right) == pytest.approx(0)
    assert reliability(np.full(100, 0.9), right) == [pytest.approx((0.9, 0.9))]


@pytest.mark.parametrize("seed", range(10))
def test_no_figure_depends_on_the_rows_order(seed):
    def figures(confidence, right):
        curves = [*risks(confidence, right), *np.ravel(reliability(confidence, right))]
        return [*auroc(confidence, right, 0.95), ece(confidence, right), *curves]

    confidence, right = stated(seed, 37 + 20 * seed)
    order = np.random.default_rng(seed).permutation(len(right))
    assert figures(confidence[order], right[order]) == pytest.approx(figures(confidence, right))
