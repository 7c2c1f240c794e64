"""Likelihoods from a scripted server that echoes a real network's."""

import re

import numpy as np
import pytest
import torch
from helpers import run, scores
from scripted_server import ask, chat, error
from tiny_models import Plain

from medqa_exp import MedqaError


def echoing(plain, offsets=True):
    """As vLLM answers, or without offsets as SGLang does, from a real network."""

    @torch.no_grad()
    def answer(body):
        ids = plain.tokenizer(body["prompt"])["input_ids"]
        log_probs = plain.network(torch.tensor([ids])).logits[0].log_softmax(-1)
        ids.append(log_probs[-1].argmax().item())
        tokens = [plain.tokenizer.decode([x]) for x in ids]
        values = [None, *(log_probs[i, x].item() for i, x in enumerate(ids[1:]))]
        places = np.cumsum([0, *map(len, tokens[:-1])]).tolist() if offsets else [-1] * len(ids)
        logprobs = {"tokens": tokens, "token_logprobs": values, "text_offset": places}
        return {"choices": [{"logprobs": logprobs}], "usage": {"completion_tokens": 1}}

    return answer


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
