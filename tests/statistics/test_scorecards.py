"""Each test against a peer where there is one, and its rate of false alarms by simulation."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import cochrans_q

from medqa_exp.metrics.intervals import accuracy_interval, wilson_interval
from medqa_exp.statistics.paired import mcnemar
from medqa_exp.statistics.scorecards import Scorecard, cochran_p, paired_interval, paired_p

EXAMS = 1000
MOST = 0.05 + 2 * (0.05 * 0.95 / EXAMS) ** 0.5  # the level, and the simulation's own error


def exam(rng, n, seeds, luck=0.0, gain=0.0):
    """Set-ups that are equally good, but for the first one's `gain`. `luck` moves a whole seed."""
    difficulty, cards = rng.normal(size=n), []
    for place, count in enumerate(seeds):
        own = difficulty + rng.normal(0, 0.4, n) + gain * (place == 0)
        noise = rng.normal(0, 0.5, (count, n)) + rng.normal(0, luck * (count > 1), (count, 1))
        cards.append(Scorecard.of_seeds(own + noise > 0))
    return cards


def exams(*arguments, count=EXAMS, **options):
    rng = np.random.default_rng(0)
    return [exam(rng, *arguments, **options) for _ in range(count)]


def alarms(p_values):
    return np.mean(np.array(p_values) <= 0.05)


@pytest.mark.parametrize("k", [2, 3, 8])
def test_cochrans_q_is_statsmodels(k):
    [cards] = exams(200, [1] * k, gain=0.2, count=1)
    expected = cochrans_q(np.column_stack([card.right for card in cards])).pvalue
    assert cochran_p(cards, corrected=False) == pytest.approx(expected)


def test_equal_answers_are_no_evidence():
    card = Scorecard.of_seeds(np.array([[1, 0, 1], [0, 0, 1], [1, 1, 1]]))
    assert paired_p(card, card) == cochran_p([card] * 7, corrected=True) == 1


def test_repeating_a_run_adds_no_evidence():
    [(a, b)] = exams(200, [1, 1], gain=0.3, count=1)
    thrice = [Scorecard.of_seeds(np.tile(card.right, (3, 1))) for card in (a, b)]
    exact = mcnemar((a.right > b.right).sum(), (a.right < b.right).sum())
    assert paired_p(*thrice) == paired_p(Scorecard.mean([a] * 7), b) == exact < 0.05
    assert paired_interval(*thrice, 0.95) == paired_interval(a, b, 0.95)


def test_with_endless_questions_the_seeds_test_is_welchs():
    counts = [[52, 55, 61], [40, 41, 47, 49]]
    a, b = (Scorecard.of_seeds(np.arange(10**6) < 10**4 * np.c_[x]) for x in counts)
    welch = stats.ttest_ind(*counts, equal_var=False)
    assert paired_p(a, b) == pytest.approx(welch.pvalue, rel=0.01)
    assert cochran_p([a, b], corrected=True) == pytest.approx(welch.pvalue, rel=0.01)
    expected = np.divide(welch.confidence_interval(), 100)
    assert paired_interval(a, b, 0.95) == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [(2, 1), (3, 1), (2, 2), (3, 3), (5, 5)])
@pytest.mark.parametrize(("n", "luck"), [(32, 0), (400, 0), (400, 0.1), (400, 0.3)])
def test_seeds_tested_as_one_keep_the_level(n, luck, seeds):
    pairs = exams(n, seeds, luck)
    assert alarms([paired_p(*pair) for pair in pairs]) <= MOST
    low, high = np.transpose([paired_interval(*pair, 0.95) for pair in pairs])
    assert np.mean((low > 0) | (high < 0)) <= MOST


def test_without_the_seeds_variance_luck_would_pass_for_a_difference():
    pairs = exams(400, (3, 3), 0.3, count=200)
    assert alarms([paired_p(Scorecard(a.right), Scorecard(b.right)) for a, b in pairs]) > 0.4


def test_a_real_difference_is_found():
    found = exams(400, (3, 3, 1), 0.05, gain=0.35, count=200)
    assert alarms([paired_p(a, b) for a, b, _ in found]) > 0.8
    assert alarms([cochran_p(cards, corrected=True) for cards in found]) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(("seeds", "luck"), [([1] * 4, 0), ([3] * 4, 0.2), ([1, 3, 3], 0.2)])
@pytest.mark.parametrize("n", [32, 400])
def test_cochrans_q_keeps_the_level(n, seeds, luck):
    found = exams(n, seeds, luck)
    for corrected in (False, True):
        assert alarms([cochran_p(cards, corrected=corrected) for cards in found]) <= MOST


def test_where_six_formats_answer_alike_only_the_corrected_q_keeps_it():
    found = [[a, *[b] * 6] for a, b in exams(400, (1, 1))]
    assert alarms([cochran_p(cards, corrected=False) for cards in found]) > 0.12
    assert alarms([cochran_p(cards, corrected=True) for cards in found]) <= MOST


@pytest.mark.slow
@pytest.mark.parametrize("n", [32, 400])
def test_a_mean_over_formats_keeps_the_level(n):
    rng = np.random.default_rng(0)

    def model(luck):  # its four formats share its knowledge, and the luck of each seed
        own = rng.normal(size=n) + rng.normal(0, luck, (3, 1))
        return Scorecard.mean([Scorecard.of_seeds(own + rng.normal(0, 0.3, n) > 0) for _ in "abcd"])

    for luck in (0, 0.3):
        assert alarms([paired_p(model(luck), model(luck)) for _ in range(EXAMS)]) <= MOST


def test_the_interval_of_an_average_over_exams_covers_and_is_no_wider_than_it_must_be():
    rng, sizes = np.random.default_rng(0), {0.3: 100, 0.8: 400}
    found = [[rng.random(n) < p for p, n in sizes.items()] for _ in range(300)]
    low, high = np.transpose([accuracy_interval(x, 300, 0.95, 0) for x in found])
    assert np.mean((low <= 0.55) & (high >= 0.55)) > 0.92
    assert np.mean(high - low) == pytest.approx(1.96 * (0.21 / 100 + 0.16 / 400) ** 0.5, rel=0.05)


@pytest.mark.parametrize("right", [0, 1, 42, 58])
def test_wilsons_interval_is_scipys(right):
    expected = stats.binomtest(right, 58).proportion_ci(0.9, "wilson")
    assert wilson_interval(right, 58, 0.9) == pytest.approx(expected)


def test_an_average_over_exams_with_no_mistake_has_a_width():
    right, wrong, mixed = np.ones(8), np.zeros(8), np.arange(8) < 4
    wilson = stats.binomtest(16, 16).proportion_ci(0.95, "wilson")
    assert accuracy_interval([right, right], 1000, 0.95, 0) == pytest.approx(wilson)
    reach = stats.binomtest(0, 8).proportion_ci(0.95, "wilson").high / 2
    assert accuracy_interval([right, wrong], 1000, 0.95, 0) == pytest.approx(
        (0.5 - reach, 0.5 + reach)
    )
    low, high = accuracy_interval([mixed], 1000, 0.95, 0)
    expected = 0.75 - np.hypot(reach, (0.5 - low) / 2), 0.75 + (high - 0.5) / 2
    assert accuracy_interval([right, mixed], 1000, 0.95, 0) == pytest.approx(expected)
