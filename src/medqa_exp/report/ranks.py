"""Which places of a ranking can be told apart.

A ranking is picked on the questions that test it, so Holm's correction runs over all its pairs.
"""

from collections.abc import Sequence
from itertools import combinations

from medqa_exp.metrics.paired import holm
from medqa_exp.metrics.scorecards import Scorecard, paired_p

ALPHA = 0.05
MOST_GROUPED = 200  # the pairs grow with the square of the rows


def all_pairs(cards: Sequence[Scorecard]) -> dict[tuple[int, int], tuple[float, float]]:
    """For each two places, the p-value and the adjusted one."""
    pairs = list(combinations(range(len(cards)), 2))
    raw = [paired_p(cards[upper], cards[lower]) for upper, lower in pairs]
    return dict(zip(pairs, zip(raw, holm(raw), strict=True), strict=True))


def rank_groups(cards: Sequence[Scorecard]) -> dict[int, list[int]]:
    """Each place's groups, counted from 1. `cards` come best first.

    A group is a place with those below it that it cannot be told from, unless an earlier group
    holds them all. So two places that share no group differ.
    """
    if not 1 < len(cards) <= MOST_GROUPED:
        return {}
    tests, places, groups = all_pairs(cards), range(len(cards)), list[set[int]]()
    for top in places:
        group = {top, *(x for x in places[top + 1 :] if tests[top, x][1] > ALPHA)}
        if not any(group <= earlier for earlier in groups):
            groups.append(group)
    return {x: [n for n, group in enumerate(groups, 1) if x in group] for x in places}
