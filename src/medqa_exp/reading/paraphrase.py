"""Whether a phrase is an option in nearly the same words. It knows no synonyms."""

import re
import unicodedata
from collections.abc import Sequence

from medqa_exp.reading.words import pattern

_SMALL_WORDS = pattern("<filler|about|joins|is>")
_DENIAL = pattern("<not>")
_NEARLY_ALL = 0.7  # of the option's words
_MUCH = 0.2  # of the phrase's


def stems(text: str) -> frozenset[str]:
    """The words that carry a lower-case text's meaning, without accents, hyphens and plurals."""
    text = re.sub(r"(?<=[a-z])-(?=[a-z])", " ", text)
    found = re.findall(r"\d+(?:[.,]\d+)?|[^\W\d_]+|[↑↓<>]", text)
    kept = (x for x in found if len(x) == 1 or not _SMALL_WORDS.fullmatch(x))
    decomposed = (unicodedata.normalize("NFD", x) for x in kept)
    return frozenset(re.sub("[\u0300-\u036f]|s$", "", x) for x in decomposed)


def closest(phrase: str, options: Sequence[frozenset[str]]) -> frozenset[int]:
    """Find the option with nearly all its words in the phrase, unless a rival fits as well."""
    said = stems(phrase)
    shares = [len(said & option) / max(len(option), 1) for option in options]
    best = max(range(len(options)), key=lambda x: (shares[x], len(options[x])))
    own, missing = options[best], options[best] - said
    if shares[best] < _NEARLY_ALL or any(re.fullmatch(r"\w|\d.*", x) for x in missing):
        return frozenset()
    if len(own) < 2 or len(said & own) < _MUCH * len(said):
        return frozenset()
    if bool(_DENIAL.search(" ".join(said))) != bool(_DENIAL.search(" ".join(own))):
        return frozenset()
    for rival in (x for place, x in enumerate(options) if place != best):
        if 2 * len(said & (rival - own)) >= len(said & (own - rival)):
            return frozenset()
    return frozenset([best])
