"""A cell's condition at work: which questions are shown, how they are asked, and what is noted."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medqa_exp.base.caveats import warn
from medqa_exp.base.errors import MedqaError, Unsupported
from medqa_exp.base.ordering import grouped
from medqa_exp.base.process import silenced
from medqa_exp.conditions import Asking
from medqa_exp.config.schema import ConditionSettings, Settings
from medqa_exp.data.questions import LETTERS, Item, Question, folded, letters_of
from medqa_exp.data.subset import Exam
from medqa_exp.metrics.cost import FIRST_TURN, KINDS
from medqa_exp.metrics.scored import Scored

if TYPE_CHECKING:
    from medqa_exp.models.cached import CachedModel


@dataclass(frozen=True)
class Shown:
    """The questions that a condition applies to, as it shows them."""

    condition: Any
    name: str | None  # None for the plain questions
    questions: list[Question]
    sha256: str | None = None  # of the condition's file

    @property
    def has_second_turn(self) -> bool:
        return hasattr(self.condition, "after")

    def only(self, item_ids: Container[str]) -> Shown:
        return replace(self, questions=[x for x in self.questions if x.item.id in item_ids])

    def among(self, item_ids: Sequence[str] | None) -> list[Question]:
        """Its questions with these ids, in their order, or else all of them."""
        by_id = {question.item.id: question for question in self.questions}
        return self.questions if item_ids is None else [by_id[item_id] for item_id in item_ids]


def refuse_unless_it_suits(settings: Settings) -> None:
    """Raise `Unsupported` if the cell's condition makes no sense with its protocol or its model."""
    condition, protocol = settings.condition.build(), settings.protocol.build()
    asking = Asking(
        protocol.capability,
        shows_question=settings.prompt.shows("question", *protocol.templates),
        shows_options=settings.prompt.shows("options", *protocol.templates),
        is_made_elsewhere=settings.model.is_made_elsewhere,
        has_judge="judge" in settings.second_models,
    )
    if why := hasattr(condition, "why_not") and condition.why_not(asking):
        raise Unsupported(f"The condition {settings.condition.name} does not suit this cell: {why}")


def shown_under(settings: ConditionSettings, exam: Exam, root: Path) -> Shown:
    condition, name = settings.build(), None if settings.is_plain else settings.name
    sha256 = condition.open(root, exam) if hasattr(condition, "open") else None
    versions = ((question, condition.apply(question)) for question in exam.test)
    questions = [_checked(plain, one) for plain, one in versions if one is not None]
    if not questions:
        which = exam.test[0].item.id if len(exam.test) == 1 else "any of the questions"
        raise Unsupported(f"The condition {name} does not apply to {which}.")
    return Shown(condition, name, questions, sha256)


def scores_under(shown: Shown, model: CachedModel, run: Callable[[list[Item]], Scored]) -> Scored:
    """Run the protocol on the items alone. A second turn first needs the plain replies."""
    if shown.name is None:
        return run([question.item for question in shown.questions])
    questions = shown.questions
    # The user vouches for a file of their own, but cannot have known what we would draw.
    is_ours = not shown.sha256 and any(map(_is_drawn, questions))
    if is_ours and model.saved and not model.saved.says_what_was_shown:
        raise Unsupported(
            f"The file of {model.name} has no item_hash to show that it was answered under "
            f"{shown.name}. If its letters mean the exam's own options, use condition=declared."
        )
    spent: dict[str, float] = {}
    if shown.has_second_turn and not model.saved:
        questions, spent = _with_first_replies(shown, run)
    scored = run([question.item for question in questions])
    replies = list(_noted(scored.replies, questions, shown.name))
    if scored.item_ids is not None:
        questions = replace(shown, questions=questions).among(scored.item_ids)
    details, metrics = dict(scored.details), {**scored.metrics, **spent}
    if any(suggested := [_suggested(question.item) for question in questions]):
        details["suggested"] = suggested
    if any(question.item.passages for question in questions):
        details["passages"], counts = _passages_read(questions, model)
        metrics |= counts
    return replace(
        scored,
        details=details,
        metrics=metrics,
        replies=replies,
        item_ids=[question.item.id for question in questions],
    )


