"""Accuracy on parts of an exam, and the board's paired tests within each."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import compress

import numpy as np

from medqa_exp.metrics.intervals import wilson_interval
from medqa_exp.report.findings.comparisons import Contrast
from medqa_exp.report.findings.contrasts import Design, within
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
    warning_codes: list[str]


@dataclass(frozen=True)
class Slice:
    """The questions with one value of one grouping."""

    field: str
    value: str
    n: int
    runs: list[SliceScore]
    contrasts: list[Contrast]


def values_on(board: Board, groupings: Mapping[str, Grouping]) -> dict[str, list[str]]:
    """For each grouping that has some of the board's questions, each question's value."""
    return {
        name: [grouping.values.get(item_id, UNLISTED) for item_id in board.item_ids]
        for name, grouping in groupings.items()
        if not grouping.values.keys().isdisjoint(board.item_ids)
    }


def slices(board: Board, fields: Mapping[str, list[str]], design: Design | None) -> Iterator[Slice]:
    """Without a design, nothing is tested."""
    for name, values in fields.items():
        column, distinct = np.array(values, dtype=object), in_order(set(values))
        for value in sorted(distinct, key=UNLISTED.__eq__):
            mask = column == value
            item_ids = set(compress(board.item_ids, mask))
            contrasts = within(board, design, item_ids, len(distinct)) if design else []
            yield Slice(
                name, value, len(item_ids), [_score(x, mask) for x in board.rows], contrasts
            )


def whole(board: Board, field: str) -> Slice:
    """All the questions, to stand beside a grouping's slices."""
    mask = np.ones(board.n_test, bool)
    return Slice(field, "all", board.n_test, [_score(row, mask) for row in board.rows], [])


def _score(row: Row, mask: np.ndarray) -> SliceScore:
    entry, right = row.entry, row.card.right[mask]
    low, high = wilson_interval(right.sum(), len(right), 1 - ALPHA)
    names = entry.run_id, entry.model, entry.protocol, entry.prompt
    return SliceScore(*names, float(right.mean()), low, high, [x.code for x in entry.warnings])
