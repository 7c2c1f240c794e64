"""Each question with what every run made of it, for the page's explorer and for `show`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from textwrap import shorten
from typing import Any

from medqa_exp.base.ordering import grouped
from medqa_exp.data.questions import Question
from medqa_exp.prompts import Prompt
from medqa_exp.report.build import BoardReport
from medqa_exp.report.findings.conditions import conditions_in
from medqa_exp.report.study.answers import Answers
from medqa_exp.report.study.boards import CONDITION, Board, Row

_LONGEST_PASSAGE = 400


def named_answers(board: Board, rows: Sequence[Row]) -> Iterator[tuple[int, str, Answers]]:
    """Each run's answers with its row's place and its name, best first."""
    for place, row in enumerate(rows):
        seeds = [f", seed {seed.seed}" for seed in row.entry.seeds] or [""]
        for seed, answers in zip(seeds, row.answers, strict=True):
            yield place, board.name_of(row.entry) + seed, answers


def _versions(report: BoardReport) -> Iterator[dict[str, Any]]:
    """For each condition and seed, what it showed of each question, and what its runs chose."""
    board = report.board
    runs = [
        (row, run, answers, name)
        for name in conditions_in(report.versions)
        for one in report.versions
        if (row := one.under.get(name))
        for run, answers in zip(row.runs, row.answers, strict=True)
    ]
    for same in grouped(runs, lambda x: (x[1].setup[CONDITION].fingerprint, x[3])):
        key = {id: x for _, _, one, _ in same for id, x in zip(one.item_ids, one.key, strict=True)}
        shown = {id: x for _, run, *_ in same for id, x in report.shown.get(run.id, {}).items()}
        yield {
            "name": same[0][3],
            "key": "".join(key.get(item_id, " ") for item_id in board.item_ids),
            "texts": [_texts(shown.get(x.item.id), x) for x in report.questions or ()],
            "runs": [_version_run(board, row, answers) for row, _, answers, _ in same],
        }


def _version_run(board: Board, row: Row, answers: Answers) -> dict[str, Any]:
    def spread(letters: str) -> str:
        by_id = dict(zip(answers.item_ids, letters, strict=False))
        return "".join(by_id.get(item_id, " ") for item_id in board.item_ids)

    plain = {x: label for x, label in row.entry.components.items() if x != CONDITION}
    return {
        "row": row.entry.run_id,
        "name": board.name_of(replace(row.entry, components=plain)),
        "choices": spread(answers.choices),
        "suggested": spread(answers.suggested),
        "replies": [
            [x["reply"] for x in answers.replies.get(item_id, ())] for item_id in board.item_ids
        ]
        if answers.replies
        else None,
    }


def _texts(shown: Question | None, plain: Question) -> dict[str, Any] | None:
    """Whatever is as in the plain question is left out."""
    if shown is None:
        return None
    item = shown.item
    texts = {
        "passages": [shorten(text, _LONGEST_PASSAGE, placeholder=" …") for text in item.passages],
        "question": item.question if item.question != plain.item.question else None,
        "options": item.options if item.options != plain.item.options else None,
        "added": Prompt().advising(item.advice, item) if item.advice else None,
        "hidden": bool(item.without_options),
    }
    return {name: text for name, text in texts.items() if text}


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
        for place, name, answers in named_answers(board, board.rows)
    ]
    return {
        "ids": board.item_ids,
        "key": board.answers[0].key,
        "rows": [{"id": x.entry.run_id, "name": board.name_of(x.entry)} for x in board.rows],
        "runs": runs,
        "versions": list(_versions(report)),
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
