"""Each question with what every run made of it, for the page's explorer and for `show`."""

from collections.abc import Iterator
from typing import Any

from medqa_exp.report.build import BoardReport
from medqa_exp.report.study.answers import Answers
from medqa_exp.report.study.boards import Board


def named_answers(board: Board) -> Iterator[tuple[int, str, Answers]]:
    """Each run's answers with its row's place and its name, best first."""
    for place, row in enumerate(board.rows):
        seeds = [f", seed {seed.seed}" for seed in row.entry.seeds] or [""]
        for seed, answers in zip(seeds, row.answers, strict=True):
            yield place, board.name_of(row.entry) + seed, answers


def explorer_data(report: BoardReport) -> dict[str, Any]:
    """By column, which keeps 50 runs small. It has text only if the questions were asked for."""
    board = report.board
    runs = [
        {
            "row": place,
            "name": name,
            "choices": answers.choices,
            "scale": answers.scale,
            "confidences": answers.confidences.round(2).tolist() if answers.scale else None,
        }
        for place, name, answers in named_answers(board)
    ]
    return {
        "ids": board.item_ids,
        "key": board.answers[0].key,
        "rows": [{"id": x.entry.run_id, "name": board.name_of(x.entry)} for x in board.rows],
        "runs": runs,
        "fields": list(report.fields.items()),
        "suspects": [one.item_id for one in report.suspects],
        "texts": report.questions
        and [[x.item.question, *x.item.options] for x in report.questions],
    }


def replies_to(board: Board, item_id: str) -> list[list[list[str | None]]]:
    """For each run, each sample's letter, thinking and reply."""
    return [
        [[x["prediction"], x["reasoning"], x["reply"]] for x in answers.replies.get(item_id, ())]
        for row in board.rows
        for answers in row.answers
    ]