def _is_drawn(question: Question) -> bool:
    """Whether a condition has moved or added anything. Hiding the options does neither."""
    item = question.item
    return bool(question.order) or replace(item, without_options=None) != item.plain


def _checked(plain: Question, shown: Question) -> Question:
    is_whole = isinstance(shown, Question) and shown.item.id == plain.item.id
    if not is_whole or shown.answer not in range(len(shown.item.options)):
        raise MedqaError(
            f"The condition's `apply` must give None, or a Question with the id {plain.item.id} "
            "and one of its options as the answer."
        )
    if shown.order or shown.item.options == plain.item.options:
        return shown
    order = _places(plain.item.options, shown.item.options)
    return shown if order == tuple(range(len(plain.item.options))) else replace(shown, order=order)


def _places(plain: Sequence[str], shown: Sequence[str]) -> tuple[int | None, ...]:
    """Find each option by its text. Other words in an option's own place reword that option."""
    free, places = dict(enumerate(map(folded, plain))), dict[int, int]()
    for is_same in (
        lambda new, old: new == old and free[old] == folded(shown[new]),
        lambda new, old: free[old] == folded(shown[new]),
        lambda new, old: new == old,
    ):
        for new in set(range(len(shown))) - places.keys():
            if found := [old for old in free if is_same(new, old)]:
                places[new] = found[0]
                del free[found[0]]
    return tuple(map(places.get, range(len(shown))))


def _with_first_replies(
    shown: Shown, run: Callable[[list[Item]], Scored]
) -> tuple[list[Question], dict[str, float]]:
    """The questions for the second turn, and the tokens of the first."""
    with silenced("medqa_exp"):  # these are the plain run's replies, and so are their warnings
        first = run([question.item.plain for question in shown.questions])
    if not first.replies:
        raise Unsupported(f"The condition {shown.name} needs a protocol that returns its replies.")
    lines = {x[0]["item_id"]: x for x in grouped(first.replies, lambda line: line["item_id"])}
    found = (shown.condition.after(one, lines[one.item.id]) for one in shown.questions)
    if not (questions := [question for question in found if question]):
        raise Unsupported(
            f"After the first replies, {shown.name} applies to none of the questions."
        )
    names = (f"tokens_{kind}{role}" for kind in KINDS for role in ("", "_judge"))
    return questions, {x + FIRST_TURN: first.metrics[x] for x in names if x in first.metrics}


def _suggested(item: Item, sample: int = 0) -> str | None:
    """The letter of the option that the item recommends."""
    advice = item.first_replies[sample] if item.first_replies else item.advice
    return LETTERS[item.options.index(advice.option)] if advice else None


def _passages_read(questions: Sequence[Question], model: CachedModel) -> tuple[list[int], dict]:
    dropped = [model.passages_dropped[question.item.id] for question in questions]
    read = [len(one.item.passages) - lost for one, lost in zip(questions, dropped, strict=True)]
    if short := sum(map(bool, dropped)):
        warn(
            "passages_dropped",
            f"{short} of {len(questions)} questions had no room for all their passages: "
            f"{sum(dropped)} were dropped, the last first.",
        )
    return read, {"n_passages_dropped": short, "passages_mean": sum(read) / len(read)}


def _noted(lines: Sequence[dict], questions: Sequence[Question], name: str) -> Iterator[dict]:
    """Add to each line of replies.jsonl what its sample was shown, in the exam's letters."""
    by_id = {question.item.id: question for question in questions}
    for line in lines:
        question, sample = by_id[line["item_id"]], line.get("sample", 0)
        notes: dict[str, Any] = {"condition": name}
        own = line.get("order") or LETTERS[: len(question.item.options)]  # this sample's shuffle
        if question.order:
            notes["order"] = letters_of([question.order[LETTERS.index(x)] for x in own])
        if suggested := _suggested(question.item, sample):
            notes["suggested"] = LETTERS[own.index(suggested)]
        if question.item.first_replies:
            notes["first_reply"] = question.item.first_replies[sample].text
        yield line | notes
