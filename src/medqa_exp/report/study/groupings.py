"""The user's tables of groupings, and which boards each one is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations
from pathlib import Path
from typing import Any

from medqa_exp.base.caveats import warn
from medqa_exp.base.errors import MedqaError
from medqa_exp.data.readers.files import open_file
from medqa_exp.data.readers.item_tables import ItemRow, by_item
from medqa_exp.data.readers.rows import FileRows, as_text, is_blank
from medqa_exp.report.study.boards import Board
from medqa_exp.report.study.questions import hashes_of

_LEAK_KINDS = {"exact", "near", "none"}
_LEAK_PLACES = ("file", "record", "share", "copies")  # the columns that say where one was found

Rows = Sequence[ItemRow[dict[str, str]]]


@dataclass(frozen=True)
class Grouping:
    values: Mapping[str, str]  # by item id
    is_of_leaks: bool = False  # `medqa-exp leaks` wrote it


def read_groupings(
    paths: Sequence[Path], boards: Sequence[Board], root: Path
) -> dict[Board, dict[str, Grouping]]:
    """The columns of the `--slices` files. A name that is taken gets its file's name too."""
    found: dict[Board, dict[str, Grouping]] = {board: {} for board in boards}
    boards = [board for board in boards if board.rows]
    for path in dict.fromkeys(paths):
        file = open_file(path.expanduser(), "--slices", None, fewest_columns=2).read()
        rows = by_item(file, _values)
        if not any(row.value for row in rows):
            raise MedqaError(
                f"{path} has no grouping: beside item_id, it needs a column with values."
            )
        for warning in file.warnings:
            warn("slices_file", warning)
        for board, own in _rows_by_board(path, rows, boards, root).items():
            for name, grouping in _columns(file, own).items():
                is_taken = name in (*found[board], "subject")
                found[board][f"{name} ({path})" if is_taken else name] = grouping
    return found


def _rows_by_board(
    path: Path, rows: Rows, boards: Sequence[Board], root: Path
) -> dict[Board, Rows]:
    listed = {row.item_id for row in rows}
    fitting = [board for board in boards if not listed.isdisjoint(board.item_ids)]
    if boards and not fitting:
        raise MedqaError(
            f"{path} has none of the report's questions: it has ids such as "
            f"{rows[0].item_id[:80]!r}, and the report such as {boards[0].item_ids[0]!r}."
        )
    hashes = cache(partial(hashes_of, root=root))
    if not any(row.item_hash for row in rows):
        for one, other in combinations(fitting, 2):
            if (one.dataset, one.pool) == (other.dataset, other.pool) and _differ(
                one, other, hashes
            ):
                raise MedqaError(
                    f"{path} names its questions by id alone, and {_file_of(one)} and "
                    f"{_file_of(other)} share their ids. Name the one that it is about with "
                    "--dataset, or with --sweep if they were one file."
                )
        return dict.fromkeys(fitting, rows)
    about: dict[Board, Rows] = {}
    for board in fitting:
        own = [x for x in rows if x.item_hash in ("", hashes(board).get(x.item_id))]
        if any(row.item_hash for row in own):
            about[board] = own
    if boards and not about:
        raise MedqaError(
            f"{path} is about other questions than the report's, as its column item_hash shows. "
            f"Make it again for {_file_of(fitting[0])}."
        )
    return about


def _differ(one: Board, other: Board, hashes: Any) -> bool:
    """Whether two boards are of different exams. A few corrected questions make no new exam."""
    shared = set(one.item_ids).intersection(other.item_ids)
    if not shared:
        return _file_of(one) != _file_of(other)
    return 2 * sum(hashes(one)[x] == hashes(other)[x] for x in shared) <= len(shared)


def _file_of(board: Board) -> str:
    return board.runs[0].setup["exam"].aliases[0]


def _columns(file: FileRows, rows: Rows) -> dict[str, Grouping]:
    columns, problems = dict[str, dict[str, str]](), []
    for row in rows:
        for name, value in row.value.items():
            earlier = columns.setdefault(name, {}).setdefault(row.item_id, value)
            if earlier != value:
                said = f"{row.item_id} has {name} {value!r}, and above {earlier!r}"
                problems.append((row.number, said))
    if problems:
        raise file.refuse(problems)
    if "leak" in columns and set(columns["leak"].values()) <= _LEAK_KINDS:
        return {k: Grouping(x, k == "leak") for k, x in columns.items() if k not in _LEAK_PLACES}
    return {name: Grouping(values) for name, values in columns.items()}


def _values(record: dict[str, Any]) -> dict[str, str]:
    filled = {name: x for name, x in record.items() if name and not is_blank(x)}
    return {name: " ".join(as_text(name, x).split()) for name, x in filled.items()}
