"""Filled-in reviews: reading them, and finding the runs whose replies they are about."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from medqa_exp.base.caveats import warn
from medqa_exp.base.errors import MedqaError
from medqa_exp.base.process import silenced
from medqa_exp.data.questions import folded
from medqa_exp.data.readers.files import open_file
from medqa_exp.data.readers.item_tables import ItemRow, by_item, plain_name
from medqa_exp.data.readers.rows import BadField, FileRows, Unreadable, as_text, is_blank
from medqa_exp.protocols.reviewing import review_hash
from medqa_exp.report.study.answers import Answers

_YES = "yes y true t 1 1.0 right correct ✓ ✔ ja oui sí si sì sim wahr vrai verdadero 是"
_NO = "no n false f 0 0.0 wrong incorrect ✗ ✘ nein non não falsch faux falso 否"
_VERDICTS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
# What a spreadsheet may have made of a text: a number, a date, an error, or lost characters.
_CONVERTED = re.compile(
    r"(?=.*\d)[\d\W]*([^\d\W]{1,3}[\d\W]*)?|#[A-Z/0]+!?|.*[?\ufffd].*", re.DOTALL
)


@dataclass(frozen=True)
class _Verdict:
    is_right: bool
    texts: tuple[str, str] | None  # the key and the reply, unless their columns were deleted


Rows = Sequence[ItemRow[_Verdict]]


def with_reviews(answers: Mapping[str, Answers], paths: Sequence[Path]) -> dict[str, Answers]:
    """By run id. A review is of replies, so it serves every judge that has read them."""
    found = {run: dict[str, bool]() for run in answers}
    for path in dict.fromkeys(paths):
        file = open_file(path.expanduser(), "--reviews", None, fewest_columns=2).read()
        rows = _filled_rows(file)
        for run in _runs_about(file, rows, answers):
            held = [row for row in rows if row.item_id in answers[run].review_hashes]
            if problems := [
                (row.number, f"{row.item_id} has had the other verdict, here or in an earlier file")
                for row in held
                if found[run].setdefault(row.item_id, row.value.is_right) != row.value.is_right
            ]:
                raise file.refuse(problems)
    return {run: replace(one, reviews=found[run]) for run, one in answers.items()}


def is_a_review(path: Path) -> bool:
    """Whether it is a CSV with a review's columns, filled in or not."""
    if path.suffix.lower() != ".csv":
        return False
    try:
        with silenced("medqa_exp"):
            return _has_a_column_right(open_file(path, "", None, fewest_columns=2).read())
    except MedqaError:
        return False


def _has_a_column_right(file: FileRows) -> bool:
    return any("right" in row.value for row in by_item(file, _by_name))


def _by_name(record: dict[str, Any]) -> dict[str, Any]:
    return {plain_name(name).rstrip("?"): value for name, value in record.items()}


def _filled_rows(file: FileRows) -> Rows:
    every = by_item(file, _verdict)
    rows = [ItemRow(x.number, x.item_id, x.item_hash, x.value) for x in every if x.value]
    if not rows and not _has_a_column_right(file):
        raise MedqaError(f"{file.source} needs rows with a column right, which holds yes or no.")
    if not rows:
        raise MedqaError(f"{file.source} has no verdict yet. Fill its column right with yes or no.")
    if skipped := sum(not row.value and row.number < rows[-1].number for row in every):
        warn(
            "skipped_reviews",
            f"{file.source} has {skipped:,} rows without a verdict above its last one. That is "
            "harmless if you sorted the file. If hard ones were skipped, the correction is biased.",
        )
    return rows


def _verdict(record: dict[str, Any]) -> _Verdict | None:
    cells = _by_name(record)
    if is_blank(cells.get("right")):
        return None
    word = folded(as_text("right", cells["right"])).rstrip(".!\ufe0f")
    if word not in _VERDICTS:
        raise BadField("right", f"is {word[:40]!r}. Write yes or no, or leave it empty")
    texts = None
    if {"key", "reply"} <= cells.keys():
        texts = _text(cells["key"]), _text(cells["reply"])
    return _Verdict(_VERDICTS[word], texts)


def _text(cell: Any) -> str:
    return "?" if isinstance(cell, Unreadable) else "" if is_blank(cell) else str(cell)


def _runs_about(file: FileRows, rows: Rows, answers: Mapping[str, Answers]) -> list[str]:
    """Those that gave these replies, and whose questions the rows are."""
    ids = {row.item_id for row in rows}
    judged = {run: x.review_hashes for run, x in answers.items() if ids & x.review_hashes.keys()}
    if not judged:
        raise MedqaError(
            f"{file.source} is about none of the report's judged runs: it has ids such as "
            f"{rows[0].item_id[:80]!r}. Check the file, and the report's filters."
        )
    if not all(row.value.texts for row in rows):
        read = {run: hashes for run, hashes in judged.items() if answers[run].n_judged}
        return _the_only_replies(file, rows, read or judged)
    misfits = {run: _misfits(rows, answers[run]) for run in judged}
    problems = {run: _problems(found, answers[run], len(rows)) for run, found in misfits.items()}
    if not (fitting := [run for run in judged if not problems[run]]):
        raise file.refuse(min(problems.values(), key=len))
    fewest = min(len(misfits[run]) for run in fitting)
    return [run for run in fitting if len(misfits[run]) == fewest]


def _misfits(rows: Rows, answers: Answers) -> Rows:
    """The rows that do not show this run's key and reply. Another judge may have failed on some."""
    return [
        row
        for row in rows
        if row.value.texts and row.item_id not in answers.unjudged
        if answers.review_hashes.get(row.item_id) != review_hash(*row.value.texts)
    ]


def _problems(misfits: Rows, answers: Answers, n_rows: int) -> list[tuple[int, str]]:
    """A spreadsheet's conversions explain a misfit, as long as most rows fit."""
    problems = []
    for row in misfits:
        is_converted = any(map(_CONVERTED.fullmatch, row.value.texts or ()))
        if row.item_id not in answers.review_hashes:
            problems.append((row.number, f"{row.item_id[:80]!r} is not among the run's questions"))
        elif not is_converted or 2 * len(misfits) > n_rows:
            said = "has another key or reply than any run. Undo an edit, or check the filters"
            problems.append((row.number, f"{row.item_id} {said}"))
    return problems


def _the_only_replies(
    file: FileRows, rows: Rows, judged: Mapping[str, Mapping[str, str]]
) -> list[str]:
    """Without the texts, only the ids can say which run is meant."""
    replies = {run: tuple(x.get(row.item_id) for row in rows) for run, x in judged.items()}
    if len(set(replies.values())) > 1:
        raise MedqaError(
            f"{file.source} lacks the columns key and reply, which say which of the judged runs it "
            "is about. Put them back, or keep one run with --model, --protocol or --sweep."
        )
    known = next(iter(judged.values()))
    if strangers := [row for row in rows if row.item_id not in known]:
        said = "is not among the run's questions"
        raise file.refuse([(row.number, f"{row.item_id[:80]!r} {said}") for row in strangers])
    return list(judged)
