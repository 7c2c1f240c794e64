"""`protocol.confidence`, and the other sources of an answer's confidence."""

import numpy as np
import pytest
from examinees import case_in, exam
from helpers import run, scores
from scipy.special import softmax
from scripted_server import chat, scripted
from sklearn.metrics import roc_auc_score
from studies import board_of

from medqa_exp import evaluate
from medqa_exp.reading.confidence import stated_confidence


def asked(answer, n=40, prompt="reference", **keys):
    with scripted(answer) as server:
        settings = {"model.id": "m", "model.base_url": server.url} | exam(n)
        settings |= {f"protocol.{key}": value for key, value in keys.items()}
        groups = {"dataset": "files", "subset": "full", "metric": "full", "prompt": prompt}
        result = evaluate("openai", "generate", overrides=settings, track=False, **groups)
    return result, server.bodies


def by_case(result, key):
    return [x[key] for x in sorted(result.predictions, key=lambda line: line["item_id"])]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("B\nConfidence: 85", 0.85),
        ("B\n**Confidence:** 85%", 0.85),
        ("B. Confidence (0-100): 7", 0.07),
        ("B\nConfidence: 0.85", 0.85),
        ("B\nConfidence: 1", 0.01),
        ("B\nconfidence: 92,5 %", 0.925),
        ("B\nConfidence: 8/10", 0.8),
        ('{"answer": "B", "confidence": 60}', 0.6),
        ("I am 70% sure that it is B.", 0.7),
        ("B, 85", 0.85),
        ("Confidence: 40. No, B. Confidence: 90", 0.9),
        ("B\nConfidence: 85%\n\nI can't be 100% sure without a biopsy.", 0.85),
        *[(f"B\nConfidence: {x}", 0.85) for x in ("High (85%)", "approximately 85%", "[85]")],
        *[(f"B\nConfidence{x}", 0.85) for x in (r": \boxed{85}", r": $85\%$", " - 85", "\uff1a85")],
        ("B. My confidence in this answer is 85%", 0.85),
        ("B, with 85% confidence", 0.85),
        ("B <confidence>85</confidence>", 0.85),
        ("Answer: B (85%)", 0.85),
        ("B, though no test is 100% certain.", None),
        ("B\nConfidence: -5", None),
        ("B\nConfidence: 80-90", None),
        ("B\nConfidence: 250", None),
        ("B\nConfidence: high", None),
        ("B, as the 95% confidence interval is 2 to 4", None),
    ],
)
def test_the_stated_number(reply, expected):
    assert stated_confidence(reply, cut_off=False)[0] == pytest.approx(expected)


def test_a_number_that_the_limit_may_have_cut_is_no_confidence():
    assert stated_confidence("B\nConfidence: 8", cut_off=True) == (None, "B")


def test_a_stated_confidence_reaches_the_metrics_and_the_report():
    def answer(body):
        case = case_in(body)
        if case % 10 == 0:
            return chat("I don't know." if case else "Abstain\nConfidence: 0")
        letter = "ABCD"[(case + (case % 3 == 0)) % 4]
        return chat(letter if case == 1 else f"{letter}\nConfidence: {90 if case % 6 else 50}")

    result, bodies = asked(answer, confidence=True)
    assert all("from 0 to 100" in body["messages"][0]["content"] for body in bodies)
    expected = [None if x % 10 == 0 or x == 1 else 0.9 if x % 6 else 0.5 for x in range(40)]
    assert by_case(result, "confidence") == expected
    right, sure = zip(*((n % 3 > 0, x) for n, x in enumerate(expected) if x), strict=True)
    wanted = {"n_declined": 4, "accuracy": 24 / 40, "accuracy_answered": 24 / 36}
    wanted |= {"n_with_confidence": 35, "confidence_auroc": roc_auc_score(right, sure)}
    assert {name: result.metrics[name] for name in wanted} == pytest.approx(wanted)
    assert "1 of 36 answers state no confidence." in result.warnings
    assert "prompt=numbers" not in " ".join(result.warnings)
    board = board_of(result)
    [found] = board["confidence"]
    assert (found["source"], found["coverage"]) == ("stated", 0.9)
    assert [found[x] for x in ("auroc", "aurc", "ece")] == pytest.approx(
        [result.metrics[x] for x in ("confidence_auroc", "aurc", "ece")]
    )
    assert "declines 10% of the questions" in board["headline"]
    assert "right on 0.667 of those that it answers" in board["headline"]


def test_the_confidence_is_never_taken_for_a_numbered_option():
    result, _ = asked(lambda _: chat("2\nConfidence: 3"), 4, "numbers", confidence=True)
    assert {(x["prediction"], x["confidence"]) for x in result.predictions} == {("B", 0.03)}


def test_unless_it_is_asked_for_one_reply_has_none_and_votes_have_their_share():
    result, bodies = asked(lambda _: chat("B\nConfidence: 85"), 4)
    assert "onfidence" not in str([bodies, result.predictions, result.metrics])
    result, _ = asked(lambda body: chat("AB"[body["seed"] % 2]), samples=5)
    votes = by_case(result, "votes")
    assert by_case(result, "confidence") == [max(map(x.count, "AB")) / 5 for x in votes]
    assert board_of(result)["confidence"][0]["source"] == "vote share"


def test_a_scored_option_has_its_probability_and_a_probes_margin_is_none(tiny):
    result = run(tiny(), metric="full")
    expected = softmax(np.array(scores(result)), axis=1).max(axis=1)
    assert [line["confidence"] for line in result.predictions] == pytest.approx(expected)
    probe = run(tiny(), "probe", metric="full")
    assert ("aurc" in result.metrics, "aurc" in probe.metrics) == (True, False)
    assert board_of(probe)["confidence"] == []


def test_a_real_models_saved_confidences(shared, monkeypatch):
    monkeypatch.setenv("MEDQA_DATA_DIR", str(shared / "data/medqa"))
    file = {"model.id": shared / "data/confidence/mistral-7b.csv"}
    result = evaluate(
        "saved", "generate", subset="full", metric="full", overrides=file, track=False
    )
    right = [x["answer"] == x["prediction"] for x in result.predictions]
    area = roc_auc_score(right, [x["confidence"] for x in result.predictions])
    assert (sum(right), round(area, 3)) == (628, 0.674)
    assert result.metrics["confidence_auroc"] == pytest.approx(area)
