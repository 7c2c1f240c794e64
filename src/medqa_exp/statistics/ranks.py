"""Which rows can be told apart, when several pairs of them are tested."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

from medqa_exp.statistics.equivalence import equivalence_p
from medqa_exp.statistics.paired import holm
from medqa_exp.statistics.scorecards import Scorecard, paired_p

ALPHA = 0.05
MOST_GROUPED = 200  # the pairs grow with the square of the rows

Pair = tuple[Scorecard, Scorecard]


@dataclass(frozen=True)
class Testing:
    """What a report's tests share."""

    margin: float | None = None  # within which two set-ups are equivalent
    n_slices: int = 1  # the same tests are made in so many slices, which share the level equally


class Family:
    """Paired tests that share one level, by Holm's method."""

    def __init__(self, pairs: Iterable[Pair], testing: Testing) -> None:
        self.testing = testing
        self._equivalences: dict[Scorecard, dict[Pair, tuple[float, float]]] = {}
        self._tests = self._adjusted({pair: paired_p(*pair) for pair in pairs})

    @classmethod
    def of_rankings(cls, rankings: Iterable[Iterable[Scorecard]], testing: Testing) -> "Family":
        """A leader is picked on the questions that test it, so any pair could have been shown."""
        return cls((pair for cards in rankings for pair in combinations(cards, 2)), testing)

    @property
    def strictest_level(self) -> float:
        return ALPHA / len(self._tests) / self.testing.n_slices

    def test(self, ours: Scorecard, theirs: Scorecard) -> tuple[float, float]:
        """The p-value, and the adjusted one."""
        return self._tests.get((ours, theirs)) or self._tests[theirs, ours]

    def equivalence(self, ours: Scorecard, base: Scorecard) -> tuple[float, float] | None:
        """The same of their equivalence, if there is a margin. Only the baseline's pairs count.

        Picking the best as the baseline widens the gaps, which makes equivalence no easier.
        """
        if (margin := self.testing.margin) is None:
            return None
        if base not in self._equivalences:
            others = [x for pair in self._tests if base in pair for x in pair if x is not base]
            raw = {(other, base): equivalence_p(other, base, margin) for other in others}
            self._equivalences[base] = self._adjusted(raw)
        return self._equivalences[base][ours, base]

    def _adjusted(self, raw: dict[Pair, float]) -> dict[Pair, tuple[float, float]]:
        adjusted = (min(1.0, x * self.testing.n_slices) for x in holm(list(raw.values())))
        return {pair: (p, x) for (pair, p), x in zip(raw.items(), adjusted, strict=True)}

    @property
    def differing(self) -> list[Pair]:
        return [pair for pair, (_, adjusted) in self._tests.items() if adjusted <= ALPHA]


def letter_groups(cards: Sequence[Scorecard], differing: Collection[Pair]) -> list[list[int]]:
    """A compact letter display: two cards share a group exactly if they do not differ.

    `cards` come best first. Each one's groups are counted from 1.
    """
    places = {card: place for place, card in enumerate(cards)}
    alike = [set(range(len(cards))) for _ in cards]
    for ours, theirs in differing:
        alike[places[ours]].discard(places[theirs])
        alike[places[theirs]].discard(places[ours])
    groups = sorted(map(sorted, _without_redundant(_cliques(alike))))
    return [[n for n, group in enumerate(groups, 1) if x in group] for x in places.values()]


def _cliques(alike: Sequence[set[int]]) -> list[set[int]]:
    """Sets of places that are all alike, with every alike pair in one of them."""
    cliques, joined = [], [set[int]() for _ in alike]
    for top in range(len(alike)):
        while waiting := alike[top] - joined[top]:
            clique, open_to = {top}, set(alike[top])
            for place in [*sorted(waiting), *sorted(joined[top])]:
                if place in open_to:
                    clique.add(place)
                    open_to &= alike[place]
            for place in clique:
                joined[place] |= clique
            cliques.append(clique)
    return cliques


def _without_redundant(cliques: list[set[int]]) -> list[set[int]]:
    """Less each one whose pairs all stand in others."""
    kept = list(cliques)
    for clique in sorted(cliques, key=len):
        others = [other for other in kept if other is not clique]
        if all(clique <= set().union(*(x for x in others if place in x)) for place in clique):
            kept = others
    return kept
