"""The confidence that a reply states, once it has been asked for one from 0 to 100."""

import re

_NUMBER = (
    r"(?<![\d.,-])(?P<value>\d{1,3}(?:[.,]\d{1,6})?|\.\d{1,6})"
    r"(?![.,]?\d|\s?%?\s?(?:[-\u2013]|to) ?\d)"  # neither a part of a number, nor a range
)
_UNIT = r"(?: ?(?:(?P<percent>\\?%|percent)|(?:/|out of) ?(?P<scale>\d{1,3})))?"
_BETWEEN = (  # the label and its number: markup, and a few words
    r"(?:[\s*\"':\uff1a=~$>\[({,\u2013\u2014]|-(?=\s)|\\(?:boxed|text)"
    r"|\b(?:is|of|at|about|around|approximately|roughly|very|high|moderate|medium|low)\b){1,12}"
)
_CLOSING = r"(?:[$})\]*]{0,3}(?:</confidence>)?)"
# The first that occurs decides, so "I can't be 100% sure" does not replace the line asked for.
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        # Confidence (0-100): 85; my confidence in this answer is about 85%
        r"<?\bconfidence(?:[ _](?:level|score))?(?: in (?:this|my|the) answer)?"
        rf"(?: ?\([^()\n]{{1,30}}\))?{_BETWEEN}{_NUMBER}{_UNIT}{_CLOSING}",
        rf"\b(?:I am|I['\u2019]m|with) (?:about |around )?{_NUMBER}{_UNIT} "
        r"(?:confident|sure|certain|confidence(?! interval))\b",
        # B, 85
        rf"(?<=\A[A-Z\d])[.),;:]?[\s,(\[]{{1,4}}{_NUMBER}{_UNIT}[.)\]\s]{{0,4}}\Z",
        rf"(?<=answer: [A-Z\d])[.,]? \((?=[\d.]{{1,6}} ?%){_NUMBER}{_UNIT}\)\.?\Z",
    )
]


def stated_confidence(text: str, *, cut_off: bool) -> tuple[float | None, str]:
    """The last one, from 0 to 1, and the text without it. A decimal up to 1 is already a share."""
    text = text.strip()
    matches = next(filter(None, (list(form.finditer(text)) for form in _FORMS)), None)
    if not matches:
        return None, text
    last = matches[-1]
    rest = (text[: last.start()] + text[last.end() :]).strip()
    if cut_off and last.end("value") == len(text):  # "Confidence: 8" may have gone on
        return None, rest
    value = float(last["value"].replace(",", "."))
    is_a_share = value <= 1 and not last["value"].isdigit() and not last["percent"]
    scale = float(last["scale"] or (1 if is_a_share else 100))
    return (value / scale if 0 < scale >= value else None), rest
