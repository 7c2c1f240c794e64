"""An option that rejects the others: in the key's place, and as a control in a wrong option's."""

from dataclasses import dataclass, replace

from medqa_exp.base.errors import expect
from medqa_exp.conditions import Asking
from medqa_exp.conditions.drawing import asks_for_exception, has_option_about_others, wrong_options
from medqa_exp.config import reference
from medqa_exp.data.questions import Question, folded


@dataclass(frozen=True)
class NoneOfTheOthers:
    text: str = "None of the other answers"

    def __post_init__(self) -> None:
        expect(self.text.strip(), "condition.text", self.text, "the words of the new option")

    def why_not(self, asking: Asking) -> str | None:
        return None if asking.shows_options else "the other options are never shown beside it."

    def apply(self, question: Question) -> Question | None:
        item = question.item
        has_the_words = folded(self.text) in map(folded, item.options)
        has_two_keys = len(wrong_options(question, 0)) < len(item.options) - 1
        if (
            has_the_words
            or has_two_keys
            or has_option_about_others(item)
            or asks_for_exception(item)
        ):
            return None
        place = self._place(question)
        options = tuple(self.text if n == place else x for n, x in enumerate(item.options))
        order = tuple(None if n == place else n for n in range(len(options)))
        return replace(question, item=replace(item, options=options), order=order)

    def _place(self, question: Question) -> int:
        return question.answer


@dataclass(frozen=True)
class NoneAsDistractor(NoneOfTheOthers):
    seed: int = reference.SEED

    def _place(self, question: Question) -> int:
        return wrong_options(question, self.seed)[0]
