"""A logistic head on the pooled vectors of question-option pairs."""

from __future__ import annotations

import logging
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

from medqa_exp.data.questions import Item, Question
from medqa_exp.errors import expect
from medqa_exp.metrics.scored import Scored
from medqa_exp.models.capabilities import EMBED
from medqa_exp.prompts import Prompt

if TYPE_CHECKING:
    import numpy as np

    from medqa_exp.models.cached import CachedModel

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Probe:
    C: float
    standardize: bool
    capability = EMBED
    templates = ("pair",)
    n_train = None

    def __post_init__(self) -> None:
        expect(0 < self.C < math.inf, "protocol.C", self.C, "a positive number")

    def inputs(self, prompt: Prompt, item: Item, train: Sequence[Question]) -> list[str]:
        return prompt.pairs(item)

    def run(
        self, model: CachedModel, prompt: Prompt, test: Sequence[Item], train: Sequence[Question]
    ) -> Scored:
        items = [*(question.item for question in train), *test]
        embedded = model.embed([text for item in items for text in prompt.pairs(item)])
        right = [i == one.answer for one in train for i in range(len(one.item.options))]
        values, metrics = self._decide(embedded.vectors.astype("float64"), right)
        scores = _by_item(values, items)
        truncated = [any(flags) for flags in _by_item(embedded.truncated, items)]
        learnt = [x.index(max(x)) == one.answer for x, one in zip(scores, train, strict=False)]
        metrics |= {
            "probe_dimension": embedded.vectors.shape[1],
            "probe_train_accuracy": sum(learnt) / len(train),
            "n_train_truncated": sum(truncated[: len(train)]),
        }
        return Scored(scores[len(train) :], truncated[len(train) :], metrics=metrics)

    def _decide(self, vectors: np.ndarray, right: list[bool]) -> tuple[list, dict[str, float]]:
        """Fit on the first rows, for which `right` is given; return every row's decision value."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import StandardScaler

        if self.standardize:
            vectors = StandardScaler().fit(vectors[: len(right)]).transform(vectors)
        # The default solver stops early on these features, and does not say so.
        head = LogisticRegression(C=self.C, solver="newton-cholesky", tol=1e-8, max_iter=200)
        with warnings.catch_warnings(record=True, action="always") as caught:
            head.fit(vectors[: len(right)], right)
        converged = not any(issubclass(one.category, ConvergenceWarning) for one in caught)
        if not converged:
            log.warning("The probe's head did not converge. Lower protocol.C.")
        # A matrix product may round equal rows differently; they must tie exactly.
        values = (vectors * head.coef_[0]).sum(axis=1) + head.intercept_[0]
        return values.tolist(), {"probe_converged": converged, "probe_iterations": head.n_iter_[0]}


def _by_item(values: Sequence[Any], items: Sequence[Item]) -> list[list[Any]]:
    stream = iter(values)
    return [list(islice(stream, len(item.options))) for item in items]
