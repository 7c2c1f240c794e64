"""zero_shot after solved examples, the same for every question."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from medqa_exp.base.errors import expect
from medqa_exp.data.questions import Item, Question
from medqa_exp.metrics.scored import Scored
from medqa_exp.models.capabilities import SCORE
from medqa_exp.prompts import Prompt, Request
from medqa_exp.protocols.examples import refuse_too_few, with_shots
from medqa_exp.protocols.zero_shot import scored_letters

if TYPE_CHECKING:
    from medqa_exp.models.cached import CachedModel


@dataclass(frozen=True)
class FewShot:
    shots: int = 5
    capability = SCORE
    templates = ("letters",)

    def __post_init__(self) -> None:
        expect(self.shots >= 0, "protocol.shots", self.shots, "0 or more")

    @property
    def n_train(self) -> int:
        return self.shots

    def inputs(self, prompt: Prompt, item: Item, train: Sequence[Question]) -> list[Request]:
        refuse_too_few(train, self.shots)
        return [prompt.ask_letters(item, train)]

    def run(
        self, model: CachedModel, prompt: Prompt, test: Sequence[Item], train: Sequence[Question]
    ) -> Scored:
        replies = model.score([self.inputs(prompt, item, train)[0] for item in test])
        shown = [self.shots - reply.examples_dropped for reply in replies]
        return with_shots(scored_letters(replies), shown, self.shots)
