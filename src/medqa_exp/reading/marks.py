"""Whether a letter or a number in a reply is an option's mark, judged by the words around it."""

import re
from functools import lru_cache

from medqa_exp.reading.markup import BOX
from medqa_exp.reading.words import LETTER, pattern

BULLET = r"[#>→•|✓✔✅\- ]{0,8}(?:\d{1,3}(?:st|nd|rd|th)?[.,)\- ]{0,3})?"
CANDIDATE = pattern(
    r"(?:\((?=[a-zß-ÿ]{4,14} \w\w?\)))?"  # "(option B)"
    r"(?P<label><option> ?#?|#(?=\d))?(?P<open>[(\[]{1,2})?"
    r"(?P<mark>(?<![a-zß-ÿ'])(?<!\b[a-z]\.)[a-z](?![a-zß-ÿ0-9']|\.[a-z]\b)"  # not in "e.g."
    r"|(?<![a-z0-9.])\d{1,2}(?![a-z0-9]))"
    r"(?P<close>(?(open)[)\]]{1,2}|\))| ?<counter>)?"
)

_LEADS = "<is|filler|joins|so|chooses|answer|right|but|before_mark>"
# After a noun, a letter is part of a name: hepatitis B, vitamin D, plan B.
_BEFORE_A_LETTER = pattern(
    rf"(?:^{BULLET}|[.!?,;:=&(\]{BOX}✅→。、] ?|(?<!\d)/ ?| - |(?:{_LEADS}|[a-z]ly),? ?)\Z",
    "[\ue100-\ue1ff] \\Z",  # another mark
)
_BEFORE_A_NUMBER = pattern(
    rf"(?:^|(?:[:=/、→{BOX}]|<is|joins|so|chooses|answer>)(?: <filler>)?) ?\Z"
)
_NAME_GOES_ON = pattern(r"\b[a-z](?:, ?|/|、| ?<joins> ?)\Z")  # hepatitis B and C
_NAMES_ANOTHER_THING = pattern(r"\b(?:(?:dr|mrs?|ms|prof|fig)\.?|figure|panel|image) \Z")
_ATTACHED = pattern(r"[a-z0-9](?<!\bis)(?<!answer)\Z")  # Rh(D), Lp(a)
_SPECIES = r"(?!this)(?:[a-z]{2,13}(?:i|us|ae|is|um|ile|ens|osa)|diff)\b"  # C. jejuni
# Before most words, it is an article, a pronoun, a quantity or a name: A man, I see, B cells.
_ENDS = pattern(rf"$|[^\w\s=<>*^+'.,:(%°\-]|[,:](?!\d)|\.(?![a-z0-9]| {_SPECIES})| (?![\w=<>*^+])")
_VERB = pattern(r" ?<is|joins|but|right|wrong|ending>")
_OTHER_WORD = pattern(r" [A-ZÀ-Þ]| ?<after_mark|filler>")
_LOWER_CASE_ENDS = pattern(rf"$|[.,。、](?!\w)| <but>|(?:/| <joins> )[a-z]\b|(?!{LETTER})\w")
_NEXT_LETTER = pattern(r" [B-J](?:$|[.,]| [B-J]\b)")  # "A B D"
_ANNOUNCES = pattern(r"<is|answer|right|final>:?\n+\Z")
_STEP = pattern(r"[.)] \w")


def is_mark(found: re.Match[str], text: str, left: str) -> bool:
    """Whether a `CANDIDATE`, found in `text.lower()` just after `left`, names an option."""
    name, right = text[slice(*found.span("mark"))], text[found.end() : found.end() + 20]
    if _NAMES_ANOTHER_THING.search(left):
        return False
    if found["label"] or (found["close"] and (found["open"] or found["close"] != ")")):
        if found["open"] and not found["label"] and _ATTACHED.search(left):
            return False
        is_word = name.islower() and not _LOWER_CASE_ENDS.match(right) and not _VERB.match(right)
        return bool(found["close"]) or not is_word
    if found["open"] or not _may_lead(left):
        return False
    if name.isdigit() and (_is_a_step(found, left) or not _BEFORE_A_NUMBER.search(left)):
        return False
    if found["close"]:
        return True
    if name == "a" and not right:  # a file may not say that its reply was cut off at an article
        return bool(re.search(rf"(?:^|[\n:{BOX}]|answer is) ?\Z", left))
    if name.islower():
        return bool(_LOWER_CASE_ENDS.match(right))
    may_be_a_word = name == "I" or name.isdigit() or (name == "A" and not left[-2:-1].isalpha())
    if _ENDS.match(right) or _VERB.match(right) or _NEXT_LETTER.match(right):
        return True
    return not may_be_a_word and bool(_OTHER_WORD.match(right))


@lru_cache(1000)  # a looping model repeats itself
def _may_lead(left: str) -> bool:
    return bool(_BEFORE_A_LETTER.search(left)) and not _NAME_GOES_ON.search(left)


def _is_a_step(found: re.Match[str], left: str) -> bool:
    """Whether a number counts the entries of a list, which begins with 1 and goes on with 2."""
    if left[-1:] not in "\n" or not _STEP.match(found.string, found.end("mark")):
        return False
    if _ANNOUNCES.search(left):
        return found["mark"] == "1" and "\n2." in found.string[found.end() : found.end() + 600]
    return found["mark"] == "1" or bool(left)
