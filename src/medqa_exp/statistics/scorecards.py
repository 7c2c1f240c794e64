"""Tests between set-ups on the same questions, each of which may be a mean over seeds or formats.

The question is always the unit. A seed can also move a whole run, as a lucky set of examples does,
and no number of questions averages that away: it is a second variance, known from few values.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from medqa_exp.statistics.paired import difference_interval, mcnemar

_LOWEST_LOG_P = math.log(1e-12)  # far below it, SciPy's quantiles turn to NaN


@dataclass(frozen=True, eq=False)
class Scorecard:
    """What one set-up got right."""

    right: np.ndarray  # for each question, the share of its runs
    seed_variance: float = 0.0  # of its accuracy
    seeds: int = 1

    @classmethod
    def of_seeds(cls, right: np.ndarray) -> "Scorecard":
        """Average an array of seeds × questions, and keep the variance between the seeds."""
        seeds, n = right.shape
        variance = right.sum(axis=1).var(ddof=1) / n**2 / seeds if seeds > 1 else 0.0
        return cls(right.mean(axis=0), float(variance), seeds)

    @classmethod
    def mean(cls, cards: Sequence["Scorecard"]) -> "Scorecard":
        """Average over formats. They may share their seeds, so deviations add, not variances."""
        deviation = np.mean([math.sqrt(card.seed_variance) for card in cards])
        seeds = min((card.seeds for card in cards if card.seed_variance), default=1)
        return cls(np.mean([card.right for card in cards], axis=0), float(deviation**2), seeds)

    def less(self, other: "Scorecard") -> "Scorecard":
        """Each question's change from the other card. The two may share their seeds."""
        both = Scorecard.mean([self, other])
        return Scorecard(self.right - other.right, 4 * both.seed_variance, both.seeds)

    @property
    def accuracy(self) -> float:
        return round(float(self.right.mean()), 12)  # so that equal means of thirds are a tie


def paired_p(ours: Scorecard, theirs: Scorecard) -> float:
    """A two-sided p-value: exact McNemar for single runs, else Durkalski's clustered form."""
    gaps, seeds = gaps_of(ours, theirs), seed_variance([ours, theirs])
    sizes = np.abs(gaps[gaps != 0])
    if (sizes == 1).all() and not seeds[0]:
        return mcnemar(int((gaps > 0).sum()), int((gaps < 0).sum()))
    # Durkalski has no continuity correction. Without one, few disagreements raise false alarms.
    total = max(0.0, abs(gaps.sum()) - sizes.min(initial=1))
    return p_value_of(total**2, float(sizes @ sizes), seeds, 1)


def paired_interval(
    ours: Scorecard, theirs: Scorecard, confidence: float, widest: float = 1
) -> tuple[float, float]:
    """Bonett and Price's interval of the difference, widened by the seeds' variance."""
    from scipy.special import stdtrit

    gaps, (variance, freedom) = gaps_of(ours, theirs), seed_variance([ours, theirs])
    more = stdtrit(freedom, (1 + confidence) / 2) * math.sqrt(variance) / len(gaps)
    return difference_interval(gaps, confidence, more, widest)


def cochran_p(cards: Sequence[Scorecard], *, corrected: bool) -> float:
    """Cochran's Q: do these accuracies differ at all?

    Q takes every pair to disagree equally often, and is too eager where some set-ups answer alike.
    `corrected` lowers its degrees of freedom for that, as Greenhouse and Geisser do.
    """
    k, n = len(cards), len(cards[0].right)
    centring = np.eye(k) - 1 / k
    gaps = np.column_stack([gaps_of(card, cards[0]) for card in cards]) @ centring
    if not gaps.any():
        return 1.0
    questions = gaps.T @ gaps
    both = questions + centring @ np.diag([n**2 * x.seed_variance for x in cards]) @ centring
    freedom = both.trace() ** 2 / (both**2).sum() if corrected else k - 1
    variance, seed_freedom = seed_variance(cards)
    seeds = variance * (k - 1) / k, seed_freedom
    return p_value_of((gaps.sum(axis=0) ** 2).sum(), questions.trace(), seeds, freedom)


def gaps_of(ours: Scorecard, theirs: Scorecard) -> np.ndarray:
    return (ours.right - theirs.right).round(12)


def seed_variance(cards: Sequence[Scorecard]) -> tuple[float, float]:
    """Sum the seed variances of the numbers right, with Satterthwaite's degrees of freedom."""
    parts = [(x.seed_variance * len(x.right) ** 2, x.seeds - 1) for x in cards if x.seed_variance]
    total = sum(variance for variance, _ in parts)
    return total, total**2 / sum(x**2 / freedom for x, freedom in parts) if parts else 1


def p_value_of(
    squares: float, questions: float, seeds: tuple[float, float], freedom: float
) -> float:
    """The level at which `squares` just exceeds each variance times its own critical value.

    That is Banerjee's rule. One t-test on the summed variances raises false alarms at twice its
    level when there are two seeds.
    """
    from scipy.optimize import brentq
    from scipy.special import betaincinv, chdtrc, chdtri

    variance, seed_freedom = seeds
    if not (variance and squares):
        return float(chdtrc(freedom, freedom * squares / questions)) if squares else 1.0

    def excess(log_p: float) -> float:
        p = math.exp(log_p)
        of_seeds = seed_freedom * (1 / betaincinv(seed_freedom / 2, freedom / 2, p) - 1)
        return squares - (questions * chdtri(freedom, p) + variance * of_seeds) / freedom

    lowest = _LOWEST_LOG_P
    return math.exp(lowest if excess(lowest) > 0 else brentq(excess, lowest, 0, xtol=1e-9))
