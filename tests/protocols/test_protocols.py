"""Each protocol against a plain computation, item by item."""

import numpy as np
import pytest
import torch
from helpers import DEMO, read_jsonl, run, scores, smoke_exam, write_jsonl
from scipy.optimize import minimize
from scipy.special import expit, softmax
from tiny_models import (
    Plain,
    letters_prompt,
    make_network,
    make_tokenizer,
    mean_vector,
    save_always_a,
)

from medqa_exp import MedqaError
from medqa_exp.extend import Likelihoods
from medqa_exp.protocols.zero_shot import letter_scores

PROTOCOLS = ["zero_shot", "few_shot", "cloze", "rotated", "probe"]


@pytest.fixture(scope="module")
def exam():
    return smoke_exam()


@pytest.fixture(params=["gpt2", "llama"])
def model(request, tiny):
    return tiny(request.param), Plain(tiny(request.param))


def prompt_of(question):
    return letters_prompt(question.item.question, question.item.options)


def solved(questions):
    return "".join(f"{prompt_of(one)} {'ABCD'[one.answer]}\n\n" for one in questions)


def test_zero_shot(model, exam):
    folder, plain = model
    expected = [plain.letters(prompt_of(one)) for one in exam.test]
    np.testing.assert_allclose(scores(run(folder)), expected, atol=1e-3)


def test_a_long_prompt_loses_its_start(tiny, exam):
    from tiny_models import log_prob

    plain, result = Plain(tiny()), run(tiny(), overrides={"model.max_length": 20})
    pairs = [plain.tokens(prompt_of(one), " B") for one in exam.test]
    expected = [log_prob(plain.network, head[-20:], tail) for head, tail in pairs]
    np.testing.assert_allclose(np.array(scores(result))[:, 1], expected, atol=1e-3)
    assert result.metrics["n_truncated"] == 8


def test_few_shot(model, exam):
    folder, plain = model
    result = run(folder, "few_shot", {"protocol.shots": 3})
    expected = [plain.letters(solved(exam.train[:3]) + prompt_of(one)) for one in exam.test]
    np.testing.assert_allclose(scores(result), expected, atol=1e-3)
    assert (result.metrics["n_train"], result.metrics["n_shots_dropped"]) == (3, 0)
    assert result.metrics["accuracy_few_shot"] == result.accuracy


def test_few_shot_drops_whole_examples_first(tiny, exam):
    plain, result = Plain(tiny()), run(tiny(), "few_shot", {"model.max_length": 400})
    for question, record in zip(exam.test, result.predictions, strict=True):
        texts = [solved(exam.train[n:5]) + prompt_of(question) for n in range(6)]
        fits = next(text for text in texts if len(plain.tokenizer(text)["input_ids"]) <= 400)
        assert 0 < record["shots"] == 5 - texts.index(fits) < 5
        np.testing.assert_allclose(record["scores"], plain.letters(fits), atol=1e-3)
    assert (result.metrics["n_shots_dropped"], result.metrics["n_truncated"]) == (8, 0)
    with pytest.raises(MedqaError, match="train subset has 16"):
        run(tiny(), "few_shot", {"protocol.shots": 17})


@pytest.mark.parametrize("normalize", ["chars", "none", "tokens", "pmi"])
def test_cloze(model, exam, normalize):
    folder, plain = model
    result = run(folder, "cloze", {"protocol.normalize": normalize}, metric="full")
    for question, record in zip(exam.test, result.predictions, strict=True):
        context = f"Question: {question.item.question}\nAnswer:"
        for place, option in enumerate(question.item.options):
            raw = plain.score(context, " " + option)
            expected = {
                "chars": raw / len(option),
                "none": raw,
                "tokens": raw / len(plain.tokens(context, " " + option)[1]),
                "pmi": raw - plain.score("Answer:", " " + option),
            }
            assert record["raw_scores"][place] == pytest.approx(raw, abs=1e-3)
            assert record["scores"][place] == pytest.approx(expected[normalize], abs=1e-3)
    assert ("ece" in result.metrics) == (normalize == "none")


