"""Saved replies, once read: signs that they were misread, and their file's own verdicts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from medqa_exp.base.caveats import warn
from medqa_exp.base.errors import MedqaError
from medqa_exp.config.overrides import as_typed
from medqa_exp.data.layout.fields import leaf
from medqa_exp.data.questions import LETTERS, Question
from medqa_exp.metrics.scored import NO_OPTION_VOTE, Scored
from medqa_exp.models.saved.checking import exam_that_fits, has_a_form
from medqa_exp.models.saved.listings import MARKS, first_marked
from medqa_exp.models.saved.names import ALSO_A_KEY
from medqa_exp.prompts import Prompt
from medqa_exp.reading import read_reply
from medqa_exp.reading.judge import is_a_mark

if TYPE_CHECKING:
    from medqa_exp.models.saved import Saved
    from medqa_exp.models.saved.answers import SavedAnswer

_MANY = 0.1  # of the replies
_SOME = 0.025  # for an option beyond the exam's: a weak model seldom chooses the last
_NEARLY_ALL = 0.98
_ENOUGH, _PLENTY = 20, 100  # replies, for a share of them to mean something


@dataclass(frozen=True)
class _Read:
    """A saved sample, and the letter that we read, in the question's own order."""

    answer: SavedAnswer
    question: Question
    letter: str | None

    @property
    def is_right(self) -> bool:
        return self.letter == LETTERS[self.question.answer]


def with_saved(
    scored: Scored, saved: Saved, prompt: Prompt, questions: Sequence[Question]
) -> Scored:
    """Refuse replies that cannot mean what they were read as, and add what their file says."""
    answers = [saved.answers_to(question.item) for question in questions]
    if scored.replies and scored.answered:
        best = (LETTERS[scores.index(max(scores))] for scores in scored.scores)
        alone = [[x if has else None] for x, has in zip(best, scored.answered, strict=True)]
        votes = zip(answers, questions, scored.details.get("votes", alone), strict=True)
        read = [
            _Read(x, one, None if y == NO_OPTION_VOTE else y)
            for some, one, letters in votes
            for x, y in zip(some, letters, strict=False)
        ]
        if questions[0].item.without_options:
            _refuse_letters(saved, read)
        elif not (saved.has_options or saved.says_what_was_shown):
            _refuse_other_places(saved, read)
            _refuse_other_marks(saved, prompt, read)
            _refuse_fewer_options(saved, read)
        _refuse_other_verdicts(saved, read)
        if saved.file.reply_candidates:
            _refuse_another_field(saved, read)
    return replace(scored, details=scored.details | _its_own_columns(saved, answers))


def _its_own_columns(
    saved: Saved, answers: Sequence[Sequence[SavedAnswer]]
) -> dict[str, list[Any]]:
    """For predictions.jsonl. A row's verdict is of all its samples together."""
    rows = [list({one.row: one for one in some}.values()) for some in answers]
    verdicts, columns = [[one.verdict for one in some] for some in rows], dict[str, list[Any]]()
    if any(x is not None for some in verdicts for x in some):
        columns["saved_verdicts"] = verdicts
    if all(len(some) == 1 for some in rows):
        if any(some[0].row.confidence is not None for some in rows):
            columns["confidence"] = [some[0].row.confidence for some in rows]
    elif "confidence" in saved.columns:
        raise MedqaError("model.columns.confidence needs one row a question, and there are more.")
    elif any(one.row.confidence is not None for some in rows for one in some):
        warn(
            "confidence_from_votes",
            "Its questions have several rows, so their vote gives the confidence, and the file's "
            "own is not read.",
        )
    return columns


def _refuse_letters(saved: Saved, read: Sequence[_Read]) -> None:
    """Replies such as "B" or "C: Aspirin" were given to a question with its options."""
    replies = [(one.answer.reply.text, one.answer.item.options) for one in read]
    lettered = sum(
        is_a_mark(text) or bool(first_marked(text, options)) for text, options in replies
    )
    if 2 * lettered > len(read) and not saved.says_what_was_shown:
        raise MedqaError(
            f"{lettered:,} of {len(read):,} replies in {saved.file.source} give an option's "
            "letter, so they saw the options. Use condition=none, or name the free answers with "
            "model.columns.reply."
        )


def _refuse_other_places(saved: Saved, read: Sequence[_Read]) -> None:
    """Replies such as "C: Aspirin" show where an option stood for the model."""
    found = (first_marked(one.answer.reply.text, one.answer.item.options) for one in read)
    pairs = zip(found, read, strict=True)
    moved = [(x[0], one) for x, one in pairs if x and x[0] != x[1] and not one.answer.order]
    if len(moved) > max(1, _MANY * len(read)):
        has_one_more = any(place == len(one.answer.item.options) for place, one in moved)
        sign = f"{len(moved):,} give an option another letter than the exam does"
        _refuse_as_other_options(saved, read, sign, int(has_one_more))


