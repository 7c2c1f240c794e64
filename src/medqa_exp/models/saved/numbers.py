"""The numbers in a table of results, as programs and spreadsheets write them."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

_FEW = 0.02  # of a column
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.' ]\d{3})+")


def number_in(value: Any) -> float | None:
    """None for anything but a finite number. It may have a decimal comma, or end in %."""
    try:
        number = float(str(value)[:40].strip().removesuffix("%").replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) and len(str(value)) <= 40 else None


def whole_number_in(value: Any) -> int | None:
    """pandas writes 2 as 2.0 beside a gap, and a spreadsheet 1200 as 1,200 or 1.200."""
    text = unicodedata.normalize("NFKC", str(value)[:41]).strip()
    number = number_in(re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else text)
    return int(number) if number is not None and number.is_integer() else None


def count_in(value: Any) -> int | None:
    count = whole_number_in(value)
    return count if count is not None and count >= 0 else None


def mixes_scales(values: Sequence[Any]) -> bool:
    """Whether many confidences look like shares, and many like percentages."""
    given = [(x, "%" in str(value)) for value in values if (x := number_in(value)) is not None]
    shares = sum(0 < x < 1 and not has_sign for x, has_sign in given)
    return min(shares, sum(10 < x <= 100 for x, _ in given)) > _FEW * len(given)


def confidences_in(values: Sequence[Any]) -> list[float | None]:
    """From 0 to 1, where most run to 1 or to 100. Ratings, as from 1 to 5, are none."""
    numbers = [number_in(value) for value in values]
    given = [x for x in numbers if x is not None]
    top = 1
    if 2 * sum(x > 1 for x in given) > len(given):
        top = 100 if 2 * sum(x > 10 for x in given) > len(given) else 0
    return [x / top if top and x is not None and 0 <= x <= top else None for x in numbers]
