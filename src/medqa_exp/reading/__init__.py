"""Reading a reply: the one option that it finally commits to, or why there is none.

docs/methods/reading.md states the rules, and `rules.py` applies them. Every repetition in a pattern
is bounded or cannot overlap another, so the time is linear in a reply's length.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from medqa_exp.data.questions import Item

VERSION = 2  # raise it whenever a reply could be read as another option

NoAnswer = Literal["declined", "unreadable", "cut_off", "filtered", "no_option", "judge_failed"]
_BARE = re.compile(r"[\s*(\[]{0,9}([A-Za-z]|\d\d?)[\s*)\].]{0,9}")


@dataclass(frozen=True)
class Reading:
    option: int | None
    rule: str | None = None  # None: no rule applies
    no_answer: NoAnswer | None = None


def read_reply(reply: str, item: Item, marks: Sequence[str], *, cut_off: bool) -> Reading:
    """Read a reply that comes without its thinking. `marks` are those that the prompt showed."""
    if (bare := _BARE.fullmatch(reply)) and (mark := bare[1].upper()) in marks:
        return Reading(marks.index(mark), "bare_mark")
    from medqa_exp.reading import rules  # its patterns take a moment to compile

    rule, found = rules.decide(reply, item, marks, cut_off) or (None, None)
    if not found and rules.is_an_abstention(reply):
        return Reading(None, "refusal", "declined")
    if found and not found.options:
        return Reading(None, rule, "declined")
    if found and len(found.options) == 1 and min(found.options) < len(marks):
        return Reading(min(found.options), rule)
    return Reading(None, rule, "cut_off" if cut_off else "unreadable")