def _refuse_other_marks(saved: Saved, prompt: Prompt, read: Sequence[_Read]) -> None:
    """Where a file does not show its options, its replies may show one more, or numbers from 0."""
    beyond, zeros = 0, 0
    for one in (x.answer for x in read if x.letter is None):
        marks, count = one.marks or prompt.marks_of(one.item), len(one.item.options)
        every = next(x for x in MARKS.values() if x[0] == marks[0])
        more = (*marks, *every[count : count + 1], *(["0"] if marks[0] == "1" else []))
        item = replace(one.item, options=(*one.item.options, *["\0"] * (len(more) - count)))
        option = read_reply(one.reply.text, item, more, cut_off=False).option
        beyond += option == count
        zeros += option == count + 1
    many = max(1, min(_MANY * len(read), max(4, _SOME * len(read))))
    if zeros > many and saved.answer_base is None:
        raise MedqaError(
            f"{zeros:,} replies in {saved.file.source} choose option 0. If their numbers count "
            "from 0, set model.answer_base=0, and otherwise model.answer_base=1."
        )
    if beyond > many:
        _refuse_as_other_options(saved, read, f"{beyond:,} choose an option beyond the exam's", +1)


def _refuse_fewer_options(saved: Saved, read: Sequence[_Read]) -> None:
    """An exam may also come with one option less, whose last letter no reply then has."""
    count, chosen = len(read[0].question.item.options), Counter(one.letter for one in read)
    *others, last = (chosen[letter] for letter in LETTERS[:count])
    is_spread = len(read) >= _PLENTY and min(others) > len(read) / 20
    if is_spread and not last and not saved.key_fields and has_a_form(read[0].question, count - 1):
        _refuse_as_other_options(saved, read, f"none chooses {LETTERS[count - 1]}", -1)


def _refuse_as_other_options(saved: Saved, read: Sequence[_Read], sign: str, more: int) -> None:
    question = read[0].question
    if saved.columns.get("options") != []:
        raise MedqaError(
            f"Of {len(read):,} replies in {saved.file.source}, {sign}, so they saw other options. "
            f"{exam_that_fits(question, len(question.item.options) + more)} If the model did see "
            "this exam's, set 'model.columns.options=[]'."
        )


def _refuse_other_verdicts(saved: Saved, read: Sequence[_Read]) -> None:
    """A bare mark cannot be misread, so a file that judges it otherwise had another key."""
    bare = [x for x in read if x.letter and len(x.answer.reply.text.strip()) <= 2]
    judged = [
        x for x in bare if x.answer.row.verdict is not None and len(x.answer.row.replies) == 1
    ]
    others = sum(x.answer.verdict != x.is_right for x in judged)
    if others > max(2, _MANY * len(read)) and not saved.file.is_a_log:
        raise MedqaError(
            f"{saved.file.source} judges {others:,} of its {len(judged):,} plain answers otherwise "
            "than the exam's key does. So they saw other options, or an order that the file does "
            "not show. If its verdicts are about something else, set 'model.columns.verdict=[]'."
        )


def _refuse_another_field(saved: Saved, read: Sequence[_Read]) -> None:
    """A field that was merely recognised may be cut short, the key, or no reply at all."""
    file, count = saved.file, len(read)
    field, *rivals = file.reply_candidates
    conflicts = sum(
        (one.answer.verdict and not one.is_right)
        or (one.answer.reading is not None and one.letter != LETTERS[one.answer.reading])
        for one in read
        if len(one.answer.row.replies) == 1
    )
    right, unread = sum(one.is_right for one in read), sum(not one.letter for one in read)
    is_named_like_a_key = leaf(field) in ALSO_A_KEY
    other_answers = [name for name in file.other_letters if name not in saved.key_fields]
    is_perfect = right == count >= _ENOUGH and is_named_like_a_key and not saved.key_fields
    is_too_good = count >= _PLENTY and right >= _NEARLY_ALL * count
    if conflicts > max(2, _MANY * count):
        sign = f"does not read as the file's own results say in {conflicts:,} of {count:,} rows, "
        sign += "so it may be cut short, or not what was scored"
    elif is_perfect or (is_too_good and (is_named_like_a_key or other_answers)):
        sign = f"is right in {right:,} of {count:,} rows, so it may be the key"
        rivals += other_answers
    elif count >= _ENOUGH and 2 * unread > count and not read[0].question.item.without_options:
        sign = f"names no option in {unread:,} of {count:,} rows. Numbers may need prompt=numbers"
    else:
        return
    ways = " or ".join(as_typed("model.columns.reply", name) for name in (*rivals, field))
    raise MedqaError(f"{file.source}: field {field!r} {sign}. Name the reply: {ways}.")
