"""The rules in their order, and what happens when a reply says two things."""

from collections.abc import Sequence
from dataclasses import replace

from medqa_exp.data.questions import Item
from medqa_exp.reading.markup import bold_phrases, plain
from medqa_exp.reading.next_question import without_next_question
from medqa_exp.reading.options import Options
from medqa_exp.reading.outline import Finding, Outline
from medqa_exp.reading.prose import highlight, mention, refusal, verdict
from medqa_exp.reading.statements import FINAL, final_label, final_line, opening, statement
from medqa_exp.reading.words import pattern

# The strongest first. A rule's name is what `read_by` shows, and its docstring states it.
RULES = (final_line, statement, opening, verdict, highlight, refusal, mention)

_RETRACTS = pattern(r"(?:^|[.!?,;。] ?|\b(?:but|oh) )(?:<retracts>|no,)")
_ABSTAINS = pattern(r"\A\W{0,9}(?:(?:final )?answer\W{1,4})?(?:i )?<abstains>\W{0,9}\Z")


def is_an_abstention(text: str) -> bool:
    """Whether the whole text is a word such as "abstain", which inside a sentence says nothing."""
    return bool(_ABSTAINS.search(plain(text[:100]).lower())) and len(text) <= 100


def decide(
    text: str, item: Item, marks: Sequence[str], cut_off: bool
) -> tuple[str, Finding] | None:
    """Return the name of the first rule that applies, and what it found."""
    options = Options(item, marks)
    own = without_next_question(plain(text), item.question, options)
    reply = replace(Outline.of(own, options, item.question, cut_off), highlights=bold_phrases(text))
    for rule in RULES:
        if found := rule(reply):
            name = rule.__name__
            return (name, found) if rule is final_line else _revised(name, found, reply)
        if rule is final_line and (label := final_label(reply)):
            reply = reply.after(label.end())  # prose follows the label, and nothing else counts
    return None


def _revised(rule: str, found: Finding, reply: Outline) -> tuple[str, Finding] | None:
    """A verdict after "Wait," replaces an answer. Another conclusion without that leaves none."""
    if doubts := list(_RETRACTS.finditer(reply.text, found.end)):
        if revised := verdict(reply.after(doubts[-1].end())):
            return verdict.__name__, revised
        if reply.cut_off or FINAL.search(reply.text, doubts[-1].end()):
            return None
    later = verdict(reply.after(found.end))
    opens_with_a = rule == opening.__name__ and found.options == {0}  # as a review does
    if later and opens_with_a and reply.review_lines and not reply.asks_for_exception:
        return verdict.__name__, later
    if later and later.is_firm and found.options and len(later.options) == 1:
        return rule, Finding(found.options | later.options, found.end)
    if later and later.is_firm and not later.options:
        return verdict.__name__, later
    return rule, found
