import numpy as np
import pytest
from statsmodels.stats.contingency_tables import mcnemar as their_mcnemar
from statsmodels.stats.multitest import multipletests

from medqa_exp.metrics.intervals import bootstrap
from medqa_exp.statistics.paired import detectable_difference, difference_interval, holm, mcnemar


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (1, 0), (6, 0), (5, 5), (3, 12), (160, 120)])
def test_mcnemar(wins, losses):
    expected = their_mcnemar([[9, wins], [losses, 9]], exact=True).pvalue
    assert mcnemar(wins, losses) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_holm(seed, monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: 0)  # statsmodels calls it, which takes a moment
    p_values = np.random.default_rng(seed).random(7) ** 3
    assert holm(list(p_values)) == pytest.approx(multipletests(p_values, method="holm")[1])


def interval(wins, losses, n):
    return difference_interval(np.repeat([1, -1, 0], [wins, losses, n - wins - losses]), 0.95)


def test_bonett_and_price_by_hand():
    # 8/100 - 2/100 = 0.06, and 1.96 * sqrt((0.10 - 0.0036) / 100) = 0.06085
    assert interval(7, 1, 98) == pytest.approx((-0.00085, 0.12085), abs=1e-5)


def simulate(n, disagreement, difference):
    """The distinct (wins, losses) of 4,000 exams, and the share of each."""
    rates = [(disagreement + difference) / 2, (disagreement - difference) / 2, 1 - disagreement]
    draws = np.random.default_rng(0).multinomial(n, rates, 4000)[:, :2]
    outcomes, counts = np.unique(draws, axis=0, return_counts=True)
    return outcomes, counts / 4000


@pytest.mark.parametrize("n", [100, 1273])
@pytest.mark.parametrize("disagreement", [0.01, 0.05, 0.3])
def test_intervals_cover_and_false_alarms_stay_rare(n, disagreement):
    for difference in (0, disagreement / 2, disagreement):
        outcomes, shares = simulate(n, disagreement, difference)
        low, high = np.transpose([interval(*one, n) for one in outcomes])
        assert shares @ ((low <= difference) & (difference <= high)) > 0.93
    outcomes, shares = simulate(n, disagreement, 0)
    assert shares @ [mcnemar(*one) <= 0.05 for one in outcomes] <= 0.05


@pytest.mark.parametrize(("n", "disagreements"), [(100, 30), (100, 1), (1273, 300)])
def test_the_detectable_difference_is_found_four_times_in_five(n, disagreements):
    difference = detectable_difference(disagreements, n, 0.05)
    outcomes, shares = simulate(n, max(disagreements / n, difference), difference)
    assert shares @ [mcnemar(*one) <= 0.05 for one in outcomes] == pytest.approx(0.8, abs=0.025)


def test_five_questions_can_detect_nothing():
    assert detectable_difference(2, 5, 0.05) is None


def test_the_bootstrap_covers():
    exams = np.random.default_rng(0).random((200, 100)) < 0.3
    intervals = [bootstrap(exam, 200, 0.95, seed) for seed, exam in enumerate(exams)]
    assert np.mean([low <= 0.3 <= high for low, high in intervals]) > 0.9
