"""The confidence that a reply states, once it has been asked for one from 0 to 100."""

import re

_NUMBER = (
    r"(?<![\d.,-])(?P<value>\d{1,3}(?:[.,]\d{1,6})?|\.\d{1,6})"
    r"(?![.,]?\d|\s?%?\s?(?:[-\u2013]|to) ?\d)"  # neither a part of a number, nor a range
)
_UNIT = r"(?: ?(?:(?P<percent>\\?%|percent)|(?:/|out of) ?(?P<scale>\d{1,3})))?"
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        # Confidence (0-100): 85; my confidence is about 85%
        r"\bconfidence(?:[ _](?:level|score))?(?: ?\([^()\n]{1,30}\))?"
        rf"[\s*\"':=~]{{1,8}}(?:(?:is|of|about|around|at) ){{0,2}}[*\"']{{0,2}}{_NUMBER}{_UNIT}",
        rf"{_NUMBER}{_UNIT} (?:confident|sure|certain)\b",
        # B, 85
        rf"(?<=\A[A-Z\d])[.),;:]?[\s,(\[]{{1,4}}{_NUMBER}{_UNIT}[.)\]\s]{{0,4}}\Z",
    )
]


def stated_confidence(text: str, *, cut_off: bool) -> tuple[float | None, str]:
    """The last one, from 0 to 1, and the text without it. A decimal up to 1 is already a share."""
    text = text.strip()
    matches = [match for form in _FORMS for match in form.finditer(text)]
    if not matches:
        return None, text
    last = max(matches, key=lambda match: match.end())
    rest = (text[: last.start()] + text[last.end() :]).strip()
    if cut_off and last.end("value") == len(text):  # "Confidence: 8" may have gone on
        return None, rest
    value = float(last["value"].replace(",", "."))
    is_a_share = value <= 1 and not last["value"].isdigit() and not last["percent"]
    scale = float(last["scale"] or (1 if is_a_share else 100))
    return (value / scale if 0 < scale >= value else None), rest
