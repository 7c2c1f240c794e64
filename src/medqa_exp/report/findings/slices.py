"""Accuracy on parts of an exam, and the questions whose key is in doubt."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from medqa_exp.base.errors import MedqaError
from medqa_exp.data.readers.files import open_file
from medqa_exp.data.readers.item_tables import by_item
from medqa_exp.data.readers.rows import as_text, is_blank
from medqa_exp.metrics.intervals import wilson_interval
from medqa_exp.report.study.answers import NO_ANSWER
from medqa_exp.report.study.axes import in_order
from medqa_exp.report.study.boards import Board, Row
from medqa_exp.statistics.ranks import ALPHA

log = logging.getLogger(__name__)

Grouping = dict[str, str]  # item id -> value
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


def read_groupings(paths: Sequence[Path], boards: Sequence[Board]) -> dict[str, Grouping]:
    """The columns of the `--slices` files. A name that is taken gets its file's name too."""
    known, groupings = {x for board in boards for x in board.item_ids}, dict[str, Grouping]()
    for path in dict.fromkeys(paths):
        columns = _read(path)
        if known and known.isdisjoint(x for column in columns.values() for x in column):
            first = next(iter(next(iter(columns.values()))))
            raise MedqaError(
                f"{path} has none of the report's questions: it has ids such as {first[:80]!r}, "
                f"and the report such as {min(known)!r}."
            )
        for name, column in columns.items():
            groupings[f"{name} ({path})" if name in (*groupings, "subject") else name] = column
    return groupings


def _read(path: Path) -> dict[str, Grouping]:
    rows = open_file(path.expanduser(), "--slices", None, fewest_columns=2).read()
    columns, problems = dict[str, Grouping](), []
    for number, item_id, values in by_item(rows, _values):
        for name, value in values.items():
            if (earlier := columns.setdefault(name, {}).setdefault(item_id, value)) != value:
                problems.append((number, f"{item_id} has {name} {value!r}, and above {earlier!r}"))
    if problems:
        raise rows.refuse(problems)
    if not columns:
        raise MedqaError(f"{path} has no grouping: beside item_id, it needs a column with values.")
    for warning in rows.warnings:
        log.warning(warning)
    if is_of_leaks("leak", columns.get("leak", {}).values()):  # the rest says where they were found
        return {k: x for k, x in columns.items() if k not in ("file", "record", "share", "copies")}
    return columns


def is_of_leaks(name: str, values: Collection[str]) -> bool:
    """Whether a grouping is one that `medqa-exp leaks` wrote."""
    is_so_named = name.partition(" (")[0] == "leak"
    return is_so_named and bool(values) and set(values) <= {"exact", "near", "none", UNLISTED}


def _values(record: dict[str, Any]) -> dict[str, str]:
    filled = {name: x for name, x in record.items() if name and not is_blank(x)}
    return {name: " ".join(as_text(name, x).split()) for name, x in filled.items()}


def values_on(board: Board, groupings: Mapping[str, Grouping]) -> dict[str, list[str]]:
    """For each grouping that has some of the board's questions, each question's value."""
    return {
        name: [grouping.get(item_id, UNLISTED) for item_id in board.item_ids]
        for name, grouping in groupings.items()
        if not grouping.keys().isdisjoint(board.item_ids)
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
    sheets, found = [sheet for row in strong for sheet in row.sheets], []
    for place in np.flatnonzero(~np.any([sheet.right for sheet in sheets], axis=0)):
        votes = Counter(x.choices[place] for x in sheets if x.choices[place] != NO_ANSWER)
        favourite, count = votes.most_common(1)[0] if votes else (None, 0)
        where = {name: values[place] for name, values in fields.items()}
        item_id, key = board.item_ids[place], sheets[0].key[place]
        found.append(Suspect(item_id, key, favourite, count, len(sheets), where))
    return sorted(found, key=lambda one: -one.votes)
