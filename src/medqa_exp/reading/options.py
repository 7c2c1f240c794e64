"""Where a reply names an option. Each such place becomes one character, for the rules to match.

So the words inside an option's text, such as "not" or "or", never act on a rule.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from medqa_exp.data.questions import LETTERS, Item
from medqa_exp.reading.marks import CANDIDATE, is_mark
from medqa_exp.reading.markup import plain
from medqa_exp.reading.paraphrase import stems

OTHER = len(LETTERS)  # a mark that the question does not have
_BY_TEXT, _BY_MARK = 0xE000, 0xE100  # plus the option's position, in Unicode's private area
SPELT = "[\ue000-\ue0ff]"  # an option that is named by its text
MARKED = "[\ue100-\ue1ff]"  # by its mark
NAMED = "[\ue000-\ue1ff]"  # in either way
_GAP = re.compile(r"[.:,;、 \-]{0,4}(?:i\.e\.,? )?[(\[]?")
_INSIDE_A_WORD = re.compile(
    r".[A-Za-zÀ-ÿ0-9][a-zß-ÿ0-9]|.[A-Z][A-Z].|.\d[.,]\d|\d[.,]\d|[a-z]-[A-Za-z]|.[a-z]-[a-z]",
    re.DOTALL,
)
_LOWER_CASE_WORD = re.compile(" [a-z]")
_COMMON_WORDS = ("yes", "no", "maybe", "true", "false", "none")
_UNACCENTED = {x: unicodedata.normalize("NFD", chr(x))[0] for x in range(ord("à"), ord("ÿ") + 1)}


def options_in(text: str) -> frozenset[int]:
    """The options that a stretch of annotated text names."""
    return frozenset(ord(token) % 0x100 for token in re.findall(NAMED, text))


def _marked(option: int) -> str:
    return chr(_BY_MARK + option)


class _Token(NamedTuple):
    """What replaces a reference to an option, and where in the reply that reference ends."""

    text: str
    end: int


class Options:
    """A question's options, with the marks that the prompt showed."""

    def __init__(self, item: Item, marks: Sequence[str]) -> None:
        self.marks = [mark.lower() for mark in marks]
        self.texts = [_without_label(_spelling(x), n) for n, x in enumerate(item.options)]
        self.stems = [stems(text) for text in self.texts]
        question = _folded(item.question.lower())
        self.in_the_question = frozenset(n for n, x in enumerate(self.texts) if x in question)
        whole, short = defaultdict(list), defaultdict(list)
        for option, text in enumerate(self.texts):
            whole[text].append(option)
            for form in _short_forms(text):
                short[form].append(option)
        known = short | whole
        self._spellings = {x: known[x] for x in sorted(known, key=len, reverse=True) if x}

    def annotate(self, text: str) -> str:
        """Lower a plain text, and put one character for each "B", "(B) Aspirin" or "aspirin"."""
        lower = text.replace("İ", "i").lower()  # of the same length
        folded = _folded(lower)
        marks = {mark.start(): mark for mark in CANDIDATE.finditer(lower)}
        places = {at for spelling in self._spellings for at in _places(folded, spelling)}
        pieces, done, before = list[str](), 0, ""
        for at in sorted(places | marks.keys()):
            if at < done:
                continue
            left = (before + lower[max(done, at - 24) : at])[-24:]
            by_mark = self._by_mark(text, folded, marks[at], left) if at in marks else None
            by_text = self._by_text(text, folded, at) if at in places else None
            # The longer one: "C. difficile" is that option's text, whichever mark it has.
            if found := max(filter(None, [by_mark, by_text]), key=lambda x: x.end, default=None):
                pieces += [lower[done:at], found.text]
                done, before = found.end, left + found.text
        annotated = "".join([*pieces, lower[done:]])
        annotated = re.sub(rf"{NAMED}(?: ?\({NAMED}\)| ?{MARKED})", _as_one, annotated)
        return re.sub(rf"(?<=[.;]) (?={MARKED}[.;:] )", "\n", annotated)  # a list within a line

    def _by_mark(self, text: str, folded: str, mark: re.Match[str], left: str) -> _Token | None:
        """Read a mark, together with the option's text if that follows."""
        shown = text[slice(*mark.span("mark"))]
        if mark["mark"] in self.marks:
            option = self.marks.index(mark["mark"])
        elif shown in "CDEFGH" and self.marks[0] == "a":
            option = OTHER
        else:
            return None
        gap = _GAP.match(text, mark.end()).end()  # type: ignore[union-attr]
        follows = self._text_at(text, folded, gap)
        is_article = mark[0] in "aei" and bool(_LOWER_CASE_WORD.match(text, mark.end()))
        # "B. Aspirin and heparin", where B is "Aspirin" and that whole text another option's.
        if follows and not (follows.end > gap + 1 and _ends(text, follows.end)):
            follows = None
        for begin in () if is_article else range(gap, mark.end() - 1, -1):  # "-5" has its sign
            own = self._text_at(text, folded, begin, option)
            if own and not (follows and follows.end > own.end):
                is_bracketed = text[begin - 1] + text[own.end : own.end + 1] in ("()", "[]")
                return _Token(_marked(option), own.end + 1 if is_bracketed else own.end)
        if not is_mark(mark, text, left):
            return None
        if follows and "," not in text[mark.end() : gap]:
            return _Token(f"{_marked(option)}/{follows.text}", follows.end)
        return _Token(_marked(option), mark.end())

    def _by_text(self, text: str, folded: str, at: int) -> _Token | None:
        """Read an option's text, unless it is a letter, a common word or part of a longer one."""
        if not (found := self._text_at(text, folded, at)):
            return None
        spelt, following = folded[at : found.end], text[found.end : found.end + 1]
        if re.fullmatch("[a-z]", spelt) or (spelt in _COMMON_WORDS and following not in ".,:;!\n"):
            return None
        own = stems(spelt)
        for longer, wanted in zip(self.texts, self.stems, strict=True):
            reach = len(longer) - len(spelt) + 8  # "aspirin plus heparin"
            if own and own < wanted <= stems(folded[max(at - reach, 0) : found.end + reach]):
                return None
        return found

    def _text_at(self, text: str, folded: str, at: int, only: int | None = None) -> _Token | None:
        """Find the longest option's text that starts here. Two options may have the same text."""
        for spelling, options in self._spellings.items():
            if (only is None or only in options) and folded.startswith(spelling, at):
                end = at + len(spelling)
                if _is_edge(text, at) and _is_edge(text, end):
                    return _Token("/".join(chr(_BY_TEXT + n) for n in options), end)
        return None


