"""The question alone. The model answers in its own words, and a judge finds the option."""

import re
from dataclasses import dataclass, replace

from medqa_exp.conditions import Asking
from medqa_exp.conditions.drawing import (
    asked_in,
    asks_for_exception,
    refers_to_places,
    wrong_options,
)
from medqa_exp.config.checks import check_template
from medqa_exp.data.questions import Question, WithoutOptions
from medqa_exp.models.capabilities import GENERATE

_NONE_FOLLOW = "No options follow, even if the question speaks of them."
_ASKS_FOR_A_STATEMENT = re.compile(
    r"\bwhich\b.{0,40}\b(statements?|(is|are|be) (most )?(likely )?true)\b"
    r"|\bwhich (one )?of (the following|these) (is|are) (most )?(correct|accurate)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class NoOptions:
    generate: str = (
        f"{_NONE_FOLLOW} Reply with your one best answer alone, in a few words."
        "\n\nQuestion: {question}\nAnswer:"
    )
    cot: str = (
        f'{_NONE_FOLLOW} Reason step by step. Then end with the line "Final answer: X", where X is '
        "your one best answer in a few words.\n\nQuestion: {question}\nLet's think step by step."
    )
    needs_a_judge = True

    def __post_init__(self) -> None:
        for key in ("generate", "cot"):
            check_template(f"condition.{key}", getattr(self, key), ("question",), ("question",))

    def why_not(self, asking: Asking) -> str | None:
        if asking.capability != GENERATE:
            judge = "" if asking.has_judge else ", with judge=NAME"
            return f"the model must write its answer. Use protocol=generate or cot{judge}."
        if not asking.shows_question:
            return "this prompt does not show the question."
        return None if asking.has_judge else "it has no judge to read the answers."

    def apply(self, question: Question) -> Question | None:
        item = question.item
        has_two_keys = len(wrong_options(question, 0)) < len(item.options) - 1
        has_many_answers = asks_for_exception(item) or _ASKS_FOR_A_STATEMENT.search(asked_in(item))
        if has_two_keys or has_many_answers or refers_to_places(item):
            return None
        templates = WithoutOptions(self.generate, self.cot)
        return replace(question, item=replace(item, without_options=templates))
