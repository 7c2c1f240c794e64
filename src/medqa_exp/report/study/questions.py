"""The text of a board's questions. No run stores it, so it is read again and checked."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.process import silenced
from medqa_exp.config.compose import compose
from medqa_exp.config.schema import Columns, DatasetSettings
from medqa_exp.config.shipped import shipped
from medqa_exp.data.pools import open_pool
from medqa_exp.data.questions import TESTED, Question, fingerprint
from medqa_exp.report.study.boards import Board


def find_questions(board: Board, root: Path) -> list[Question]:
    """In id order, from the first place that has exactly the questions that were run."""
    wanted, tried, cause = set(board.item_ids), [], ""
    for dataset in _places(board):
        if dataset in tried:
            continue
        tried.append(dataset)
        try:
            with silenced("medqa_exp"):  # the runs have given these warnings
                pool = open_pool(dataset, TESTED[board.pool], root)
        except MedqaError as error:
            cause = cause or str(error)
            continue
        questions = sorted(
            (x for x in pool.questions if x.item.id in wanted), key=lambda x: x.item.id
        )
        if fingerprint(questions) == board.items_fingerprint:
            return questions
        cause = f"{pool.origin.source} has changed since the runs. Put the earlier file back."
    raise MedqaError(f"The text of the {board.label} questions cannot be had. {cause}")


def _places(board: Board) -> Iterator[DatasetSettings]:
    """Where each run read them; then its preset as it is here; then its settings, from here."""
    for run, sheet in zip(board.runs, board.sheets, strict=True):
        values: Any = sheet.dataset | {"columns": Columns(**sheet.dataset["columns"])}
        if "keep_marks" not in values:  # from a release that kept marks and showed no passage
            values["keep_marks"], values["columns"].context = True, []
        dataset, source = DatasetSettings(**values), run.tags["test_source"]
        if Path(source).is_file():
            yield DatasetSettings(**values | {f"{board.pool}_file": source})
        is_preset = dataset.name in shipped("dataset") and dataset.name != "files"
        if is_preset and not dataset.own_file(board.pool):
            yield compose([f"dataset={dataset.name}"]).dataset
        yield dataset
