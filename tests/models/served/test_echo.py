"""Likelihoods from a scripted server that echoes a real network's."""

import re
from functools import partial

import numpy as np
import pytest
from helpers import run, scores
from scoring_servers import choosing, echoing
from scripted_server import ask, chat, error
from tiny_models import Plain

from medqa_exp import MedqaError


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "protocol"), [("gpt2", "zero_shot"), ("llama", "cloze"), ("llama", "few_shot")]
)
def test_likelihoods_equal_the_local_ones(served, tiny, kind, protocol):
    served.answer = echoing(Plain(tiny(kind)), offsets=kind == "gpt2")
    keys = {"protocol.shots": 1} if protocol == "few_shot" else {}
    found = ask(served, protocol, model_concurrency=1, subset_n_test=3, **keys)
    expected = run(tiny(kind), protocol, keys | {"subset.n_test": 3})
    np.testing.assert_allclose(scores(found), scores(expected), atol=1e-3)


@pytest.mark.parametrize("concurrency", [1, 8])
def test_letters_take_one_request_where_the_server_returns_chosen_tokens(served, tiny, concurrency):
    served.answer = choosing(Plain(tiny()))
    found = ask(served, "zero_shot", model_concurrency=concurrency, subset_n_test=8)
    expected = run(tiny(), "zero_shot", {"subset.n_test": 8})
    np.testing.assert_allclose(scores(found), scores(expected), atol=1e-4)
    # The trial, the first question's echoes, its letters' ids and their check, and the rest.
    assert len(served.bodies) == 2 + 5 + (4 + 1) + 7
    assert not found.tags.get("engine_reason")


def _strict(plain):
    def answer(body):
        is_plain = "return_tokens_as_token_ids" not in body
        return echoing(plain)(body) if is_plain else error(400, "Extra inputs are not permitted")

    return answer


@pytest.mark.parametrize(
    ("server", "why"),
    [
        (echoing, "does not return"),
        (_strict, "does not return"),
        (partial(choosing, change=lambda _, x: dict([*x.items()][:1])), "does not return"),
        (partial(choosing, change=lambda _, x: {k: v - 1 for k, v in x.items()}), "otherwise"),
    ],
    ids=["without ids", "strict", "ignores the list", "with a penalty"],
)
def test_other_servers_keep_their_echoes(served, tiny, server, why):
    served.answer = server(Plain(tiny()))
    found = ask(served, "zero_shot", subset_n_test=4)
    expected = run(tiny(), "zero_shot", {"subset.n_test": 4})
    np.testing.assert_allclose(scores(found), scores(expected), atol=1e-4)
    assert why in found.tags["engine_reason"]


def test_a_question_whose_letter_does_not_come_back_is_echoed(served, tiny):
    def forgetful(body, values):
        is_late = sum("logprob_token_ids" in x for x in served.bodies) == 3
        return values | ({f"token_id:{body['logprob_token_ids'][2]}": -9999.0} if is_late else {})

    served.answer = choosing(Plain(tiny()), forgetful)
    found = ask(served, "zero_shot", model_concurrency=1, subset_n_test=4)
    expected = run(tiny(), "zero_shot", {"subset.n_test": 4})
    np.testing.assert_allclose(scores(found), scores(expected), atol=1e-4)
    assert len(served.bodies) == 2 + 5 + 5 + 3 + 5


def test_letters_of_two_tokens_are_echoed(served, tiny):
    served.answer = choosing(plain := Plain(tiny("llama")))
    assert max(len(plain.tokens("Answer:", f" {x}")[1]) for x in "ABCD") == 2
    found = ask(served, "zero_shot", subset_n_test=3)
    expected = run(tiny("llama"), "zero_shot", {"subset.n_test": 3})
    np.testing.assert_allclose(scores(found), scores(expected), atol=1e-4)


@pytest.mark.parametrize(
    "answer",
    [
        {"choices": [{"text": " six", "logprobs": None}]},
        {"choices": [{"logprobs": {"content": [{"token": " six", "logprob": -1.0}]}}]},
        {"choices": [{"logprobs": {"tokens": [" six"], "token_logprobs": [-1.0]}}]},
        error(400, "echo and logprobs cannot be combined"),
        error(404, "This is a chat model"),
    ],
)
def test_likelihoods_are_skipped_without_an_echo(served, answer):
    served.answer = lambda body: answer if "prompt" in body else chat("Hello")
    with pytest.raises(MedqaError, match=r"^skipped: m lacks score\.options: in a trial"):
        ask(served, "zero_shot")
    assert "Question" not in str(served.bodies)


def test_an_echo_that_is_one_token_short_is_skipped(served, tiny):
    """llama-cpp-python's, for a model without a start token: each value is its neighbour's."""

    def shifted(body, honest=echoing(Plain(tiny()))):  # noqa: B008
        logprobs = (answer := honest(body))["choices"][0]["logprobs"]
        del logprobs["tokens"][-1], logprobs["token_logprobs"][1]
        return answer

    served.answer = shifted
    with pytest.raises(MedqaError, match=r"^skipped: .*in a trial"):
        ask(served, "zero_shot")


def test_no_score_is_made_up(served, tiny):
    honest = served.answer = echoing(Plain(tiny()))
    for prompt, why in (("trailing_space", "spans"), ("chat", "chat turns")):
        with pytest.raises(MedqaError, match=f"^skipped: .*{why}"):
            ask(served, "zero_shot", prompt=prompt, model_concurrency=1)

    def without_d(body):
        answer = honest(body)
        if re.search(": D$", body["prompt"]):
            answer["choices"][0]["logprobs"]["token_logprobs"][-2] = -9999.0
        return answer

    served.answer = without_d
    with pytest.raises(MedqaError, match=r"^failed: .*did not return"):
        ask(served, "zero_shot", model_concurrency=1)


def test_a_question_that_is_too_long_or_filtered_is_named(served, tiny):
    honest = echoing(Plain(tiny()))
    for refusal, fix in (
        (error(400, "The input is longer than the model's context length"), "longer context"),
        (error(400, "No.", code="content_filter"), "filter refused"),
    ):
        served.answer = lambda x, no=refusal: no if "Question" in x["prompt"] else honest(x)
        with pytest.raises(MedqaError, match=f"^failed: For demo-test-0030, .*{fix}"):
            ask(served, "cloze", model_concurrency=1)


def test_likelihoods_of_two_models(served, tiny):
    honest = echoing(Plain(tiny()))
    served.answer = lambda x: honest(x) | {"model": "old" if len(served.bodies) < 12 else "new"}
    with pytest.raises(MedqaError, match="come from new and old"):
        ask(served, "zero_shot", model_concurrency=1)
