from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn import metrics as sklearn
from statsmodels.stats.proportion import proportion_confint

from medqa_exp import MedqaError, Predictions
from medqa_exp.config.schema import MetricSettings
from medqa_exp.metrics import accuracy, measure
from medqa_exp.metrics.calibration import calibration


def predictions(answers, scores, subjects=None):
    n, confidence = len(answers), list(softmax(scores, axis=1).max(axis=1))
    return Predictions(
        item_ids=list(map(str, range(n))),
        answers=np.array(answers),
        scores=np.array(scores, float),
        subjects=subjects or [None] * n,
        are_log_probs=True,
        details={"truncated": [False] * n, "letter_mass": [0.5] * n, "confidence": confidence},
        settings=MetricSettings(),
    )


RNG = np.random.default_rng(0)
RANDOM = predictions(RNG.integers(0, 4, 100), RNG.normal(size=(100, 4)), ["x", "y"] * 50)


def test_the_bootstrap_equals_scipys():
    found = accuracy.summary(RANDOM)
    options = {"n_resamples": 1000, "method": "percentile", "rng": np.random.default_rng(20261006)}
    expected = stats.bootstrap([RANDOM.correct.astype(float)], np.mean, **options)
    interval = (found["accuracy_ci_low"], found["accuracy_ci_high"])
    assert interval == pytest.approx(tuple(expected.confidence_interval))


def test_ties_go_to_the_earliest_option():
    found = accuracy.summary(predictions([1, 2], [[0, 1, 1], [0, 0, 1]]))
    assert (found["accuracy"], found["n_ties"], found["predicted_share_B"]) == (1, 1, 0.5)


def test_no_answer_is_wrong_and_stays_in_every_share():
    four = predictions([0, 0, 1, 1], [[1, 0], [0, 0], [0, 1], [0, 1]])
    four = replace(four, answered=np.array([True, False, True, False]))
    found = accuracy.summary(four) | accuracy.recall(four)
    wanted = {"accuracy": 0.5, "n_test": 4, "n_unanswered": 2, "n_ties": 0, "recall_B": 0.5}
    assert (
        wanted | {"predicted_share_A": 0.25, "predicted_share_B": 0.25}
    ).items() <= found.items()
    assert [line["prediction"] for line in four.records()] == ["A", None, "B", None]
    assert (calibration(four)["n_with_confidence"], "nll" in calibration(four)) == (2, False)
    assert accuracy.against_chance(four)["chance_p_value"] == pytest.approx(1 / 3, abs=0.02)


def test_wilson_recall_and_subjects():
    right = RANDOM.correct
    expected = proportion_confint(right.sum(), 100, method="wilson")
    assert tuple(accuracy.wilson(RANDOM).values()) == pytest.approx(expected)
    pair = RANDOM.answers, RANDOM.predicted
    expected = [*sklearn.recall_score(*pair, average=None), sklearn.balanced_accuracy_score(*pair)]
    assert list(accuracy.recall(RANDOM).values()) == pytest.approx(expected)
    found = accuracy.by_subject(RANDOM)
    expected = (right[1::2].mean(), *proportion_confint(right[1::2].sum(), 50, method="wilson"), 50)
    names = ("accuracy", "ci_low", "ci_high", "n")
    assert [found[f"subject_{name}/y"] for name in names] == pytest.approx(expected)


def test_the_permutation_test_equals_fishers_with_two_letters():
    answers, picks = [0] * 12 + [1] * 8, [0] * 9 + [1] * 3 + [0] * 3 + [1] * 5
    found = accuracy.against_chance(predictions(answers, np.eye(2)[picks]))["chance_p_value"]
    assert found == pytest.approx(stats.fisher_exact([[9, 3], [3, 5]], "greater").pvalue, abs=0.01)


def test_always_a_never_beats_chance_however_common_a_is():
    always_a = predictions([0] * 500 + [1, 2, 3] * 100, np.eye(4)[[0] * 800])
    assert accuracy.against_chance(always_a) == {"chance_p_value": 1}


def test_nll_and_brier():
    found, probs = calibration(RANDOM), softmax(RANDOM.scores, axis=1)
    assert found["nll"] == pytest.approx(sklearn.log_loss(RANDOM.answers, probs))
    assert found["brier"] == pytest.approx(sklearn.brier_score_loss(RANDOM.answers, probs))
    assert found["letter_mass"] == 0.5
    assert "nll" not in calibration(replace(RANDOM, are_log_probs=False))


def test_ece_by_hand():
    # Ten at 0.6 that are half right, and ten at 0.9 that are all right: 0.1 off in each.
    scores = np.log([[0.6, 0.4]] * 10 + [[0.9, 0.1]] * 10)
    assert calibration(predictions([0, 1] * 5 + [0] * 10, scores))["ece"] == pytest.approx(0.1)


def test_a_calibrated_model_shows_the_ece_that_is_expected_of_it():
    rng, probs = np.random.default_rng(1), softmax(RANDOM.scores, axis=1)
    few = replace(RANDOM, settings=MetricSettings(resamples=1))
    draws = [replace(few, answers=rng.multinomial(1, probs).argmax(1)) for _ in range(300)]
    mean = np.mean([calibration(draw)["ece"] for draw in draws])
    assert calibration(RANDOM)["ece_calibrated_mean"] == pytest.approx(mean, rel=0.06)


def test_a_users_own_metric(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(
        "def wrong(p): return 1 - p.correct.mean()\ndef thief(p): return {'accuracy': 1}\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    found = measure(replace(RANDOM, settings=MetricSettings(functions={"err": "mine.wrong"})), "x")
    assert found["err"] == 1 - found["accuracy_x"]
    with pytest.raises(MedqaError, match="a name of its own"):
        measure(replace(RANDOM, settings=MetricSettings(functions={"t": "mine.thief"})), "x")
