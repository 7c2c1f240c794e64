"""Finding exam questions in a text, word for word or nearly so."""

import math
import re
import string
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, Implementation

from medqa_exp.data.questions import Item, question_key

Match = tuple[int, int, int]  # an n-gram's number, and where it starts and ends
GRAM_WORDS = 5
STOCK_QUESTIONS = 5  # a gram that more questions share is a stock phrase, and counts for none
FEW_GRAMS = 12  # a question with fewer is a near copy only beside its options
_SHORTEST = 8  # in bytes, of a gram that is worth looking for

_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_ASCII = bytes(range(128))
_NOT_LETTERS = bytes(code for code in _ASCII if not chr(code).isalpha())
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese, where each character is a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")


def letters_of(text: str) -> bytes:
    """Fold the case, and drop the spaces, digits, signs and accents that a copy may change."""
    letters = text.encode(errors="ignore").translate(_LOWER, _NOT_LETTERS)
    if not letters.isascii():  # a few replacements are far quicker than str.translate
        others = set(letters.translate(None, _ASCII).decode())
        for change in filter(None, map(_replacement, others)):
            letters = letters.replace(*change)
    return letters


@cache
def _replacement(character: str) -> tuple[bytes, bytes] | None:
    plain = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    plain = "".join(filter(str.isalpha, plain))
    return None if plain == character else (character.encode(), plain.encode())


class Copy(NamedTuple):
    """A stretch of a text's letters that resembles a question."""

    question: int
    start: int
    middle: int  # where its middle gram starts, since its first may be a stray one
    end: int
    share: float  # of the question's grams
    is_whole: bool  # it has all the question's letters, in order
    is_near: bool  # it counts even if it is not the exact text


@dataclass(frozen=True)
class _IndexedQuestion:
    key: str
    letters: bytes
    options: list[bytes]
    n_grams: int

    @cached_property
    def fewest(self) -> int:
        """How many of the question's n-grams a copy must have."""
        return math.ceil(self.n_grams / (2 if self.n_grams >= FEW_GRAMS else 4))

    def is_near(self, letters: bytes, start: int, count: int) -> bool:
        """A short question says little by itself, so most of its options must stand by it."""
        if count < self.fewest:
            return False
        if self.n_grams >= FEW_GRAMS:
            return True
        reach = 2 * (len(self.letters) + sum(map(len, self.options))) + 100
        around = letters[max(0, start - reach) : start + reach]
        present = sum(option in around for option in self.options)
        return present > len(self.options) / 2 or count >= max(0.75 * self.n_grams, FEW_GRAMS / 2)


class Matcher:
    """One automaton over all the questions' word 5-grams."""

    def __init__(self, items: Sequence[Item]) -> None:
        grams = [_ngrams(item.question) for item in items]
        distinct = dict(zip(map(question_key, items), grams, strict=True))
        shared = Counter(gram for some in distinct.values() for gram in some)
        self.questions: list[_IndexedQuestion] = []
        owners = defaultdict(list)
        for place, (item, some) in enumerate(zip(items, grams, strict=True)):
            letters = letters_of(item.question)
            own = [x for x in some if shared[x] <= STOCK_QUESTIONS and len(x) >= _SHORTEST]
            # Neighbouring n-grams overlap, so some are skipped: a smaller automaton is faster.
            own = own[:: min(4, 1 + len(own) // (2 * FEW_GRAMS))]
            if not own and len(letters) >= _SHORTEST:
                own = [letters]
            options = [x for option in item.options if (x := letters_of(option))]
            self.questions.append(_IndexedQuestion(question_key(item), letters, options, len(own)))
            for gram in own:
                owners[gram].append(place)
        # Such as "2 + 2 = ?". Only their exact text can be looked for.
        self.unlettered = {
            place: _exact_pattern(x.key, items[place].question)
            for place, x in enumerate(self.questions)
            if not x.n_grams
        }
        self._owners = list(owners.values())
        self._automaton = BytesAhoCorasick(owners, implementation=Implementation.ContiguousNFA)

    def copies(self, letters: bytes) -> Iterator[Copy]:
        found = defaultdict(list)
        for match in self._automaton.find_matches_as_indexes(letters, overlapping=True):
            for place in self._owners[match[0]]:
                found[place].append(match)
        for place, matches in found.items():
            if len(matches) >= self.questions[place].fewest and self._are_dense(place, matches):
                yield from self._copies_of(place, matches, letters)

    def _are_dense(self, place: int, matches: list[Match]) -> bool:
        """Whether enough n-grams stand close together. Phrases strewn over a long text do not."""
        question = self.questions[place]
        spans = zip(matches, matches[question.fewest - 1 :], strict=False)
        return any(last[2] - first[1] <= 2 * len(question.letters) for first, last in spans)

    def _copies_of(self, place: int, matches: list[Match], letters: bytes) -> Iterator[Copy]:
        question, rest = self.questions[place], []
        size, upto = len(question.letters), 0
        while (start := letters.find(question.letters, upto)) >= 0:
            rest += [match for match in matches if upto <= match[1] and match[2] <= start]
            upto, is_near = start + size, question.is_near(letters, start, question.n_grams)
            yield Copy(place, start, start + size // 2, upto, 1.0, True, is_near)
        rest += [match for match in matches if upto <= match[1]]
        first = 0
        while first < len(rest):
            ends, start = _one_copy(islice(rest, first, None), size), rest[first][1]
            if question.is_near(letters, start, len(ends)):
                middle, share = rest[first + len(ends) // 2][1], len(ends) / question.n_grams
                yield Copy(place, start, middle, max(ends.values()), share, False, True)
                first += len(ends)
            else:
                first += 1


def _one_copy(matches: Iterator[Match], size: int) -> dict[int, int]:
    """Map one copy's n-grams to their ends, up to twice the question's size or a repeat."""
    gram, start, end = next(matches)
    ends = {gram: end}
    for gram, _, end in matches:
        if end > start + 2 * size or end - ends.setdefault(gram, end) > size / 2:
            break
    return ends


def _exact_pattern(*texts: str) -> re.Pattern[str]:
    spaced = (r"\s+".join(map(re.escape, text.split())) for text in texts)
    return re.compile("|".join(spaced), re.IGNORECASE)


def _ngrams(question: str) -> dict[bytes, None]:
    words = [x for word in _WORD.findall(question) if (x := letters_of(word))]
    starts = range(len(words) - GRAM_WORDS + 1)
    return dict.fromkeys(b"".join(words[start : start + GRAM_WORDS]) for start in starts)