def _as_one(pair: re.Match[str]) -> str:
    """Merge an option's text with the mark after it. Another option's mark makes two options."""
    if not re.search(MARKED, pair[0]):
        return pair[0]
    return "/".join(map(_marked, sorted(options_in(pair[0]))))


def _spelling(option: str) -> str:
    return " ".join(_folded(plain(option).replace("İ", "i").lower()).split()).rstrip(".。")


def _folded(lower: str) -> str:
    """Drop accents, and turn hyphens between words into spaces. The length stays the same."""
    return re.sub(r"(?<=[a-z])-(?=[a-z])", " ", lower.translate(_UNACCENTED))


def _without_label(text: str, option: int) -> str:
    """Take off a mark that the option itself carries, as in "c) Simvastatin"."""
    return re.sub(rf"^\(?(?:{LETTERS[option].lower()}|{option + 1})[.)] (?=.)", "", text)


def _short_forms(text: str) -> set[str]:
    """Shorten an option: without its article, without an aside in brackets, and as "e. coli"."""
    return {
        re.sub(r"^(?:the|an?) (?=.{4})", "", text),
        re.sub(r" \([^()]*\)", "", text),
        re.sub(r"^([a-z])[a-z]{2,}(?:us|um|ia|la|as|er|ma) (?=[a-z]{4})", r"\1. ", text),
    }


def _places(text: str, spelling: str) -> Iterator[int]:
    at = -len(spelling)
    while (at := text.find(spelling, at + len(spelling))) >= 0:
        yield at


def _is_edge(text: str, at: int) -> bool:
    """Whether a word or a number can begin or end here."""
    return not _INSIDE_A_WORD.match(text[max(at - 2, 0) : at].rjust(2) + text[at : at + 2].ljust(2))


def _ends(text: str, at: int) -> bool:
    return text[at : at + 1] in ".\n)。"
