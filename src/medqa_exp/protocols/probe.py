"""A logistic head on the pooled vectors of question-option pairs."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

from medqa_exp.base.caveats import warn
from medqa_exp.base.errors import MedqaError, expect
from medqa_exp.data.questions import Item, Question, question_key
from medqa_exp.metrics.scored import Scored
from medqa_exp.models.capabilities import EMBED
from medqa_exp.prompts import Prompt

if TYPE_CHECKING:
    import numpy as np

    from medqa_exp.models.cached import CachedModel

CANDIDATES = [10.0**power for power in range(-5, 3)]  # for C=cv
FOLDS = 5


@dataclass(frozen=True)
class Probe:
    C: float | str = 1.0  # or "cv"
    standardize: bool = True
    capability = EMBED
    templates = ("pair",)
    n_train = None

    def __post_init__(self) -> None:
        with suppress(ValueError):  # C=1 is C=1.0, and has the same identity
            object.__setattr__(self, "C", float(str(self.C)))
        valid = self.C == "cv" or (isinstance(self.C, float) and 0 < self.C < math.inf)
        expect(valid, "protocol.C", self.C, "a positive number, or cv")

    @property
    def in_effect(self) -> dict[str, Any]:
        return asdict(self)

    def inputs(self, prompt: Prompt, item: Item, train: Sequence[Question]) -> list[str]:
        return prompt.pairs(item)

    def run(
        self, model: CachedModel, prompt: Prompt, test: Sequence[Item], train: Sequence[Question]
    ) -> Scored:
        items = [*(question.item for question in train), *test]
        embedded = model.embed([text for item in items for text in prompt.pairs(item)])
        values, metrics = self._decide(embedded.vectors.astype("float64"), train)
        scores = _by_item(values, items)
        truncated = [any(flags) for flags in _by_item(embedded.truncated, items)]
        learnt = [x.index(max(x)) == one.answer for x, one in zip(scores, train, strict=False)]
        metrics |= {
            "probe_dimension": embedded.vectors.shape[1],
            "probe_train_accuracy": sum(learnt) / len(train),
            "n_train_truncated": sum(truncated[: len(train)]),
        }
        return Scored(scores[len(train) :], truncated[len(train) :], metrics=metrics)

    def _decide(self, vectors: np.ndarray, train: Sequence[Question]) -> tuple[list, dict]:
        """Fit on the first rows, which are the train pairs; return every row's decision value."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import Pipeline
        from sklearn.preprocessing import StandardScaler

        right = [i == one.answer for one in train for i in range(len(one.item.options))]
        scaler = StandardScaler(with_mean=self.standardize, with_std=self.standardize)
        # The default solver stops early on these features, and does not say so.
        head = LogisticRegression(C=self.C, solver="newton-cholesky", tol=1e-8, max_iter=200)
        whole, metrics = Pipeline([("scaler", scaler), ("head", head)]), {}
        if self.C == "cv":
            head.C = metrics["probe_C"] = _best_c(whole, vectors[: len(right)], right, train)
        with warnings.catch_warnings(record=True, action="always") as caught:
            whole.fit(vectors[: len(right)], right)
        converged = not any(issubclass(one.category, ConvergenceWarning) for one in caught)
        if not converged:
            warn("not_converged", "The probe's head did not converge. Lower protocol.C.")
        # A matrix product may round equal rows differently; they must tie exactly.
        values = (scaler.transform(vectors) * head.coef_[0]).sum(axis=1) + head.intercept_[0]
        metrics |= {"probe_converged": converged, "probe_iterations": head.n_iter_[0]}
        return values.tolist(), metrics


def _best_c(head: Any, vectors: np.ndarray, right: list[bool], train: Sequence[Question]) -> float:
    """A question's pairs are nearly one text, so they stay in one fold."""
    from sklearn.model_selection import GridSearchCV, GroupKFold

    groups = [question_key(one.item) for one in train for _ in one.item.options]
    if (count := len(set(groups))) < FOLDS:
        raise MedqaError(
            f"protocol.C=cv needs {FOLDS} different train questions, and there are {count}. "
            "Raise subset.n_train, or give protocol.C a number."
        )
    search = GridSearchCV(
        head,
        {"head__C": CANDIDATES},
        scoring="neg_log_loss",
        cv=GroupKFold(FOLDS),
        refit=False,
        error_score="raise",
    )
    with warnings.catch_warnings(action="ignore"):  # only the final head must converge
        return search.fit(vectors, right, groups=groups).best_params_["head__C"]


def _by_item(values: Sequence[Any], items: Sequence[Item]) -> list[list[Any]]:
    stream = iter(values)
    return [list(islice(stream, len(item.options))) for item in items]