def test_rotated(tiny, exam):
    plain, result, picks = Plain(tiny()), run(tiny(), "rotated"), []
    for question, record in zip(exam.test, result.predictions, strict=True):
        options, by_shift = question.item.options, np.zeros((4, 4))
        for shift in range(4):
            order = [(shift + place) % 4 for place in range(4)]
            text = letters_prompt(question.item.question, [options[i] for i in order])
            by_shift[shift, order] = plain.letters(text)
        np.testing.assert_allclose(record["scores_per_shift"], by_shift, atol=1e-3)
        np.testing.assert_allclose(
            record["scores"], np.log(softmax(by_shift, 1).mean(0)), atol=1e-3
        )
        picks.append(by_shift.argmax(1))
    right = np.array(picks) == np.array([[one.answer] for one in exam.test])
    assert [result.metrics[f"accuracy_shift_{n}"] for n in range(4)] == list(right.mean(0))
    assert result.metrics["accuracy_shift_mean"] == right.mean()


def test_a_model_that_always_says_a():
    folder = save_always_a("always_a")
    with pytest.warns(UserWarning, match="100% of the predictions are A"):
        assert run(folder, metric="full", subset="full").metrics["chance_p_value"] == 1
    metrics = run(folder, "rotated", subset="full").metrics
    assert (metrics["accuracy_all_shifts"], metrics["shift_agreement"]) == (0, 0)
    assert (metrics["accuracy_shift_mean"], metrics["n_ties"]) == (0.25, 32)


def save_saying(folder, follows):
    """A GPT-2 that reads only the last token: `follows` gives each next token's probability."""
    network = make_network("gpt2", hidden_size=600, num_hidden_layers=1, tie_word_embeddings=False)
    ids, body = make_tokenizer("pieces").convert_tokens_to_ids, network.transformer
    with torch.no_grad():
        for weight in (*body.h.parameters(), body.wpe.weight):
            weight.zero_()
        body.wte.weight.copy_(torch.eye(600))
        wanted = torch.full((600, 600), -30.0)  # by last token, the next token's logit
        for token, chances in follows.items():
            wanted[ids(token), ids(list(chances))] = torch.tensor(list(chances.values())).log()
        states = body.ln_f(torch.eye(600))
        logits = wanted - wanted.mean(0)  # the norm removes what all tokens share
        body.ln_f.bias.fill_(1)
        network.lm_head.weight.copy_(
            (logits / (states[0, 0] - states[0, 1]) + wanted.mean(0) / 600).T
        )
    network.save_pretrained(folder)
    make_tokenizer("pieces").save_pretrained(folder)
    return folder


@pytest.mark.parametrize("protocol", ["zero_shot", "rotated"])
@pytest.mark.parametrize(("zero", "letter"), [(0.9, "J"), (0.2, "A")])
def test_option_ten_can_beat_option_one(protocol, zero, letter):
    follows = {"=": {"1": 0.8, "2": 0.2}, "1": {"0": zero, ".": 1 - zero}}
    row = {"question": "Which?", "options": list("abcdefghij"), "answer_idx": "J"}
    keys = {"dataset.test_file": write_jsonl("ten.jsonl", [row]), "prompt.marks": "numbers"}
    keys |= {"prompt.letters": "{options}=", "prompt.continuation": "{mark}"}
    [record] = run(save_saying("model", follows), protocol, keys, dataset="files").predictions
    chances = np.exp(record.get("scores_per_shift", [record["scores"]])[0])
    np.testing.assert_allclose(chances[[0, 1, 9]], [0.8 * (1 - zero), 0.2, 0.8 * zero], atol=1e-3)
    assert ("ABCDEFGHIJ"[chances.argmax()], record["letter_mass"]) == (
        letter,
        pytest.approx(1, abs=1e-3),
    )


