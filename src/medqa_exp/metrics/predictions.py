"""Scores beside the answer key: what every metric function receives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from medqa_exp.data.questions import LETTERS, Question
from medqa_exp.protocols import Scored
from medqa_exp.settings import MetricSettings


@dataclass(frozen=True)
class Predictions:
    """Arrays with an entry per test question, in subset order. Options count from zero."""

    item_ids: list[str]
    answers: np.ndarray
    scores: np.ndarray  # questions × options; -inf where a question has fewer options
    subjects: list[str | None]
    are_log_probs: bool
    details: Mapping[str, list[Any]]  # the protocol's further keys of predictions.jsonl
    settings: MetricSettings

    @classmethod
    def of(
        cls, questions: Sequence[Question], scored: Scored, settings: MetricSettings
    ) -> "Predictions":
        scores = np.full((len(questions), max(map(len, scored.scores))), -np.inf)
        for row, values in zip(scores, scored.scores, strict=True):
            row[: len(values)] = values
        return cls(
            item_ids=[question.item.id for question in questions],
            answers=np.array([question.answer for question in questions]),
            scores=scores,
            subjects=[question.subject for question in questions],
            are_log_probs=scored.are_log_probs,
            details={"truncated": scored.truncated, **scored.details},
            settings=settings,
        )

    @property
    def predicted(self) -> np.ndarray:
        return self.scores.argmax(axis=1)  # ties go to the earliest option

    @property
    def correct(self) -> np.ndarray:
        return self.predicted == self.answers

    @property
    def n_options(self) -> np.ndarray:
        return np.isfinite(self.scores).sum(axis=1)

    def records(self) -> list[dict[str, Any]]:
        """The lines of predictions.jsonl."""
        predicted, n_options = self.predicted, self.n_options
        return [
            {
                "item_id": item_id,
                "answer": LETTERS[self.answers[i]],
                "prediction": LETTERS[predicted[i]],
                "scores": self.scores[i, : n_options[i]].tolist(),
                **{key: values[i] for key, values in self.details.items()},
            }
            for i, item_id in enumerate(self.item_ids)
        ]
