"""zero_shot under every cyclic shift of the options, which cancels a taste for one letter."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import fmean
from typing import TYPE_CHECKING

from medqa_exp.data.questions import Item, Question
from medqa_exp.metrics.scored import Scored
from medqa_exp.models.capabilities import SCORE
from medqa_exp.prompts import Prompt, Request
from medqa_exp.protocols.zero_shot import letter_mass, letter_scores

if TYPE_CHECKING:
    from medqa_exp.models.cached import CachedModel


@dataclass(frozen=True)
class Rotated:
    capability = SCORE
    templates = ("letters",)
    n_train = 0

    def inputs(self, prompt: Prompt, item: Item, train: Sequence[Question]) -> list[Request]:
        """Under shift s, the option at position s is shown first."""
        shifted = (_rotate(item.options, shift) for shift in range(len(item.options)))
        return [prompt.ask_letters(replace(item, options=tuple(options))) for options in shifted]

    def run(
        self, model: CachedModel, prompt: Prompt, test: Sequence[Item], train: Sequence[Question]
    ) -> Scored:
        stream = iter(model.score([x for item in test for x in self.inputs(prompt, item, train)]))
        replies = [list(islice(stream, len(item.options))) for item in test]
        # Back in the file's order of options.
        by_shift = [[_rotate(letter_scores(x), -s) for s, x in enumerate(one)] for one in replies]
        return Scored(
            scores=[_log_mean_probability(shifts) for shifts in by_shift],
            truncated=[any(reply.truncated for reply in one) for one in replies],
            are_log_probs=True,
            details={
                "scores_per_shift": by_shift,
                "letter_mass": [fmean(map(letter_mass, one)) for one in replies],
            },
        )


def _rotate(values: Sequence, shift: int) -> list:
    return [*values[shift:], *values[:shift]]


def _log_mean_probability(shifts: list[list[float]]) -> list[float]:
    normalised = [[value - _log_sum(shift) for value in shift] for shift in shifts]
    return [_log_sum(option) - math.log(len(shifts)) for option in zip(*normalised, strict=True)]


def _log_sum(values: Sequence[float]) -> float:
    # fsum ignores the order of its terms, so a model that ignores the options ties exactly.
    top = max(values)
    return top + math.log(math.fsum(math.exp(value - top) for value in values))
