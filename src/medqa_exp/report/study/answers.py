"""What each run answered, read from its artifacts."""

import sys
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from medqa_exp.base.caveats import Caveat
from medqa_exp.base.ordering import grouped
from medqa_exp.base.progress import progress
from medqa_exp.data.questions import LETTERS
from medqa_exp.metrics.calibration import log_softmax
from medqa_exp.tracking.folders import Folders
from medqa_exp.tracking.result import Result
from medqa_exp.tracking.store import Store, StoredRun

NO_ANSWER, NEW_OPTION = "-", "+"


@dataclass(frozen=True, eq=False)
class Answers:
    """One run's answers, in id order."""

    item_ids: list[str]
    key: str  # a letter for each question
    choices: str  # as shown, like the key
    exam_choices: str  # the same options' letters in the exam, or NEW_OPTION
    suggested: str  # the letters that a condition recommended, if it did
    scale: str  # of the confidences: "probability", "vote share", "margin", or "" for none
    confidences: np.ndarray
    replies: dict[str, list[dict[str, Any]]]  # by item id
    lost_replies: bool  # it had some, and they were asked for
    warnings: list[Caveat]
    subjects: dict[str, list[str]] | None
    item_hashes: list[str] | None
    needing_images: list[str] | None
    dataset: dict[str, Any]  # its config group, as is the next
    condition: dict[str, Any]
    review_hashes: dict[str, str]  # by item id, if it had a judge
    n_judged: int
    unjudged: Collection[str]  # the ids that it lacks because its judge failed
    reviews: dict[str, bool] = field(default_factory=dict)  # a person's verdicts, by item id

    @property
    def right(self) -> np.ndarray:
        return np.frombuffer(self.choices.encode(), "u1") == np.frombuffer(self.key.encode(), "u1")

    def on(self, item_ids: Container[str]) -> "Answers":
        """Its answers to these questions alone."""
        kept = [x in item_ids for x in self.item_ids]
        texts = ("key", "choices", "exam_choices", "suggested")
        cut: dict[str, Any] = {x: "".join(compress(getattr(self, x), kept)) for x in texts}
        return replace(
            self,
            item_ids=list(compress(self.item_ids, kept)),
            confidences=self.confidences[kept],
            item_hashes=list(compress(self.item_hashes or (), kept)) or None,
            reviews={x: is_right for x, is_right in self.reviews.items() if x in item_ids},
            **cut,
        )


def read_answers(
    store: Store | Folders, runs: Sequence[StoredRun], *, replies: bool
) -> dict[str, Answers]:
    """By run id."""
    answers = {}
    with progress("Reading predictions", len(runs)) as advance:
        found = store.fetch_all(runs, lambda result: answers_of(result, replies), replies=replies)
        for run, one in zip(runs, found, strict=True):
            answers[run.id] = one
            advance(1)
    return answers


def answers_of(result: Result, wants_replies: bool = False) -> Answers:
    lines = sorted(result.predictions, key=lambda line: line["item_id"])
    scores = np.full((len(lines), max(len(line["scores"]) for line in lines)), -np.inf)
    for row, line in zip(scores, lines, strict=True):
        row[: len(line["scores"])] = line["scores"]
    scale = _scale(result)
    ranked = np.sort(np.exp(log_softmax(scores)) if scale == "probability" else scores)
    return Answers(
        item_ids=[sys.intern(line["item_id"]) for line in lines],
        key="".join(line["answer"] for line in lines),
        choices="".join(line["prediction"] or NO_ANSWER for line in lines),
        exam_choices="".join(map(_in_the_exam, lines)),
        suggested="".join(line.get("suggested", "") for line in lines),
        scale=scale,
        confidences=ranked[:, -1] - ranked[:, -2] if scale == "margin" else ranked[:, -1].copy(),
        replies={x[0]["item_id"]: x for x in grouped(result.replies, lambda x: x["item_id"])},
        lost_replies=wants_replies and "n_replies" in result.metrics and not result.replies,
        warnings=result.warnings,
        subjects=result.subjects,
        item_hashes=_hashes(result),
        needing_images=result.needing_images,
        dataset=result.config["dataset"],
        condition=result.config.get("condition", {}),
        review_hashes={x["item_id"]: x["review_hash"] for x in lines if "review_hash" in x},
        n_judged=int(result.metrics.get("n_judged", 0)),
        unjudged=result.scoring.get("unjudged", ()),
    )


def _in_the_exam(line: Mapping[str, Any]) -> str:
    if line["prediction"] and "order" in line:
        return line["order"][LETTERS.index(line["prediction"])] or NEW_OPTION
    return line["prediction"] or NO_ANSWER


def _scale(result: Result) -> str:
    if "n_replies" in result.metrics:  # one written answer says nothing of its confidence
        return "vote share" if "votes" in result.predictions[0] else ""
    return "probability" if result.scoring["are_log_probs"] else "margin"


def _hashes(result: Result) -> list[str] | None:
    if result.item_hashes is None:
        return None
    pairs = zip((line["item_id"] for line in result.predictions), result.item_hashes, strict=True)
    return [sys.intern(item_hash) for _, item_hash in sorted(pairs)]
