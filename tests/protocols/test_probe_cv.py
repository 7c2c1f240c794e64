"""`protocol.C=cv`, against a cross-validation written out."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import run, scores
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from medqa_exp import MedqaError
from medqa_exp.data.questions import Item, Question
from medqa_exp.prompts import Prompt
from medqa_exp.protocols.probe import CANDIDATES, Probe


def plain_choice(vectors, right, groups):
    def loss(c, fit, held):
        scaled = (vectors - vectors[fit].mean(0)) / vectors[fit].std(0)
        head = LogisticRegression(C=c, tol=1e-8, max_iter=5000).fit(scaled[fit], right[fit])
        return np.logaddexp(0, -head.decision_function(scaled[held]) * (2 * right[held] - 1)).mean()

    folds = list(GroupKFold(5).split(vectors, groups=groups))
    return min(CANDIDATES, key=lambda c: sum(loss(c, *fold) for fold in folds))


def chosen(names, vectors, answers):
    train = [Question(Item(x, x, ("a", "b")), y) for x, y in zip(names, answers, strict=True)]
    with_test = np.vstack([vectors, np.full((2, vectors.shape[1]), 1e6)])  # must not be seen
    embedded = SimpleNamespace(vectors=with_test, truncated=[False] * len(with_test))
    model = SimpleNamespace(embed=lambda _: embedded)
    return Probe("cv", True).run(model, Prompt(), [train[0].item], train).metrics["probe_C"]


def test_it_equals_a_plain_cross_validation():
    rng, names, found = np.random.default_rng(0), [f"q{n:02}" for n in range(60)], []
    answers = rng.integers(2, size=60)
    right = np.eye(2, dtype=int)[answers].ravel()
    for signal in (0.3, 3):
        vectors = rng.normal(size=(120, 10)) + signal * right[:, None] * (np.arange(10) < 2)
        found.append(chosen(names, vectors, answers))
        assert found[-1] == plain_choice(vectors, right, np.repeat(names, 2))
    assert found[0] < found[1]


def test_a_repeated_question_stays_in_one_fold():
    """Across folds, noise that is learnt by heart would look like a signal."""
    rng = np.random.default_rng(0)
    vectors, answers = np.tile(rng.normal(size=(40, 60)), (3, 1)), [*rng.integers(2, size=20)] * 3
    assert chosen([f"q{n % 20}" for n in range(60)], vectors, answers) < 0.1
    assert chosen([f"q{n}" for n in range(60)], vectors, answers) > 1


def test_the_run_logs_its_c_and_scores_as_that_c_does(tiny):
    result = run(tiny("bert"), "probe", {"protocol.C": "cv"})
    fixed = run(tiny("bert"), "probe", {"protocol.C": result.metrics["probe_C"]})
    assert scores(result) == scores(fixed)
    assert result.tags["identity"] != fixed.tags["identity"]
    assert ("protocol" in result.tags["off_reference"], result.params["protocol.C"]) == (True, "cv")
    with pytest.raises(MedqaError, match="needs 5 different train questions"):
        run(tiny("bert"), "probe", {"protocol.C": "cv", "subset.n_train": 4})
