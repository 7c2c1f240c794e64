"""Protocols: each turns questions into texts, asks a model, and gives a score for every option."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Protocol

from medqa_exp.data.questions import Item, Question
from medqa_exp.metrics.scored import Scored
from medqa_exp.prompts import Prompt, ReplyRequest, Request

if TYPE_CHECKING:
    from medqa_exp.models.cached import CachedModel


class ExamProtocol(Protocol):
    """A dataclass whose fields are its `protocol.*` keys.

    It may have a `version`, to be raised when a change to its code moves a number.
    With `second_models`, such as ("judge",), `run` gets each one that the cell has by that name.
    """

    capability: ClassVar[str]

    @property
    def templates(self) -> tuple[str, ...]:
        """The prompt's templates that it fills."""

    @property
    def n_train(self) -> int | None:
        """How many questions it takes from the front of the train subset; None for all."""

    def inputs(
        self, prompt: Prompt, item: Item, train: Sequence[Question]
    ) -> Sequence[Request | ReplyRequest | str]:
        """What the model reads for one question."""

    def run(
        self, model: CachedModel, prompt: Prompt, test: Sequence[Item], train: Sequence[Question]
    ) -> Scored:
        """Score the test items, which come without their answers."""
