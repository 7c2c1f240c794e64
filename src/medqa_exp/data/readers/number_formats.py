"""A value as a spreadsheet's number format shows it, unit and rounding included."""

import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache

_EXCEL = Context(prec=400, rounding=ROUND_HALF_UP)  # enough digits for any double
_TOKEN = re.compile(
    r"""(?P<fraction>(?:[0#?]+\\?\ )?[0#?]{1,5}/(?:[1-9]\d*|[0#?]{1,5}))
    | (?P<digits>(?=\.?[0#?])[0#?,]*(?:\.[0#?]*,*)?(?:E[+-][0#]+)?)
    | (?P<general>General|@)
    | (?P<condition>\[[<>=][^]]*\])
    | "(?P<quoted>[^"]*)" | \\(?P<escaped>.) | \[\$(?P<currency>[^]-]*)[^]]*\]
    | (?P<unseen>[_*].|\[[^]]*\])  # padding and colours
    | (?P<percent>%) | (?P<end>;) | (?P<literal>.)""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)

Section = list[tuple[str, str]]  # each token's kind and text


@lru_cache(maxsize=256)
def _sections(format: str) -> list[Section]:
    """Split a format into its sections: for positive numbers, negative ones, zero and text."""
    sections: list[Section] = [[]]
    for token in _TOKEN.finditer(format):
        if (kind := str(token.lastgroup)) == "end":
            sections.append([])
        elif kind != "unseen":
            sections[-1].append((kind, token[kind]))
    return sections


def shown_text(value: str, format: str) -> str:
    section = _sections(format)[-1]
    if ("general", "@") not in section or not value:
        return value
    return "".join(value if kind == "general" else text for kind, text in section)


def shown_number(value: float, format: str) -> str:
    """Raises ValueError for conditions, for digits in several groups, and for a hidden number."""
    sections = _sections(format)[:3]
    if len(sections) > 1 and ("general", "@") in sections[-1]:
        sections = sections[:-1]
    place = 1 if value < 0 else 2 if value == 0 else 0
    section = sections[place if place < len(sections) else 0]
    kinds = [kind for kind, _ in section]
    if sum(kind in _WRITERS for kind in kinds) > 1 or "condition" in dict(sections[0]):
        raise ValueError
    size = Decimal(f"{abs(value):.15g}").scaleb(2 * kinds.count("percent"))
    written = [_WRITERS[kind](size, text) if kind in _WRITERS else text for kind, text in section]
    if not (shown := "".join(written).strip()):
        raise ValueError
    needs_minus = value < 0 and len(sections) == 1 and bool(re.search("[1-9]", shown))
    return "-" + shown if needs_minus else shown


def _digits(size: Decimal, pattern: str) -> str:
    pattern, *power = pattern.upper().split("E")
    size = size.scaleb(-3 * (len(pattern) - len(pattern.rstrip(","))))  # each comma is a thousand
    whole, point, decimals = pattern.rstrip(",").partition(".")
    unit, tail = Decimal(1).scaleb(-len(decimals)), ""
    if power:
        step = max(len(whole), 1)
        exponent = size.adjusted() // step * step if size else 0
        if _EXCEL.quantize(size.scaleb(-exponent), unit) >= 10**step:
            exponent += step
        sign = "-" if exponent < 0 else power[0][0].strip("-")
        size, tail = size.scaleb(-exponent), f"E{sign}{abs(exponent):0{len(power[0]) - 1}d}"
    before, _, after = f"{_EXCEL.quantize(size, unit):f}".partition(".")
    before = before.lstrip("0").zfill(whole.count("0"))
    if "," in whole:
        before = re.sub(r"\B(?=(\d{3})+$)", ",", before)
    return before + point + after.rstrip("0").ljust(len(decimals.rstrip("#?")), "0") + tail


def _fraction(size: Decimal, pattern: str) -> str:
    under = pattern.partition("/")[2]
    if under[0] in "0#?":
        top, bottom = Fraction(size).limit_denominator(10 ** len(under) - 1).as_integer_ratio()
    else:
        top, bottom = int(_EXCEL.to_integral_value(size * int(under))), int(under)
    if " " not in pattern:
        return f"{top}/{bottom}"
    whole, top = divmod(top, bottom)
    return f"{whole or ''} {top}/{bottom}".strip() if top else str(whole)


_WRITERS = {
    "digits": _digits,
    "fraction": _fraction,
    "general": lambda size, _: f"{float(size):.15g}",
}
