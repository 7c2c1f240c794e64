"""The options in another order."""

from dataclasses import dataclass, replace

from medqa_exp.conditions import Asking
from medqa_exp.conditions.drawing import another_order, refers_to_places
from medqa_exp.config import reference
from medqa_exp.data.questions import Question


@dataclass(frozen=True)
class Shuffled:
    seed: int = reference.SEED

    def why_not(self, asking: Asking) -> str | None:
        return None if asking.shows_options else "the options are never shown in an order."

    def apply(self, question: Question) -> Question | None:
        if refers_to_places(question.item):
            return None
        order = another_order(question.item, self.seed)
        item = question.item.reordered(order)
        return replace(question, item=item, answer=order.index(question.answer), order=order)