def test_only_the_next_longer_continuation_is_taken_off():
    chain = Likelihoods(
        list(np.log([0.5, 0.3, 0.1, 0.1])), [1, 2, 3, 2], nested=[(0, 1), (0, 2), (1, 2), (0, 3)]
    )
    np.testing.assert_allclose(np.exp(letter_scores(chain)), [0.1, 0.2, 0.1, 0.1])


def test_a_plain_cloze_sum_that_dooms_an_option_is_warned_of(tiny):
    row = {"question": "Which?", "options": ["Aspirin", "Aspirin and heparin"], "answer": "B"}
    keys = {"dataset.test_file": write_jsonl("x.jsonl", [row]), "protocol.normalize": "none"}
    with pytest.warns(UserWarning, match="In 1 questions one option begins another"):
        run(tiny(), "cloze", keys, dataset="files")


def test_probe(tiny, exam):
    plain = Plain(tiny())

    def vectors(questions):
        texts = [f"{x.item.question}\nAnswer: {o}" for x in questions for o in x.item.options]
        return np.array(
            [mean_vector(plain.network, plain.tokenizer(x)["input_ids"]) for x in texts]
        )

    train, test = vectors(exam.train).astype(float), vectors(exam.test)
    right = np.eye(4)[[one.answer for one in exam.train]].ravel()
    x = (train - train.mean(0)) / train.std(0)

    def loss(w):
        z = x @ w[1:] + w[0]
        value = 0.5 * (np.logaddexp(0, z) - right * z).sum() + w[1:] @ w[1:] / 2
        error = 0.5 * (expit(z) - right)
        return value, np.r_[error.sum(), x.T @ error + w[1:]]

    w = minimize(loss, np.zeros(33), jac=True, tol=1e-10).x
    expected = ((test - train.mean(0)) / train.std(0) @ w[1:] + w[0]).reshape(-1, 4)
    np.testing.assert_allclose(
        scores(run(tiny(), "probe", {"protocol.C": 0.5})), expected, atol=1e-3
    )


@pytest.mark.parametrize("kind", ["gpt2", "bert"])
def test_pairs_that_truncation_makes_equal_tie_exactly(tiny, kind):
    with pytest.warns(UserWarning, match="8 test questions were truncated"):
        result = run(tiny(kind), "probe", {"model.max_length": 20})
    assert (result.metrics["n_ties"], result.metrics["predicted_share_A"]) == (8, 1)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_test_answers_change_no_score(tiny, protocol):
    records = read_jsonl(DEMO / "test.jsonl")
    write_jsonl("moved.jsonl", [x | {"answer_idx": "D", "answer": None} for x in records])
    first = run(tiny(), protocol, {"cache.enabled": False})
    second = run(tiny(), protocol, {"cache.enabled": False, "dataset.test_file": "moved.jsonl"})
    assert first.tags["items_fingerprint"] != second.tags["items_fingerprint"]
    assert [x | {"answer": "D"} for x in first.predictions] == second.predictions


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_questions_with_different_numbers_of_options(tiny, protocol):
    files = {}
    for split in ("test", "train"):
        options = [[f"drug {i}" for i in range(count)] for count in (2, 5, 10, 2, 5, 10)]
        rows = [
            {"question": f"{split} {n}?", "options": x, "answer": "B"}
            for n, x in enumerate(options)
        ]
        files[f"dataset.{split}_file"] = write_jsonl(f"{split}.jsonl", rows)
    result = run(tiny(), protocol, files, dataset="files", subset="full", metric="full")
    assert sorted(map(len, scores(result))) == [2, 2, 5, 5, 10, 10]
    assert result.metrics["baseline_chance"] == pytest.approx((1 / 2 + 1 / 5 + 1 / 10) / 3)
    assert sum(result.metrics[f"predicted_share_{x}"] for x in "ABCDEFGHIJ") == pytest.approx(1)
