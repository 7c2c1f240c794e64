"""Scores beside the answer key: what every metric function receives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from medqa_exp.base.errors import MedqaError
from medqa_exp.config.schema import MetricSettings
from medqa_exp.data.questions import LETTERS, Question, letters_of
from medqa_exp.metrics.confidence import as_confidences
from medqa_exp.metrics.scored import Scored

NO_ANSWER = -1
# The keys of a line of predictions.jsonl that are not among the protocol's details.
OWN_KEYS = ("item_id", "source_id", "answer", "prediction", "scores", "order")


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
    answered: np.ndarray | None = None  # None, unless the protocol can give no answer
    source_ids: list[str | None] | None = None  # None, unless the file has ids of its own
    orders: list[tuple[int | None, ...] | None] | None = None  # each `Question.order`

    @classmethod
    def of(
        cls, questions: Sequence[Question], scored: Scored, settings: MetricSettings
    ) -> "Predictions":
        """A protocol's scores beside the questions that they were given for."""
        _check_fit(questions, scored)
        scores = np.full((len(questions), max(map(len, scored.scores))), -np.inf)
        for row, values in zip(scores, scored.scores, strict=True):
            row[: len(values)] = values
        source_ids = [question.source_id for question in questions]
        predictions = cls(
            item_ids=[question.item.id for question in questions],
            answers=np.array([question.answer for question in questions]),
            scores=scores,
            subjects=[question.subject for question in questions],
            are_log_probs=scored.are_log_probs,
            details={"truncated": list(map(bool, scored.truncated)), **scored.details},
            settings=settings,
            answered=None if scored.answered is None else np.array(scored.answered, bool),
            source_ids=source_ids if any(source_ids) else None,
            orders=[question.order for question in questions],
        )
        implied = implied_confidence(scores, scored.are_log_probs, "votes" in scored.details)
        if implied is None or "confidence" in scored.details:
            return predictions
        pairs = zip(implied.tolist(), predictions.predicted, strict=True)
        confidence = [None if option == NO_ANSWER else value for value, option in pairs]
        return replace(predictions, details={**predictions.details, "confidence": confidence})

    @property
    def confidence(self) -> np.ndarray | None:
        """From 0 to 1, and NaN for a question without one. None if the run has none."""
        return as_confidences(self.details.get("confidence", ()))

    @property
    def gave_an_answer(self) -> np.ndarray:
        """A free answer counts, even if it is none of the options."""
        return (self.predicted != NO_ANSWER) | np.array(self.details.get("no_option", False))

    @property
    def predicted(self) -> np.ndarray:
        """The best option, the earliest in a tie; -1 for no answer."""
        best = self.scores.argmax(axis=1)
        return best if self.answered is None else np.where(self.answered, best, NO_ANSWER)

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
                **({"source_id": self.source_ids[i]} if self.source_ids else {}),
                "answer": LETTERS[self.answers[i]],
                "prediction": None if predicted[i] == NO_ANSWER else LETTERS[predicted[i]],
                "scores": self.scores[i, : n_options[i]].tolist(),
                **({"order": letters_of(order)} if order else {}),
                **{key: values[i] for key, values in self.details.items()},
            }
            for i, (item_id, order) in enumerate(zip_longest(self.item_ids, self.orders or ()))
        ]


def log_softmax(scores: np.ndarray) -> np.ndarray:
    return scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True)


def implied_confidence(
    scores: np.ndarray, are_log_probs: bool, are_votes: bool
) -> np.ndarray | None:
    """The best option's probability among the options, or its share of the votes."""
    if are_log_probs:
        return np.exp(log_softmax(scores)).max(axis=1)
    return scores.max(axis=1) if are_votes else None


def _check_fit(questions: Sequence[Question], scored: Scored) -> None:
    if [len(x) for x in scored.scores] != [len(one.item.options) for one in questions]:
        raise MedqaError("The protocol did not give one score for each option of each question.")
    if not all(np.isfinite(values).all() for values in scored.scores):
        raise MedqaError(
            "The protocol gave a score that is not finite. For no answer, set `answered`."
        )
    lists = {"truncated": scored.truncated, "answered": scored.answered, **scored.details}
    for name, values in lists.items():
        if values is not None and len(values) != len(questions):
            raise MedqaError(f"The protocol's `{name}` does not have an entry for each question.")
    if taken := scored.details.keys() & OWN_KEYS:
        raise MedqaError(f"The protocol's details cannot replace `{min(taken)}`: rename that key.")
