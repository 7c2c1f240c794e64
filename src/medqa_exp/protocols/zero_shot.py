"""The likeliest letter after the question and its options."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from medqa_exp.data.questions import Item, Question
from medqa_exp.models.capabilities import SCORE, Likelihoods, Request, Scorer
from medqa_exp.prompts import Prompt
from medqa_exp.protocols import Scored


@dataclass(frozen=True)
class ZeroShot:
    capability = SCORE
    templates = ("letters",)
    n_train = 0

    def inputs(self, prompt: Prompt, item: Item, train: Sequence[Question]) -> list[Request]:
        return [prompt.ask_letters(item)]

    def run(
        self, model: Scorer, prompt: Prompt, test: Sequence[Item], train: Sequence[Question]
    ) -> Scored:
        return scored_letters(model.score([prompt.ask_letters(item) for item in test]))


def scored_letters(replies: Sequence[Likelihoods]) -> Scored:
    return Scored(
        scores=[reply.log_probs for reply in replies],
        truncated=[reply.truncated for reply in replies],
        are_log_probs=True,
        details={"letter_mass": [letter_mass(reply) for reply in replies]},
    )


def letter_mass(reply: Likelihoods) -> float:
    """The probability that the model goes on with any of the letters."""
    return math.fsum(map(math.exp, reply.log_probs))
