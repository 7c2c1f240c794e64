"""The copies of questions in one document, and where they stand in it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from medqa_exp.contamination.matching import Matcher, letters_of
from medqa_exp.contamination.views import other_views
from medqa_exp.data.questions import folded

_BLOCK = 2048


class Hit(NamedTuple):
    question: int
    leak: str  # "exact" or "near"
    share: float  # of the question's n-grams
    file: str = ""
    record: int = 0  # or line, from 1


class Located(NamedTuple):
    """A hit with its offsets in a document's text."""

    hit: Hit
    start: int
    at: int  # the offset that is reported
    last: int


def strength(hit: Hit) -> tuple[bool, float]:
    return hit.leak == "exact", hit.share


def strongest(hits: Iterable[Hit]) -> dict[int, Hit]:
    """Keep the strongest hit of each question."""
    return {hit.question: hit for hit in sorted(hits, key=strength)}


class Document:
    """A text to search. The matcher sees only its letters, so their offsets are mapped back."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._blocks = [letters_of(text[at : at + _BLOCK]) for at in range(0, len(text), _BLOCK)]
        self._letters_before = [0, *accumulate(map(len, self._blocks))]
        self.n_letters = self._letters_before[-1]

    def copies(self, matcher: Matcher) -> list[Located]:
        """A copy that several views of the text show counts once, at its strongest."""
        found = list(self._search(matcher))
        for view in other_views(self.text):
            if seen := list(Document(view.text)._search(matcher)):
                found = _merged(found, (Located(x.hit, *map(view.origin, x[1:])) for x in seen))
        return found

    def _search(self, matcher: Matcher) -> Iterator[Located]:
        for copy in matcher.copies(b"".join(self._blocks)):
            key = matcher.questions[copy.question].key
            start, last = self._offset(copy.start), self._offset(copy.end - 1)
            around = self.text[max(0, start - len(key)) : last + len(key)]
            is_exact = copy.is_whole and key in folded(around)
            if is_exact or copy.is_near:
                hit = Hit(copy.question, "exact" if is_exact else "near", copy.share)
                at = start if copy.is_whole else self._offset(copy.middle)
                yield Located(hit, start, at, last)
        for question, pattern in matcher.unlettered.items():
            for x in pattern.finditer(self.text):
                yield Located(Hit(question, "exact", 1.0), x.start(), x.start(), x.end() - 1)

    def _offset(self, letter: int) -> int:
        before = self._letters_before
        block = bisect_right(before, letter) - 1
        start = block * _BLOCK

        def letters_upto(count: int) -> int:
            return before[block] + len(letters_of(self.text[start : start + count + 1]))

        return start + bisect_right(range(_BLOCK), letter, key=letters_upto)


def _merged(earlier: list[Located], later: Iterable[Located]) -> list[Located]:
    """A later copy replaces those that stand where it does, if it is the strongest."""
    by_question, added = defaultdict(set), []
    for copy in earlier:
        by_question[copy.hit.question].add(copy)
    replaced = set[Located]()
    for copy in later:
        rivals = by_question[copy.hit.question]
        same = [
            x for x in rivals if x.start <= copy.at <= x.last or copy.start <= x.at <= copy.last
        ]
        if all(strength(x.hit) < strength(copy.hit) for x in same):
            replaced.update(same)
            added.append(copy)
    return [copy for copy in earlier if copy not in replaced] + added
