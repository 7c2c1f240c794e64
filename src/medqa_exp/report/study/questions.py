"""The text of a board's questions. No run stores it, so it is read again and checked."""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.process import silenced
from medqa_exp.config.compose import compose
from medqa_exp.config.schema import Columns, DatasetSettings
from medqa_exp.config.shipped import shipped
from medqa_exp.data.pools import open_pool
from medqa_exp.data.questions import TESTED, Question, fingerprint, ids_by_subject, item_hash
from medqa_exp.report.study.answers import Answers
from medqa_exp.report.study.boards import Board
from medqa_exp.tracking.store import StoredRun


def find_questions(board: Board, root: Path) -> list[Question]:
    return on_board(find_pool(board, root), board)


def find_pool(board: Board, root: Path) -> list[Question]:
    """All that the board's questions were chosen from."""

    def is_unchanged(pool: list[Question]) -> bool:
        return not board.answers or fingerprint(on_board(pool, board)) == board.items_fingerprint

    return first_pool(board.runs, board.answers, root, is_unchanged)


def first_pool(
    runs: Sequence[StoredRun],
    answers: Sequence[Answers],
    root: Path,
    is_unchanged: Callable[[list[Question]], bool],
) -> list[Question]:
    """The pool of these runs, from the first place that still has it."""
    tried, cause, setup = [], "", runs[0].setup
    for dataset in _places(runs, answers):
        if dataset in tried:
            continue
        tried.append(dataset)
        try:
            with silenced("medqa_exp"):  # the runs have given these warnings
                pool = open_pool(dataset, TESTED[setup.pool], root)
        except MedqaError as error:
            cause = cause or str(error)
            continue
        if is_unchanged(pool.questions):
            return pool.questions
        cause = f"{pool.origin.source} has changed since the runs. Put the earlier file back."
    raise MedqaError(f"The text of the {setup['exam'].name} questions cannot be had. {cause}")


def on_board(pool: list[Question], board: Board) -> list[Question]:
    """The board's own questions, in id order."""
    wanted = set(board.item_ids)
    return sorted((x for x in pool if x.item.id in wanted), key=lambda x: x.item.id)


def subjects_of(board: Board, root: Path) -> dict[str, str]:
    """Each question's subject, by id. If no run has kept them, the questions are read."""
    kept = next((x.subjects for x in board.answers if x.subjects is not None), None)
    subjects = ids_by_subject(find_questions(board, root)) if kept is None else kept
    return {item_id: name for name, item_ids in subjects.items() for item_id in item_ids}


def images_of(board: Board) -> dict[str, str]:
    """Whether each question needs an image, by id. Empty if none does, or no run has kept that."""
    needing = set(next((x.needing_images for x in board.answers if x.needing_images), ()))
    values = {x: "needed" if x in needing else "not needed" for x in board.item_ids}
    return values if needing else {}


def hashes_of(board: Board, root: Path) -> dict[str, str]:
    """Each question's `item_hash`, by id. If no run has kept them, the questions are read."""
    kept = next((x.item_hashes for x in board.answers if x.item_hashes), None)
    hashes = kept or [item_hash(question.item) for question in find_questions(board, root)]
    return dict(zip(board.item_ids, hashes, strict=True))


def _places(runs: Sequence[StoredRun], read: Sequence[Answers]) -> Iterator[DatasetSettings]:
    """Where each run read them; then its preset as it is here; then its settings, from here."""
    for run, answers in zip_longest(runs, read):
        values: Any = {"name": run.setup.dataset}  # all that is known if no artifact was read
        if answers:
            values = answers.dataset | {"columns": Columns(**answers.dataset["columns"])}
        dataset, source = DatasetSettings(**values), run.setup["exam"].source
        if Path(source).is_file():
            yield DatasetSettings(**values | {f"{run.setup.pool}_file": source})
        is_preset = dataset.name in shipped("dataset") and dataset.name != "files"
        if is_preset and not dataset.own_file(run.setup.pool):
            yield compose([f"dataset={dataset.name}"]).dataset
        yield dataset
