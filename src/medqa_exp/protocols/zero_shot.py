"""The likeliest letter after the question and its options."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from medqa_exp.data.questions import Item, Question
from medqa_exp.metrics.scored import Scored
from medqa_exp.models.capabilities import SCORE, Likelihoods
from medqa_exp.prompts import Prompt, Request

if TYPE_CHECKING:
    from medqa_exp.models.cached import CachedModel

_FLOAT32_STEP = 1e-7  # a smaller remainder is rounding


@dataclass(frozen=True)
class ZeroShot:
    capability = SCORE
    templates = ("letters",)
    n_train = 0

    def inputs(self, prompt: Prompt, item: Item, train: Sequence[Question]) -> list[Request]:
        return [prompt.ask_letters(item)]

    def run(
        self, model: CachedModel, prompt: Prompt, test: Sequence[Item], train: Sequence[Question]
    ) -> Scored:
        return scored_letters(model.score([prompt.ask_letters(item) for item in test]))


def scored_letters(replies: Sequence[Likelihoods]) -> Scored:
    """One reply for each question, as a protocol returns them."""
    return Scored(
        scores=list(map(letter_scores, replies)),
        truncated=[reply.truncated for reply in replies],
        are_log_probs=True,
        details={"letter_mass": [letter_mass(reply) for reply in replies]},
    )


def letter_scores(reply: Likelihoods) -> list[float]:
    """Log-probabilities of answers that exclude one another.

    Where " 10" is the token " 1" and one more, " 1" counts only as far as " 10" does not follow.
    """
    raw, nested = reply.log_probs, {(short, long) for short, long in reply.nested}
    remainders = [1.0] * len(raw)
    for short, long in sorted(nested):
        if not any({(short, between), (between, long)} <= nested for between in range(len(raw))):
            remainders[short] -= math.exp(raw[long] - raw[short])
    return [x + math.log(max(rest, _FLOAT32_STEP)) for x, rest in zip(raw, remainders, strict=True)]


def letter_mass(reply: Likelihoods) -> float:
    """The probability that the model goes on with any of the letters."""
    return math.fsum(map(math.exp, letter_scores(reply)))
