"""Accuracy on parts of an exam, and the questions whose key is in doubt."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from medqa_exp.metrics.intervals import wilson_interval
from medqa_exp.report.study.answers import NO_ANSWER
from medqa_exp.report.study.axes import in_order
from medqa_exp.report.study.boards import Board, Row
from medqa_exp.report.study.groupings import Grouping
from medqa_exp.statistics.ranks import ALPHA

MOST_VALUES = 100  # a column with more holds notes or ids
UNLISTED = "(none)"


@dataclass(frozen=True)
class SliceScore:
    run_id: str
    model: str
    protocol: str
    prompt: str
    accuracy: float
    ci_low: float
    ci_high: float


@dataclass(frozen=True)
class Slice:
    """The questions with one value of one grouping."""

    field: str
    value: str
    n: int
    runs: list[SliceScore]


@dataclass(frozen=True)
class Suspect:
    """A question that every strong run gets wrong."""

    item_id: str
    answer: str
    favourite: str | None  # the option that they choose most
    votes: int
    strong_runs: int
    slices: dict[str, str]


def values_on(board: Board, groupings: Mapping[str, Grouping]) -> dict[str, list[str]]:
    """For each grouping that has some of the board's questions, each question's value."""
    return {
        name: [grouping.values.get(item_id, UNLISTED) for item_id in board.item_ids]
        for name, grouping in groupings.items()
        if not grouping.values.keys().isdisjoint(board.item_ids)
    }


def slices(board: Board, fields: Mapping[str, list[str]]) -> Iterator[Slice]:
    for name, values in fields.items():
        column = np.array(values, dtype=object)
        for value in sorted(in_order(set(values)), key=UNLISTED.__eq__):
            mask = column == value
            yield Slice(name, value, int(mask.sum()), [_score(row, mask) for row in board.rows])


def whole(board: Board, field: str) -> Slice:
    """All the questions, to stand beside a grouping's slices."""
    mask = np.ones(board.n_test, bool)
    return Slice(field, "all", board.n_test, [_score(row, mask) for row in board.rows])


def _score(row: Row, mask: np.ndarray) -> SliceScore:
    entry, right = row.entry, row.card.right[mask]
    low, high = wilson_interval(right.sum(), len(right), 1 - ALPHA)
    return SliceScore(
        entry.run_id, entry.model, entry.protocol, entry.prompt, float(right.mean()), low, high
    )


def strong_accuracy(board: Board) -> float:
    """Halfway from chance to perfect. That weak runs miss a question says nothing of its key."""
    return (1 + board.baselines["chance"]) / 2


def suspects(board: Board, fields: Mapping[str, list[str]]) -> list[Suspect]:
    """Those on which most of them agree come first. It takes two strong models."""
    least = strong_accuracy(board)
    strong = [x for x in board.rivals if x.entry.accuracy >= least]
    if len({row.entry.model for row in strong}) < 2:
        return []
    answers, found = [one for row in strong for one in row.answers], []
    for place in np.flatnonzero(~np.any([one.right for one in answers], axis=0)):
        votes = Counter(x.choices[place] for x in answers if x.choices[place] != NO_ANSWER)
        favourite, count = votes.most_common(1)[0] if votes else (None, 0)
        where = {name: values[place] for name, values in fields.items()}
        item_id, key = board.item_ids[place], answers[0].key[place]
        found.append(Suspect(item_id, key, favourite, count, len(answers), where))
    return sorted(found, key=lambda one: -one.votes)
