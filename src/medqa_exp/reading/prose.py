"""The rules for an answer that is given in prose: "so the best treatment is aspirin"."""

import re
from dataclasses import dataclass

from medqa_exp.reading import paraphrase
from medqa_exp.reading.marks import BULLET
from medqa_exp.reading.markup import plain
from medqa_exp.reading.options import MARKED, NAMED, options_in
from medqa_exp.reading.outline import LEAD_IN, LIST, Clause, Finding, Outline
from medqa_exp.reading.statements import DECLINES, NOT_THE_ANSWER
from medqa_exp.reading.words import pattern

_DOUBTS = pattern("<maybe|rival>")
_DENIES = pattern("<not|wrong>", "[✗✘❌]")
_BEST = r"(?<!for )(?<!in )(?!<rival>)<best>"
_PRAISES = pattern(_BEST, "<sought|answer>")
_SINGLES_OUT = pattern(_BEST, "<answer|wrong>")
_IS_PRAISED = pattern(
    _BEST, rf"{NAMED}\W? ?<is> ?(?:[^\s,]+ ){{0,3}}(?<! to )<sought|answer|wrong>(?! after)"
)
_FOR_OTHERS = pattern(r"\b(?:for (?!th(?:is|e)\b|her\b|his\b|our\b)|in (?:patients|cases)|when)")
_PREDICATE = pattern(rf"(?:<is>|:){LEAD_IN}({LIST})")
_JUST_DENIED = pattern(r"<not> ?\Z")  # "no es B"
_WRONG_ONE = pattern(" ?<wrong>")  # "respuesta incorrecta: B"
_COPULA = pattern("<is>", ":")
_SUBJECT = rf"(?:^|{NAMED})[\W\d]{{0,6}}(?:(?:this|that|it)(?: \w{{1,9}})? )?"
_APPROVES = pattern(
    rf"{_SUBJECT}(?:<right>(?=[^\w\s:]| \W|$|:(?! ?{NAMED})| as\b|<ending>)"
    r"|<is> ?<right>"
    r"|<is> (?:the )?(?!<rival>)(?:best|most|correct)|best (?:fits|explains|matches))",
    "[✓✔✅]",
)
_DISAPPROVES = pattern(rf"{_SUBJECT}(?:<is> ?(?:the )?)?<wrong>")
_ALONE = pattern(rf"{BULLET}{MARKED}\W{{0,3}}")
_ANNOUNCES = pattern(r"(?::|<is>|^#.*)\Z")
_BELOW = pattern(rf"\n\n?{BULLET}({NAMED})")
_AFTER_WORDS = pattern(rf"\w\w\W{{0,4}}({MARKED}(?:/{NAMED})?)(?:\W|$)")
_ENDS_IN_A_MARK = pattern(rf"{MARKED}\W{{0,3}}\Z")
_DIVERTS = pattern(r"<answer> <is> \w")  # "the answer is warfarin", which is no option
_REFUSES = pattern("<refuses>")
_WOULD = pattern(r"(?<!\bi) would ")


@dataclass(frozen=True)
class Verdict(Finding):
    is_firm: bool = False  # it concludes, or gives a mark


def verdict(reply: Outline) -> Verdict | None:
    """The last sentence that calls an option the best or the right one, or concludes with it."""
    last: Verdict | None = None
    approved = latest = frozenset[int]()
    for clause in reply.clauses:
        latest = clause.options or latest
        may_be_unfinished = not (clause.is_first or (clause.is_marked and not clause.in_review))
        if DECLINES.search(clause.text):
            last = Verdict(frozenset(), clause.end, clause.concludes)
        elif NOT_THE_ANSWER.search(clause.text) or (reply.cut_off and may_be_unfinished):
            continue
        elif latest and not clause.concludes and _approves(reply, clause):
            approved |= latest  # as one line of several might
            last = Verdict(approved, clause.end)
        elif not clause.in_review and (found := _verdict_of(reply, clause)):
            answered_at_once = bool(last and last.options and last.end <= reply.clauses[0].end)
            if found.is_firm or clause.is_last or not answered_at_once:
                last = found
    return last


def highlight(reply: Outline) -> Finding | None:
    """The option that the reply sets in bold, or after its final label, in nearly its words."""
    found = frozenset[int]()
    for phrase in reply.highlights:
        named = options_in(phrase) or options_in(reply.options.annotate(plain(phrase)))
        found |= named or paraphrase.closest(plain(phrase).lower(), reply.options.stems)
    about = [x for x in reply.clauses if x.options & found]
    backs = (not x.in_review and _affirms(x.text) != reply.asks_for_exception for x in about)
    is_backed = any(backs) or not about
    return Finding(found, 0) if found and is_backed and not reply.cut_off else None


def refusal(reply: Outline) -> Finding | None:
    """The reply says that it cannot or will not answer."""
    return Finding(frozenset(), len(reply.text)) if _REFUSES.search(reply.text) else None


