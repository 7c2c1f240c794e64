"""What two printed accuracies on one exam can show, without the answers behind them."""

import math
import re
from bisect import bisect_right
from dataclasses import dataclass
from fractions import Fraction

from medqa_exp.base.errors import MedqaError
from medqa_exp.statistics.paired import mcnemar
from medqa_exp.statistics.ranks import ALPHA


@dataclass(frozen=True)
class Printed:
    """An accuracy as a paper prints it."""

    share: Fraction
    step: Fraction  # of its last digit
    n: int

    @property
    def counts(self) -> range:
        """The numbers of right answers that round to it. There may be none."""
        low, high = (self.n * (self.share + side * self.step / 2) for side in (-1, 1))
        return range(max(math.ceil(low), 0), min(math.floor(high), self.n) + 1)

    @property
    def nearest(self) -> int:
        return round(self.share * self.n)

    @property
    def ends(self) -> tuple[int, int]:
        return (self.counts[0], self.counts[-1]) if self.counts else (self.nearest, self.nearest)


def read_accuracies(texts: list[str], n: int) -> list[Printed]:
    """They are percentages, unless all lie from 0 to 1 and none has a percent sign."""
    numbers = [text.strip().removesuffix("%").strip().replace(",", ".") for text in texts]
    for text, number in zip(texts, numbers, strict=True):
        if not re.fullmatch(r"\d{1,3}(\.\d{1,20})?|\.\d{1,20}", number) or Fraction(number) > 100:
            raise MedqaError(f"{text!r} is no accuracy. Write it as it is printed: 91.1 or 0.911.")
    is_small = [Fraction(x) <= 1 and "%" not in y for x, y in zip(numbers, texts, strict=True)]
    if any(x and Fraction(y) for x, y in zip(is_small, numbers, strict=True)) and not all(is_small):
        raise MedqaError(f"Of {' and '.join(texts)}, one may be a share. Write both with a % sign.")
    whole = 1 if all(is_small) else 100
    return [
        Printed(Fraction(x) / whole, Fraction(1, whole * 10 ** len(x.partition(".")[2])), n)
        for x in numbers
    ]


@dataclass(frozen=True)
class Pair:
    """Two numbers of right answers, the higher first. `lost` are those of the second alone."""

    first: int
    second: int
    n: int

    @property
    def gap(self) -> int:
        return self.first - self.second

    @property
    def most_lost(self) -> int:
        return min(self.second, self.n - self.first)

    @property
    def lost_if_unrelated(self) -> int:
        """Where one model's mistakes say nothing of the other's."""
        return round(self.second * (self.n - self.first) / self.n)

    def p(self, lost: int) -> float:
        return mcnemar(self.gap + lost, lost)

    @property
    def most_lost_if_real(self) -> int | None:
        """The p-value rises with the disagreements, so this is the last that is significant."""
        count = bisect_right(range(self.most_lost + 1), ALPHA, key=self.p)
        return count - 1 if count else None


def p_range(higher: Printed, lower: Printed) -> tuple[float, float]:
    """Over every count that rounds to each, and every way in which the two can disagree."""
    (low, high), (lowest, highest) = higher.ends, lower.ends
    closest = Pair(max(low, highest), highest, higher.n)
    return Pair(high, lowest, higher.n).p(0), closest.p(closest.most_lost)
