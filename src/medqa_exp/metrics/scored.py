"""What a protocol returns."""

from dataclasses import dataclass, field
from typing import Any

NO_OPTION_VOTE = "none"  # among `votes`: a free answer that means none of the options


@dataclass(frozen=True)
class Scored:
    """Each list but `replies` has an entry per test question."""

    scores: list[list[float]]  # a finite value for each option; the highest is the prediction
    truncated: list[bool]
    are_log_probs: bool = False
    details: dict[str, list[Any]] = field(default_factory=dict)  # more keys for predictions.jsonl
    metrics: dict[str, float] = field(default_factory=dict)
    answered: list[bool] | None = None  # False: no answer, whatever the scores. None: always one
    replies: list[dict[str, Any]] = field(default_factory=list)  # the lines of replies.jsonl
    item_ids: list[str] | None = None  # None: of all the questions that it was given
