"""Protocols: each turns questions into texts, asks a model, and gives a score for every option."""

import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Protocol

from medqa_exp.data.questions import Item, Question
from medqa_exp.errors import MedqaError
from medqa_exp.models.capabilities import Request
from medqa_exp.prompts import Prompt
from medqa_exp.settings import ProtocolSettings


@dataclass(frozen=True)
class Scored:
    """What a protocol returns. Each list has an entry per test question."""

    scores: list[list[float]]
    truncated: list[bool]
    are_log_probs: bool = False
    details: dict[str, list[Any]] = field(default_factory=dict)  # more keys for predictions.jsonl
    metrics: dict[str, float] = field(default_factory=dict)


class ExamProtocol(Protocol):
    """A frozen dataclass whose fields are the `protocol.*` keys that it uses."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    capability: ClassVar[str]

    @property
    def templates(self) -> tuple[str, ...]:
        """The prompt's templates that it fills."""

    @property
    def n_train(self) -> int | None:
        """How many questions it takes from the front of the train subset; None for all."""

    def inputs(
        self, prompt: Prompt, item: Item, train: Sequence[Question]
    ) -> Sequence[Request | str]:
        """What the model reads for one question."""

    def run(
        self, model: Any, prompt: Prompt, test: Sequence[Item], train: Sequence[Question]
    ) -> Scored:
        """Score the test items, which come without their answers."""


def build_protocol(settings: ProtocolSettings) -> ExamProtocol:
    try:
        kind = pkgutil.resolve_name(settings._target_)
        return kind(**{key.name: getattr(settings, key.name) for key in fields(kind)})
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise MedqaError(
            f"protocol._target_={settings._target_} is no protocol: {error}"
        ) from error
