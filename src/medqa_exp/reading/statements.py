"""The rules for an answer that is stated outright: the final line, "the answer is B", or "B"."""

import re
from collections.abc import Iterator

from medqa_exp.reading.marks import BULLET
from medqa_exp.reading.markup import BOX, NOTHING
from medqa_exp.reading.options import MARKED, NAMED, SPELT, options_in
from medqa_exp.reading.outline import LEAD_IN, LIST, SUBJECTS, SUPPOSES, Finding, Outline
from medqa_exp.reading.words import pattern

DECLINES = pattern("<declines>", NOTHING)
_GOOD = r"(?:<right>|best|my|most (?!tempting)\w{1,14})"
_ADVERBS = r"(?:,? ?(?:<filler|so>|[a-z]{1,9}ly\b),?){0,3}"
_SAYS = rf"{_ADVERBS}(?: <about>[^.,\n:]{{0,80}}?,?)? ?<is>"
_LABELS = r" ?(?:[:=→\]]|-\s|$)"

FINAL = pattern(rf"<final>(?:(?P<label>{_LABELS})|{_SAYS})")
NOT_THE_ANSWER = pattern(r"<not> (?:<filler|right> ){0,2}<answer>")
_CUE = pattern(
    rf"(?<! or )(?<! and ){BOX}",
    rf"(?<!this )(?<!that )<answer>(?: <right>)?(?:{_LABELS}|{_SAYS})",
    rf"(?:{_GOOD} ?<option>|<option> <right>)(?:{_LABELS}|{_ADVERBS} ?<is>)",
    r"<chooses>|^ans(?:wer)?\.",
    rf"(?P<after>(?<={NAMED}),? ?<is>{_ADVERBS} ?(?:{_GOOD} ?<answer|option>"
    r"|<answer>(?: <right>)?)"
    r"(?= ?(?:$|[.,;:!(。\-]|(?:and|as|here|given|in this|for this)\b|<but>|<ending>)))",
)
# Just before a cue: "I don't think the answer is", "a tempting answer is", "other answers:".
_DISOWNS = pattern(
    r"<not|maybe> (?:(?:think|believe|say|mean|sure|be|seem) )?(?:<filler|right> ){0,3}\Z",
    r"(?:<wrong|rival>|second|next|each)[ -]?(?:best )?\Z",
)
_HEADS_THE_REST = pattern("<not|others>")
_FOLLOWS = pattern(rf"{LEAD_IN}({LIST})")
_SUBJECT = pattern(rf"(<not> )?({SUBJECTS})\Z")
_ALTERNATIVE = pattern(
    rf"[.:]?(?:(?!<but|aside|not>|{NAMED})[^.\n]){{0,200}}? <joins> ({MARKED})(?! ?<is>)"
)
_MORE_LINES = pattern(rf"(?:\.?\n{BULLET}{NAMED}\.?$){{1,25}}")
_AS_WELL = pattern(rf"\W{{1,3}}(?:<but>,? )?({NAMED}),? <is> <as_well> (?:<right>|likely)")
_SENTENCE_END = pattern(r"[\n。]|[.!?;] ")
_PLACEHOLDER = pattern(r"\W{0,3}(?:x|<?letter)\b")
_OPENS = pattern(rf"[:\s]{{0,4}}{BULLET}\(?({LIST})([^\n]{{0,60}})")
_REJECTS = pattern(r"\W{0,4}(?:this |which )?(?:<is> ?)?(?:\w{1,3} ?)??<not|wrong>", r"\?|\.\.\.")
_DISCUSSES = pattern(r" (?!<but>|as\b)[a-zß-ÿ]|(?!<ending>)[^\0-\xff\W]")
_GOES_ON = pattern(rf"{SPELT} (?!<but>|as\b)[a-zß-ÿ]")
_DENIED = pattern(f"{SPELT} <is> <not|wrong>")
_WOULD, _SO = pattern("<would>"), pattern("<so|but|retracts|forced>")
_REACH = 250


def final_line(reply: Outline) -> Finding | None:
    """What the last "Final answer:" names, whatever else the reply says."""
    label = final_label(reply)
    return _named_after(reply, label) if label else None


def final_label(reply: Outline) -> re.Match[str] | None:
    """The last "final answer" that names an option, or heads a sentence and is not left blank."""
    for cue in reversed(list(FINAL.finditer(reply.text))):
        before, rest = _before(reply, cue), reply.text[cue.end() : cue.end() + _REACH]
        is_a_label = cue["label"] is not None  # as against "the final answer is"
        if (is_a_label or not _is_aside(before)) and _named_after(reply, cue):
            return cue
        is_blank = _PLACEHOLDER.match(rest) or not (rest or reply.cut_off)
        if is_a_label and _heads_a_sentence(before) and not is_blank:
            return cue
    return None


