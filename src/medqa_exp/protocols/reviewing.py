"""What a person sees of a judged question, and the hash by which their verdict finds its run."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from medqa_exp.base.digest import digest
from medqa_exp.base.ordering import grouped
from medqa_exp.data.questions import Question, folded, letters_of
from medqa_exp.metrics.scored import Scored
from medqa_exp.prompts import Prompt

_LONGEST_CELL = 32_000  # Excel's limit is 32,767 characters

Line = Mapping[str, Any]


class Cells(NamedTuple):
    question: str
    key: str
    reply: str


def review_hash(key: str, reply: str) -> str:
    """Of their letters and digits alone, which a spreadsheet leaves as they are."""
    return digest([re.sub(r"[\W_]", "", folded(x)) for x in (key, reply)])[:12]


def cells_of(question: Question, lines: Sequence[Line], prompt: Prompt) -> Cells:
    """`lines` are the question's in replies.jsonl.

    Every sample is shown, since choosing one by the judge's reading would bias the review. A reply
    may name an option by its mark, so the options stand as it saw them, and the key has its mark.
    """
    item = question.item
    stem, key = item.question, item.options[question.answer]
    seen = [_options_seen(question, line, prompt) for line in lines]
    if seen[0] and all(options == seen[0] for options in seen):
        stem, key = "\n".join([stem, *seen[0].values()]), seen[0][question.answer]
        seen = [{}] * len(lines)
    reply = lines[0]["reply"]
    if len(lines) > 1:
        share, parts = _LONGEST_CELL // len(lines), []
        for number, (line, options) in enumerate(zip(lines, seen, strict=True), 1):
            shown = f", to {' | '.join(options.values())}" if options else ""
            parts.append(f"[Reply {number}{shown}]\n{_fitted(line['reply'], share)}")
        reply = "\n\n".join(parts)
    return Cells(*(_fitted(text, _LONGEST_CELL) for text in (stem, key, reply)))


def with_review_hashes(scored: Scored, questions: Sequence[Question], prompt: Prompt) -> Scored:
    by_id = {x[0]["item_id"]: x for x in grouped(scored.replies, lambda line: line["item_id"])}
    rows = (cells_of(question, by_id[question.item.id], prompt) for question in questions)
    hashes = [review_hash(row.key, row.reply) for row in rows]
    return replace(scored, details=scored.details | {"review_hash": hashes})


def _options_seen(question: Question, line: Line, prompt: Prompt) -> dict[int, str]:
    """Each marked option as this reply saw it, under its place in the question."""
    item = question.item
    if item.without_options:
        return {}
    in_the_exam = letters_of(question.order or range(len(item.options)))
    places = [in_the_exam.index(letter) for letter in line.get("order", in_the_exam)]
    marked = zip(prompt.marks_of(item), places, strict=True)
    return {place: f"{mark}. {item.options[place]}" for mark, place in marked}


def _fitted(text: str, most: int) -> str:
    half = most // 2
    return text if len(text) <= most else f"{text[:half]} [...] {text[-half:]}"
