"""What a person sees of a judged question, and the hash by which their verdict finds its run."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from medqa_exp.base.digest import digest
from medqa_exp.base.ordering import grouped
from medqa_exp.data.questions import LETTERS, Question, folded
from medqa_exp.metrics.scored import NO_OPTION_VOTE, Scored

_HASHED = 1000  # characters at the start of a text, since a spreadsheet may cut a long one

Line = Mapping[str, Any]


def review_hash(key: str, reply: str) -> str:
    """Of their letters and digits alone, which a spreadsheet leaves as they are."""
    return digest([re.sub(r"[\W_]", "", folded(x))[:_HASHED] for x in (key, reply)])[:12]


def deciding(lines: Sequence[Line], votes: Sequence[str | None], prediction: str | None) -> Line:
    """Of a question's lines in replies.jsonl, the first that voted for the run's answer."""
    winner = prediction or NO_OPTION_VOTE
    return lines[votes.index(winner)] if winner in votes else lines[0]


def with_review_hashes(scored: Scored, questions: Sequence[Question]) -> Scored:
    by_id = {x[0]["item_id"]: x for x in grouped(scored.replies, lambda line: line["item_id"])}
    hashes = []
    for place, question in enumerate(questions):
        scores, is_answered = scored.scores[place], not scored.answered or scored.answered[place]
        prediction = LETTERS[scores.index(max(scores))] if is_answered else None
        votes = scored.details["votes"][place] if "votes" in scored.details else ()
        line = deciding(by_id[question.item.id], votes, prediction)
        hashes.append(review_hash(question.item.options[question.answer], line["reply"]))
    return replace(scored, details=scored.details | {"review_hash": hashes})
