"""The likeliest option text after the question alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from medqa_exp.base.caveats import warn
from medqa_exp.base.errors import expect
from medqa_exp.data.questions import Item, Question
from medqa_exp.metrics.scored import Scored
from medqa_exp.models.capabilities import SCORE, Likelihoods
from medqa_exp.prompts import Prompt, Request

if TYPE_CHECKING:
    from medqa_exp.models.cached import CachedModel

NORMALIZERS = ("chars", "none", "tokens", "pmi")


@dataclass(frozen=True)
class Cloze:
    normalize: str = "chars"
    capability = SCORE
    n_train = 0

    def __post_init__(self) -> None:
        known = "one of " + ", ".join(NORMALIZERS)
        expect(self.normalize in NORMALIZERS, "protocol.normalize", self.normalize, known)

    @property
    def templates(self) -> tuple[str, ...]:
        return ("cloze", "cloze_prior") if self.normalize == "pmi" else ("cloze",)

    def inputs(self, prompt: Prompt, item: Item, train: Sequence[Question]) -> list[Request]:
        return [prompt.ask_cloze(item, prior=name == "cloze_prior") for name in self.templates]

    def run(
        self, model: CachedModel, prompt: Prompt, test: Sequence[Item], train: Sequence[Question]
    ) -> Scored:
        both = model.score([x for item in test for x in self.inputs(prompt, item, train)])
        step = len(self.templates)
        replies, priors = both[::step], both[step - 1 :: step]
        if self.normalize == "none" and (nested := sum(bool(x.nested) for x in replies)):
            warn(
                "nested_options",
                f"In {nested} questions one option begins another, and the longer one cannot win "
                "by its plain sum. It can under protocol.normalize=chars.",
            )
        return Scored(
            scores=list(map(self._normalised, test, replies, priors)),
            truncated=[reply.truncated for reply in replies],
            are_log_probs=self.normalize == "none",
            details={"raw_scores": [reply.log_probs for reply in replies]},
        )

    def _normalised(self, item: Item, reply: Likelihoods, prior: Likelihoods) -> list[float]:
        if self.normalize == "pmi":
            return [
                raw - alone for raw, alone in zip(reply.log_probs, prior.log_probs, strict=True)
            ]
        lengths = {
            "chars": [len(option) for option in item.options],
            "tokens": reply.n_tokens,
            "none": [1] * len(item.options),
        }[self.normalize]
        return [raw / length for raw, length in zip(reply.log_probs, lengths, strict=True)]