def mention(reply: Outline) -> Finding | None:
    """The only option that the reply puts forward, by its mark or in its first or last sentence."""
    clauses = [x for x in reply.clauses if x.options and not x.in_review]
    if pointed := [(x, mark) for x in clauses if (mark := _pointed_at(reply, x))]:
        return Finding(options_in("".join(mark for _, mark in pointed)), pointed[-1][0].end)
    asserted = [x for x in clauses if _asserts(reply, x) and not reply.cut_off]
    asserted = [x for x in asserted if x.is_marked or x.options - reply.options.in_the_question]
    at_an_end = [x for x in asserted if x.is_first or x.is_last]
    identified = [x for x in at_an_end if _PREDICATE.search(x.text)]
    is_diverted = any(_DIVERTS.search(x.text) for x in reply.clauses if not x.options)
    undenied = [x for x in clauses if bool(_DENIES.search(x.text)) == reply.asks_for_exception]
    some = identified or (undenied if at_an_end and not is_diverted else [])
    return Finding(frozenset().union(*(x.options for x in some)), some[-1].end) if some else None


def _affirms(text: str) -> bool:
    """Whether a text neither denies nor doubts."""
    return not (_DENIES.search(text) or _DOUBTS.search(text))


def _approves(reply: Outline, clause: Clause) -> bool:
    found = (_DISAPPROVES if reply.asks_for_exception else _APPROVES).search(clause.text)
    return found is not None and not _FOR_OTHERS.search(clause.text, found.end())


def _asserts(reply: Outline, clause: Clause) -> bool:
    """Where the question asks for the exception, the answer is the option that is denied."""
    if reply.asks_for_exception:
        return bool(_DENIES.search(clause.text)) and not NOT_THE_ANSWER.search(clause.text)
    if not re.search(r"\w\w", clause.text):  # "A B"
        return False
    return _affirms(clause.text + clause.rest) and not _WOULD.search(clause.text)


def _pointed_at(reply: Outline, clause: Clause) -> str | None:
    """Find the marks that a clause leads up to. A denial before its last comma is ignored."""
    if not (found := _AFTER_WORDS.search(clause.text)):
        return None
    lead, tail = clause.text[: found.start(1)].rpartition(", ")[2], clause.text[found.end(1) :]
    fills_the_blank = lead.strip() in reply.question
    is_the_point = _ENDS_IN_A_MARK.search(clause.text) or _PREDICATE.search(clause.text)
    if not (clause.is_first or (is_the_point and not reply.cut_off)):
        return None
    is_affirmed = (fills_the_blank or _affirms(lead)) and _affirms(tail + clause.rest)
    return "".join(re.findall(MARKED, lead + tail)) + found[1] if is_affirmed else None


def _verdict_of(reply: Outline, clause: Clause) -> Verdict | None:
    """Find the option that one clause praises, concludes with, or consists of."""
    text = clause.text
    praise = (_SINGLES_OUT if reply.asks_for_exception else _PRAISES).search(text)
    lead = text[: praise.start()].rpartition(", ")[2] if praise else ""
    if praise and _affirms(lead) and not _DOUBTS.search(lead + praise[0]):
        praised = _PREDICATE.search(text, praise.end())
        between = text[praise.end() : praised.start()] if praised else ""
        is_wrong_one = bool(_WRONG_ONE.match(between)) and not reply.asks_for_exception
        if praised and not (_JUST_DENIED.search(between) or is_wrong_one):
            is_marked = bool(re.search(MARKED, praised[1]))
            return Verdict(options_in(praised[1]), clause.end, clause.concludes or is_marked)
        below = _BELOW.match(reply.text, clause.end) if _ANNOUNCES.search(text) else None
        if below and not clause.options and not reply.in_review(below.end()):
            return Verdict(options_in(below[1]), below.end(), clause.concludes)
        copula = None if clause.options else _COPULA.search(text, praise.end())
        if copula and (near := paraphrase.closest(text[copula.end() :], reply.options.stems)):
            return Verdict(near, clause.end)
    if not clause.options:
        return None
    is_for_us = praise is not None and not _FOR_OTHERS.search(text, praise.end())
    is_praised = is_for_us and bool(_IS_PRAISED.search(text))
    if reply.asks_for_exception:
        singles_out = _DENIES.search(text) or _ENDS_IN_A_MARK.search(text)
        is_answer = bool(clause.concludes and singles_out) or (is_praised and _affirms(lead))
    else:
        is_answer = _affirms(text) and (clause.concludes or is_praised)
    is_alone = clause.is_whole_line and bool(_ALONE.fullmatch(text)) and not reply.cut_off
    is_firm = clause.concludes and bool(is_praised or _ENDS_IN_A_MARK.search(text))
    return Verdict(clause.options, clause.end, is_firm) if is_answer or is_alone else None
