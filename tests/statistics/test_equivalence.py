"""MEDQA_STUDIES=20000 with pytest's -s prints the rates more exactly."""

import os

import numpy as np
import pytest
from scipy import optimize, stats

from medqa_exp.statistics.equivalence import equivalence_p
from medqa_exp.statistics.scorecards import Scorecard

STUDIES = int(os.environ.get("MEDQA_STUDIES", 1000))


def cards(gained, lost, n):
    places = np.arange(n)
    ours, theirs = places < gained, (places >= gained) & (places < gained + lost)
    return [Scorecard.of_seeds(np.array([x])) for x in (ours, theirs)]


def slow_p(gained, lost, n, margin):
    """The score test of a difference of `margin`, with the likeliest shares found by a search."""

    def unlikely(losing):
        shares = [losing + margin, losing, 1 - 2 * losing - margin]
        return -stats.multinomial.logpmf([gained, lost, n - gained - lost], n, shares)

    options = {"bounds": (0, (1 - margin) / 2), "options": {"xatol": 1e-12}}
    losing = optimize.minimize_scalar(unlikely, **options).x
    deviation = np.sqrt(n * (2 * losing + margin - margin**2))
    return stats.norm.cdf((gained - lost - n * margin + 0.5) / deviation)


@pytest.mark.parametrize("counts", [(38, 34, 1120), (0, 0, 100), (3, 30, 400), (200, 190, 1273)])
@pytest.mark.parametrize("margin", [0.02, 0.1])
def test_it_is_two_one_sided_score_tests(counts, margin):
    gained, lost, n = counts
    expected = max(slow_p(gained, lost, n, margin), slow_p(lost, gained, n, margin))
    assert equivalence_p(*cards(*counts), margin) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("n", "margin", "disagreeing"),
    [(1273, 0.02, 0.02), (1273, 0.02, 0.07), (1273, 0.05, 0.3), (100, 0.05, 0.05), (100, 0.1, 0.2)],
)
def test_a_true_gap_at_the_margin_is_seldom_called_equivalent(n, margin, disagreeing):
    shares = [(disagreeing + margin) / 2, (disagreeing - margin) / 2, 1 - disagreeing]
    draws = np.random.default_rng(0).multinomial(n, shares, STUDIES)
    count = sum(equivalence_p(*cards(x, y, n), margin) <= 0.05 for x, y, _ in draws)
    print(n, margin, disagreeing, count / STUDIES)
    assert count <= stats.binom.ppf(0.95, STUDIES, 0.05)


@pytest.mark.parametrize("luck", [0, 0.02])
def test_so_is_one_between_means_over_seeds(luck):
    rng, margin, count = np.random.default_rng(0), 0.05, 0
    for _ in range(STUDIES // 2):
        ease = rng.choice([0.15, 0.9], 600)
        chances = (ease + gap + rng.normal(0, luck, (3, 1)) for gap in (0, margin))
        pair = [Scorecard.of_seeds(rng.random((3, 600)) < x) for x in chances]
        count += equivalence_p(*pair, margin) <= 0.05
    print("seeds", luck, count / (STUDIES // 2))
    assert count <= stats.binom.ppf(0.95, STUDIES // 2, 0.05)


def test_equal_models_on_the_whole_exam_are_mostly_shown_to_be_equivalent():
    draws = np.random.default_rng(0).multinomial(1273, [0.035, 0.035, 0.93], STUDIES)
    for margin, least in {0.02: 0.6, 0.03: 0.95}.items():
        power = np.mean([equivalence_p(*cards(x, y, 1273), margin) <= 0.05 for x, y, _ in draws])
        print("power", margin, power)
        assert power > least