def statement(reply: Outline) -> Finding | None:
    """The last "the answer is B", "B is the best choice" or boxed B that the reply stands by."""
    statements = _statements(reply)
    found, said = next(statements, (None, ""))
    if found and _WOULD.search(said) and not _SO.search(said):  # it may be about another case
        earlier, _ = next(statements, (found, ""))
        return Finding(found.options | earlier.options, found.end)
    return found


def opening(reply: Outline) -> Finding | None:
    """The option that the reply opens with, unless it rejects it or goes on through the others."""
    if not (found := _OPENS.match(reply.text)):
        return None
    comment, is_marked = found[2], bool(re.match(MARKED, found[1]))
    rejects = NOT_THE_ANSWER.search if reply.asks_for_exception else _REJECTS.match
    if rejects(comment):
        return None
    is_the_only_mark = is_marked and len(set(re.findall(MARKED, reply.text))) == 1
    if _DISCUSSES.match(comment) and not is_the_only_mark:
        return None
    named = _with_alternatives(reply, found)
    if named == {0} and reply.in_review(found.end(1)):
        return None
    if reply.cut_off:
        may_be_a_heading = named == {0} and bool(re.match(r"\n\w", reply.text[found.end(1) :]))
        if may_be_a_heading or not (is_marked or comment[:1] in "."):
            return None
    return _with_also_right(reply, Finding(named, found.end(1)))


def _statements(reply: Outline) -> Iterator[tuple[Finding, str]]:
    """Yield the statements from last to first, each with its sentence up to the cue's end."""
    for cue in reversed(list(_CUE.finditer(reply.text))):
        before = _before(reply, cue)
        if cue["after"]:
            subject = _SUBJECT.search(before[-60:])
            if subject and not (subject[1] or SUPPOSES.search(before)):
                yield Finding(options_in(subject[2]), cue.end()), before + cue[0]
        elif not _is_aside(before) and (found := _named_after(reply, cue)):
            is_below = "\n" in reply.text[cue.end() : found.end]
            if is_below and (_HEADS_THE_REST.search(before) or reply.in_review(found.end)):
                continue  # the cue is a heading
            if _GOES_ON.match(reply.text, found.end - 1) and not _heads_a_sentence(before):
                continue  # "Why this is the best choice: aspirin is too weak."
            yield _with_also_right(reply, found), before + cue[0]


def _before(reply: Outline, cue: re.Match[str]) -> str:
    """The cue's sentence, up to the cue."""
    return _SENTENCE_END.split(reply.text[max(cue.start() - _REACH, 0) : cue.start()])[-1]


def _heads_a_sentence(before: str) -> bool:
    return len(re.findall(r"\w+", before)) < 2  # "My final answer"


def _is_aside(before: str) -> bool:
    return bool(_DISOWNS.search(before[-60:]) or SUPPOSES.search(before))


def _named_after(reply: Outline, cue: re.Match[str]) -> Finding | None:
    """The options that follow a cue at once, or words that decline."""
    if found := _FOLLOWS.match(reply.text, cue.end()):
        is_asked = reply.text.startswith(("?", "吗"), found.end())
        denial = _DENIED.match(reply.text, found.end() - 1)
        if is_asked or (denial and not reply.asks_for_exception):
            return None
        return Finding(_with_alternatives(reply, found), found.end())
    rest = reply.text[cue.end() : cue.end() + 70].lstrip(" :\n")
    declines = DECLINES.search(_SENTENCE_END.split(rest)[0])
    return Finding(frozenset(), cue.end()) if declines and declines.start() < 20 else None


def _with_alternatives(reply: Outline, found: re.Match[str]) -> frozenset[int]:
    """Add any option that follows "or" in the sentence, or stands on the lines below."""
    text, end = reply.text, found.end(1)
    has_its_line = found.start() == 0 or "\n" in text[found.start() : found.start(1)]
    named = found[1]
    if alternative := _ALTERNATIVE.match(text, end):
        named += alternative[1]
    if has_its_line and (below := _MORE_LINES.match(text, end)):
        named += below[0]
    return options_in(named)


def _with_also_right(reply: Outline, found: Finding) -> Finding:
    """Add an option that the next words call right as well."""
    also = None if reply.asks_for_exception else _AS_WELL.match(reply.text, found.end)
    return Finding(found.options | options_in(also[1]), found.end) if also else found
