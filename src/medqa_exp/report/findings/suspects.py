"""The questions whose key is in doubt: strong runs agree on one other option."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from medqa_exp.report.study.answers import NO_ANSWER
from medqa_exp.report.study.boards import Board


@dataclass(frozen=True)
class Suspect:
    item_id: str
    answer: str
    favourite: str  # the other option
    votes: int  # for that
    votes_for_key: int
    strong_runs: int
    slices: dict[str, str]


def strong_accuracy(board: Board) -> float:
    """Halfway from chance to perfect. That weak runs miss a question says nothing of its key."""
    return (1 + board.baselines["chance"]) / 2


def suspects(board: Board, fields: Mapping[str, list[str]]) -> list[Suspect]:
    """Those on which over half of the strong runs agree, by their number. It takes two models."""
    least = strong_accuracy(board)
    strong = [x for x in board.rivals if x.entry.accuracy >= least]
    if len({row.entry.model for row in strong}) < 2:
        return []
    answers, found = [one for row in strong for one in row.answers], []
    for place in np.flatnonzero(np.mean([one.right for one in answers], axis=0) < 0.5):
        votes = Counter(x.choices[place] for x in answers if x.choices[place] != NO_ANSWER)
        item_id, key = board.item_ids[place], answers[0].key[place]
        for favourite, count in votes.most_common(1):
            if 2 * count > len(answers):
                where = {name: values[place] for name, values in fields.items()}
                found.append(
                    Suspect(item_id, key, favourite, count, votes[key], len(answers), where)
                )
    return sorted(found, key=lambda one: (-one.votes, one.votes_for_key))
