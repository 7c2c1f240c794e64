"""A reply as the rules see it: annotated, and in clauses.

A *review* is a run of lines that go through the options in turn. Its lines are no answers.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from medqa_exp.reading.marks import BULLET
from medqa_exp.reading.markup import BOX
from medqa_exp.reading.options import MARKED, NAMED, OTHER, SPELT, Options, options_in
from medqa_exp.reading.words import pattern

_JOINT = rf"(?> ?\(?(?:[,;] ?(?:<joins> )?|[/&+、]|<joins>) ?(?:<filler> )?{BOX}? ?)"
# In "B, and C is wrong", C belongs to another clause.
_NEXT = (
    rf"(?:\.| \([^()\n]{{1,80}}\))?{_JOINT}{NAMED}(?! ?(?:<is|not>|(?:was|would|does|can|being)\b))"
)
_DENIED_AFTER = r"[^\0-\xff\W]{0,4} ?(?=[^\0-\xff])<not>"  # where the verb comes last
LIST = rf"{NAMED}(?:{_NEXT}){{0,25}}+(?!{_DENIED_AFTER})"
SUBJECTS = rf"{NAMED}(?:{_JOINT}{NAMED}){{0,25}}+"
LEAD_IN = rf"(?:[\s:,=→(\[<>#•✅{BOX}]|-\s|x ?=|<filler|so|option>){{0,12}}+"
SUPPOSES = pattern(r"(?:^|[,;] |\bbut )\W{0,3}(?!<forced>)(?:<if>|had |were )", "<hearsay>")

# "is a" and "is C" may have been the start of "is a clot" and "is C1 deficiency".
_MAY_GO_ON = re.compile(r"(?<= )[a-z]\Z|(?<=[a-z,] )(?<![Aa]nswer is )(?<![Oo]ption )[A-Z0-9]\Z")
_LINE = pattern(".+")
_SENTENCE = pattern(
    rf"(?:^{MARKED}\. )?(?:[^\n.!?。]|\.(?=\w)|(?<=\b[a-z]\.[a-z])\.){{1,600}}[.!?。]?"
)
_CLAUSE_BREAK = pattern(
    r" and (?=not |so |thus |therefore )",
    r";|,? ?(?=<but|aside|if>)|, ?(?=<not|so>)|, and (?=[a-z])",
)
_SET_ASIDE = pattern(r"\W{0,3}(?!<forced>)<aside|if>")
_SO = pattern(r"\W{0,3}<so>")
_ANNOUNCES_A_REVIEW = pattern(r"<reviews>(?:(?!<is>)[^.])*:\Z")
_HEARSAY = pattern("<hearsay>")
_WRONG = pattern("<wrong>")
_EXCEPT, _IF = pattern("<except|wrong>"), pattern("<if>", r"\bat least\b")
_HEAD = pattern(rf"{BULLET}\(?({NAMED})")
_TURNS_TO_THE_REST = pattern("<others>")


@dataclass(frozen=True)
class Finding:
    """What a rule has found: the options that the reply names there, or none if it declines."""

    options: frozenset[int]
    end: int


@dataclass(frozen=True)
class Clause:
    text: str
    rest: str  # of its sentence
    end: int  # of its sentence
    concludes: bool  # "therefore ..."
    in_review: bool  # in a line of a review
    is_whole_line: bool
    is_first: bool  # in the reply's first sentence
    is_last: bool  # in its last, unless the reply was cut off

    @property
    def options(self) -> frozenset[int]:
        return options_in(self.text) - {OTHER}

    @property
    def is_marked(self) -> bool:
        return bool(re.search(MARKED, self.text))


@dataclass(frozen=True)
class Outline:
    text: str  # see `Options.annotate`
    options: Options
    question: str  # the sentence that asks, in lower case
    highlights: Sequence[str] = ()  # its bold phrases, or the line after its final label
    cut_off: bool = False

    @classmethod
    def of(cls, text: str, options: Options, question: str, cut_off: bool = False) -> "Outline":
        """Annotate a plain reply. If it was cut off, its last word may be a fragment."""
        text = options.annotate(_MAY_GO_ON.sub("…", text) if cut_off else text)
        if cut_off:  # "aspirin" may have been the start of "aspirin and heparin"
            text = re.sub(f"{SPELT}\\Z", "…", text)
        sentences = re.findall(r"[^.?\n。]+\??", question[-600:].lower().replace("*", "").strip())
        asked = [x for x in sentences if "?" in x] or sentences or [""]
        return cls(text, options, asked[-1], cut_off=cut_off)

    @cached_property
    def asks_for_exception(self) -> bool:
        return bool(_EXCEPT.search(self.question)) and not _IF.search(self.question)

    def after(self, place: int) -> "Outline":
        """Outline what follows this place, with its first line as the highlight."""
        text = self.text[place:].lstrip(" :\n")
        return replace(self, text=text, highlights=[text[:400].partition("\n")[0]])

    @cached_property
    def clauses(self) -> list[Clause]:
        """The clauses that the reply stands by: no question, supposition or aside."""
        lines = _LINE.finditer(self.text)
        sentences = [
            (line, x) for line in lines for x in _SENTENCE.finditer(line[0]) if x[0].strip()
        ]
        return [
            Clause(
                text=text,
                rest=rest,
                end=line.start() + found.end(),
                concludes=_concludes(text, found[0]),
                in_review=line.start() in self.review_lines,
                is_whole_line=text == line[0],
                is_first=place == 0,
                is_last=place == len(sentences) - 1 and not self.cut_off,
            )
            for place, (line, found) in enumerate(sentences)
            for text, rest in _parts(found[0].strip())
        ]

    def in_review(self, place: int) -> bool:
        """Whether this place is in a line of a review."""
        return self.text.rfind("\n", 0, place) + 1 in self.review_lines

    @cached_property
    def review_lines(self) -> set[int]:
        """Where the lines of each review start."""
        reviews: list[list[_Entry]] = [[]]
        announced, above = set[int](), ""  # a reply may end within the first entry
        for line in _LINE.finditer(self.text):
            review = reviews[-1]
            if head := _HEAD.match(line[0]):
                is_bare = not line[0][head.end() :].strip(" .)")
                entry = _Entry(min(options_in(head[1])), line.start(), is_bare)
                if entry.option == 0 and not is_bare and _ANNOUNCES_A_REVIEW.search(above[-200:]):
                    announced.add(entry.start)
                if review and review[-1].option >= entry.option:
                    reviews.append([entry])
                else:
                    review.append(entry)
            elif line[0].endswith(":") and _TURNS_TO_THE_REST.search(line[0]):
                reviews.append([])
            elif review:
                review[-1].has_more_lines = True
            if reviews[-1] and _WRONG.search(line[0]):
                reviews[-1][-1].is_rejected = True
            above = line[0]
        reviews = [review[1:] if _first_stands_apart(review) else review for review in reviews]
        return announced | {x.start for review in reviews if len(review) > 1 for x in review}


@dataclass
class _Entry:
    """A line that an option heads, and the lines under it."""

    option: int
    start: int
    is_bare: bool  # the option is all of its line
    has_more_lines: bool = False
    is_rejected: bool = False


def _first_stands_apart(review: list[_Entry]) -> bool:
    """Whether the first entry is the answer: it has another shape than the remarks after it."""
    if len(review) < 2:
        return False
    first, *rest = review
    only_it_is_explained = len(rest) > 1 and not any(x.has_more_lines for x in rest[:-1])
    only_it_is_bare = first.is_bare and not any(x.is_bare for x in rest)
    only_it_stands = not first.is_rejected and 2 * sum(x.is_rejected for x in rest) > len(rest) + 1
    return only_it_is_bare or only_it_stands or (first.has_more_lines and only_it_is_explained)


def _parts(sentence: str) -> Iterator[tuple[str, str]]:
    """Yield each clause that is asserted, with the rest of its sentence."""
    halves = [] if sentence.endswith("?") else sentence.split(", but ")
    parts = [
        x
        for half in halves
        if not SUPPOSES.match(half) and not _HEARSAY.search(half)
        for x in _CLAUSE_BREAK.split(half)
    ]
    parts = [x.partition(", ")[2] if _SET_ASIDE.match(x) else x for x in parts]
    for place, text in enumerate(parts):
        if text.strip():
            yield text.strip(), " ".join(["", *parts[place + 1 :]])


def _concludes(clause: str, sentence: str) -> bool:
    """Whether a clause is a conclusion. In mid-sentence, "so" counts only with a mark."""
    return bool(_SO.match(clause) and (_SO.match(sentence) or re.search(MARKED, clause)))
