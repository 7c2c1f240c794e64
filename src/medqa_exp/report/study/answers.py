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
from medqa_exp.metrics.confidence import as_confidences
from medqa_exp.metrics.predictions import implied_confidence
from medqa_exp.metrics.verdicts import verdicts_in
from medqa_exp.tracking.folders import Folders
from medqa_exp.tracking.result import Result
from medqa_exp.tracking.store import Store, StoredRun

NO_ANSWER, NEW_OPTION = "-", "+"  # the second also stands for a free answer that is no option
MARGIN = "margin"


@dataclass(frozen=True, eq=False)
class Answers:
    """One run's answers, in id order."""

    item_ids: list[str]
    key: str  # a letter for each question
    choices: str  # as shown, like the key
    exam_choices: str  # the same options' letters in the exam, or NEW_OPTION
    suggested: str  # the letters that a condition recommended, if it did
    scale: str  # of the confidences: "stated", "saved", "probability", "vote share", MARGIN or ""
    confidences: np.ndarray  # NaN for none
    flagged: dict[str, list[str]]  # by a warning's code, the ids of the questions that it is about
    replies: dict[str, list[dict[str, Any]]]  # by item id
    lost_replies: bool  # it had some, and they were asked for
    warnings: list[Caveat]
    subjects: dict[str, list[str]] | None
    item_hashes: list[str] | None
    needing_images: list[str] | None
    dataset: dict[str, Any]  # its config group, as are the next two
    condition: dict[str, Any]
    protocol: dict[str, Any]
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
    scale, confidences = _confidences(result, lines)
    return Answers(
        item_ids=[sys.intern(line["item_id"]) for line in lines],
        key="".join(line["answer"] for line in lines),
        choices="".join(map(_choice, lines)),
        exam_choices="".join(map(_in_the_exam, lines)),
        suggested="".join(line.get("suggested", "") for line in lines),
        scale=scale,
        confidences=confidences,
        flagged=_flagged(result, lines),
        replies={x[0]["item_id"]: x for x in grouped(result.replies, lambda x: x["item_id"])},
        lost_replies=wants_replies and "n_replies" in result.metrics and not result.replies,
        warnings=result.warnings,
        subjects=result.subjects,
        item_hashes=_hashes(result),
        needing_images=result.needing_images,
        dataset=result.config["dataset"],
        condition=result.config.get("condition", {}),
        protocol=result.config["protocol"],
        review_hashes={x["item_id"]: x["review_hash"] for x in lines if "review_hash" in x},
        n_judged=int(result.metrics.get("n_judged", 0)),
        unjudged=result.scoring.get("unjudged", ()),
    )


def _in_the_exam(line: Mapping[str, Any]) -> str:
    if line["prediction"] and "order" in line:
        return line["order"][LETTERS.index(line["prediction"])] or NEW_OPTION
    return _choice(line)


def _choice(line: Mapping[str, Any]) -> str:
    return line["prediction"] or (NEW_OPTION if line.get("no_option") else NO_ANSWER)


def _confidences(result: Result, lines: Sequence[Mapping[str, Any]]) -> tuple[str, np.ndarray]:
    """Where they are from, and one for each line. Those that the scores imply need no record."""
    scores = np.full((len(lines), max(len(line["scores"]) for line in lines)), -np.inf)
    for row, line in zip(scores, lines, strict=True):
        row[: len(line["scores"])] = line["scores"]
    are_log_probs = result.scoring["are_log_probs"] and "n_replies" not in result.metrics
    implied = implied_confidence(scores, are_log_probs, "votes" in lines[0])
    stored = as_confidences([line.get("confidence") for line in lines])
    name = "probability" if are_log_probs else "vote share"
    if stored is None and implied is not None:
        return name, implied
    if stored is not None:
        chose = np.array([bool(line["prediction"]) for line in lines])
        if implied is None or not np.allclose(stored[chose], implied[chose]):
            is_saved = result.setup["model"].is_made_elsewhere
            name = "saved" if is_saved else "stated"
        return name, stored
    if "n_replies" in result.metrics:  # one written answer says nothing of its confidence
        return "", np.full(len(lines), np.nan)
    ranked = np.sort(scores)
    return MARGIN, ranked[:, -1] - ranked[:, -2]


def _flagged(result: Result, lines: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    """Some are known only from the replies, if those were read."""
    shots = result.setup["protocol"].value("protocol.shots", 0)
    found: dict[str, list[Any]] = {
        "unanswered": [x for x in lines if _choice(x) == NO_ANSWER],
        "truncated": [x for x in lines if x["truncated"]],
        "shots_dropped": [x for x in lines if x.get("shots", shots) < shots],
        "no_confidence": [x for x in lines if x["prediction"] and x.get("confidence", 0) is None],
        "changed_verdicts": [vars(x) for x in verdicts_in(lines) if x.is_changed],
        "cut_off": [x for x in result.replies if x.get("finish_reason") == "length"],
        "unaudited": [x for x in result.replies if x.get("read_by") == "judge"],
        **{
            why: [x for x in result.replies if x.get("no_answer") == why]
            for why in ("declined", "unreadable", "filtered", "judge_failed")
        },
    }
    return {code: sorted({x["item_id"] for x in some}) for code, some in found.items() if some}


def _hashes(result: Result) -> list[str] | None:
    if result.item_hashes is None:
        return None
    pairs = zip((line["item_id"] for line in result.predictions), result.item_hashes, strict=True)
    return [sys.intern(item_hash) for _, item_hash in sorted(pairs)]
