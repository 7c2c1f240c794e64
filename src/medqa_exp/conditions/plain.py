"""The two conditions that leave the questions as they are."""

from dataclasses import dataclass

from medqa_exp.conditions import Asking
from medqa_exp.data.questions import Question


@dataclass(frozen=True)
class Plain:
    def apply(self, question: Question) -> Question:
        return question


@dataclass(frozen=True)
class Declared(Plain):
    """The user's word that saved replies were made under a condition, such as retrieval."""

    def why_not(self, asking: Asking) -> str | None:
        if asking.is_made_elsewhere:
            return None
        return (
            "it only names how saved replies were made, and changes no question. Use model=saved."
        )
