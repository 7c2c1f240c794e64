"""Each question with what every run made of it, for the page's explorer and for `show`."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from textwrap import shorten
from typing import Any

import numpy as np

from medqa_exp.base.ordering import grouped
from medqa_exp.data.questions import Question
from medqa_exp.prompts import Prompt
from medqa_exp.report.build import BoardReport
from medqa_exp.report.findings.conditions import conditions_in
from medqa_exp.report.study.answers import Answers
from medqa_exp.report.study.boards import CONDITION, Board, Row

_LONGEST_PASSAGE = 400
_FLAGS = {
    "unanswered": "no answer",
    "truncated": "truncated",
    "shots_dropped": "lost examples",
    "no_confidence": "no confidence",
    "changed_verdicts": "changed verdict",
    "cut_off": "cut off",
    "unaudited": "read by the judge",
    "declined": "declined",
    "unreadable": "unreadable",
    "filtered": "filtered",
    "judge_failed": "judge failed",
}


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
            "confidences": _rounded(answers.confidences) if answers.scale else None,
        }
        for place, row in enumerate(board.rows)
        for name, _, answers in board.named_runs([row])
    ]
    return {
        "ids": board.item_ids,
        "key": board.answers[0].key,
        "rows": [{"id": x.entry.run_id, "name": board.name_of(x.entry)} for x in board.rows],
        "conditioned": [[x.entry.run_id, board.name_of(x.entry)] for x in board.conditioned],
        "runs": runs,
        "versions": list(_versions(report)),
        "fields": list(report.fields.items()),
        "flagged": list(_flagged(report)),
        "suspects": [one.item_id for one in report.suspects],
        "texts": report.questions
        and [[x.item.question, *x.item.options] for x in report.questions],
    }


def _rounded(values: np.ndarray) -> list[float | None]:
    return [None if math.isnan(x) else x for x in values.round(2).tolist()]


def flagged_in(report: BoardReport) -> dict[tuple[str, str], list[str]]:
    """The questions that each warning is about, by its code and its row's run id, or "" for all."""
    found = defaultdict(set)
    for row in report.board.all_rows:
        for code, item_ids in (x for answers in row.answers for x in answers.flagged.items()):
            for run_id in ("", row.entry.run_id):
                found[code, run_id].update(item_ids)
    return {key: sorted(item_ids) for key, item_ids in found.items()}


def _flagged(report: BoardReport) -> Iterator[dict[str, Any]]:
    place = {item_id: n for n, item_id in enumerate(report.board.item_ids)}
    for (code, run_id), item_ids in flagged_in(report).items():
        places = [place[x] for x in item_ids if x in place]
        yield {"code": code, "row": run_id, "name": _FLAGS[code], "places": places}


def replies_to(board: Board, item_id: str) -> list[list[list[str | None]]]:
    """For each run, each sample's letter, thinking and reply."""
    return [
        [[x["prediction"], x["reasoning"], x["reply"]] for x in answers.replies.get(item_id, ())]
        for row in board.rows
        for answers in row.answers
    ]
