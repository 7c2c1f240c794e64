"""What a person's review says of a judged run."""

from dataclasses import dataclass

import numpy as np

from medqa_exp.base.caveats import Caveat
from medqa_exp.report.study.answers import Answers
from medqa_exp.statistics.prediction_powered import corrected
from medqa_exp.statistics.ranks import ALPHA

REVIEWED = "reviewed"


@dataclass(frozen=True)
class Reviewed:
    """A run's accuracy, corrected for its judge's mistakes."""

    n: int
    agreement: float  # the share that the run and the person both call right, or both wrong
    accuracy: float
    ci_low: float
    ci_high: float

    @property
    def basis(self) -> str:
        return f"Corrected by {self.n:,} {'review' if self.n == 1 else 'reviews'}"

    @property
    def estimate(self) -> str:
        return f"{self.accuracy:.3f} [{self.ci_low:.3f}, {self.ci_high:.3f}]"

    @property
    def caveat(self) -> Caveat:
        text = f"Its accuracy is as the judge read it. {self.basis}, it is {self.estimate}."
        return Caveat.of(REVIEWED, text)


@dataclass(frozen=True)
class ReviewedChange:
    """The same for its paired change from the plain run."""

    difference: float
    ci_low: float
    ci_high: float


def reviewed(answers: Answers) -> Reviewed | None:
    if not answers.reviews:
        return None
    sample, true = _sample(answers)
    agreement = float(np.mean(answers.right[sample] == true))
    return Reviewed(len(true), agreement, *corrected(answers.right, sample, true, 1 - ALPHA))


def reviewed_change(answers: Answers, plain: np.ndarray) -> ReviewedChange | None:
    """`plain` says whether the plain run is right on each of the same questions."""
    if not answers.reviews:
        return None
    return ReviewedChange(*corrected(answers.right, *_sample(answers), 1 - ALPHA, plain))


def _sample(answers: Answers) -> tuple[np.ndarray, np.ndarray]:
    places = [place for place, x in enumerate(answers.item_ids) if x in answers.reviews]
    return np.array(places), np.array([answers.reviews[answers.item_ids[x]] for x in places])
