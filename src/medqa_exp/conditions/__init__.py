"""Conditions: each shows the same question in another way. The question keeps its id."""

from dataclasses import dataclass
from typing import Protocol

from medqa_exp.data.questions import Question


@dataclass(frozen=True)
class Asking:
    """How a cell asks its questions, which decides whether a condition makes sense there."""

    capability: str
    shows_question: bool
    shows_options: bool  # all of them together, with their marks
    is_made_elsewhere: bool
    has_judge: bool = False


class Condition(Protocol):
    """A dataclass whose fields are its `condition.*` keys.

    It may also have:

    - `why_not(asking)`, which gives the reason to skip a cell, or None;
    - `open(root, exam)`, which reads its files before `apply` is called, and gives their hash;
    - `version`, to be raised when a change to its code moves a number.
    """

    def apply(self, question: Question) -> Question | None:
        """The question as it is shown, or None if the condition does not apply to it.

        It may use the key. The protocol and the model then get the `item` alone.
        """
