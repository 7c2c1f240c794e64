"""How much each run answers, and whether it knows when it is wrong."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from medqa_exp.metrics.confidence import auroc, ece, risks
from medqa_exp.metrics.intervals import wilson_interval
from medqa_exp.report.study.answers import MARGIN, NO_ANSWER, Answers
from medqa_exp.report.study.boards import Board
from medqa_exp.statistics.ranks import ALPHA
from medqa_exp.tracking.symptoms import coverage_in, is_selective


@dataclass(frozen=True)
class Confidence:
    """Of one run. The figures after `source` are over its answers that have a confidence."""

    run_id: str
    name: str
    coverage: float
    n_declined: int
    accuracy_answered: float
    answered_ci_low: float
    answered_ci_high: float
    source: str | None = None
    n: int = 0
    auroc: float | None = None
    auroc_ci_low: float | None = None
    auroc_ci_high: float | None = None
    aurc: float | None = None
    ece: float | None = None


def confidences(board: Board) -> Iterator[Confidence]:
    """For each run that has a confidence, or that leaves questions unanswered."""
    for name, run, answers in board.named_runs(board.all_rows):
        answered, (confidence, right) = _answered(answers), with_confidence(answers)
        if not answered.any() or (answered.all() and not len(right)):
            continue
        n, hits = int(answered.sum()), int(answers.right.sum())
        declined = int(run.metrics.get("n_declined", 0))
        figures = answered.mean(), declined, hits / n, *wilson_interval(hits, n, 1 - ALPHA)
        if not len(right):
            yield Confidence(run.id, name, *figures)
            continue
        area, low, high = auroc(confidence, right, 1 - ALPHA) or (None, None, None)
        aurc, error = float(risks(confidence, right).mean()), ece(confidence, right)
        yield Confidence(
            run.id, name, *figures, answers.scale, len(right), area, low, high, aurc, error
        )


def with_confidence(answers: Answers) -> tuple[np.ndarray, np.ndarray]:
    """The confidences of the answers that have one from 0 to 1, and which of those are right."""
    known = _answered(answers) & ~np.isnan(answers.confidences)
    known &= answers.scale not in ("", MARGIN)
    return answers.confidences[known], answers.right[known]


def declining(board: Board) -> Iterator[str]:
    """The headline's sentence about the best run that declines many questions."""
    for name, run, _ in board.named_runs(board.rivals):
        if is_selective(metrics := run.metrics):
            yield (
                f"{name} declines {metrics['n_declined'] / metrics['n_test']:.0%} of the "
                f"questions, which count as wrong, and is right on "
                f"{metrics['accuracy'] / coverage_in(metrics):.3f} of those that it answers."
            )
            return


def _answered(answers: Answers) -> np.ndarray:
    return np.frombuffer(answers.choices.encode(), "u1") != ord(NO_ANSWER)
