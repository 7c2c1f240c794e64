import random

import pytest
from helpers import smoke_exam
from tiny_models import make_tokenizer

from medqa_exp import MedqaError
from medqa_exp.models.hf.text.tokens import WindowedTokenizer
from medqa_exp.prompts import Request


def spelled(style, ids):
    tokens = make_tokenizer(style).convert_ids_to_tokens(list(map(int, ids)))
    return "".join(tokens).replace("Ġ", " ").replace("▁", " ").replace("Ċ", "\n")


@pytest.mark.parametrize("style", ["bytes", "pieces", "both"])
@pytest.mark.parametrize(
    "context", ["Answer:", "Answer: ", "Answer:\n", "Answer:\n\n", "The patie"]
)
def test_the_continuation_and_nothing_else_is_scored(style, context):
    continuations = ("A", " A", " D", "nt has", " (B)")
    encoded = WindowedTokenizer(make_tokenizer(style), None).request(
        Request(context, continuations)
    )
    start = "" if style == "bytes" else "<s> "
    for text, inputs, targets in zip(continuations, encoded.inputs, encoded.targets, strict=True):
        assert spelled(style, targets) == text
        assert spelled(style, [*inputs, targets[-1]]) == start + context + text


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize("window", [None, 8])
def test_the_start_token_appears_once(chat, window):
    request = Request("Which of these is most likely?", ("A",), chat=chat)
    encoded = WindowedTokenizer(make_tokenizer("pieces"), window).request(request)
    [ids] = encoded.inputs
    assert (ids[0], list(ids).count(2), encoded.truncated) == (2, 1, bool(window))
    assert spelled("pieces", ids).endswith("]\n" if chat else "?")
    assert window in (None, len(ids))


@pytest.mark.parametrize("style", ["bytes", "pieces", "both"])
def test_a_contexts_ending_decides_the_join_as_the_whole_text_does(style, monkeypatch):
    rng, words = random.Random(0), [*" ".join(x.item.question for x in smoke_exam().test).split()]
    words += ["\n", "  ", "7" * 200, "e" * 171, "é"]

    def text(most):
        return "".join(
            rng.choice(["", " ", " "]) + x for x in rng.choices(words, k=rng.randint(1, most))
        )

    def tokens():
        found = WindowedTokenizer(make_tokenizer(style), None).requests(requests)
        return [[x.tolist() for x in (*one.inputs, *one.targets)] for one in found]

    requests = [Request(text(90) + rng.choice(["", ":"]), (text(2), " A")) for _ in range(300)]
    found = tokens()
    monkeypatch.setattr("medqa_exp.models.hf.text.tokens._ENDING", 10**6)
    assert found == tokens()


def test_chat_examples_are_turns():
    request = Request("Q2", ("A",), examples=(("Q1", "B"),), chat=True, system="Be brief")
    assert WindowedTokenizer(make_tokenizer("pieces"), None).request(request).text == (
        "<s>[system]\nBe brief\n[user]\nQ1\n[assistant]\nB\n[user]\nQ2\n[assistant]\n"
    )


def test_a_pair_loses_its_end_and_keeps_its_special_tokens():
    [(ids, truncated)] = WindowedTokenizer(make_tokenizer("both"), 6).texts(
        ["Which of these is most likely?"]
    )
    assert (len(ids), truncated, ids[0], ids[-1]) == (6, True, 2, 3)
    assert spelled("both", ids).startswith("<s> Which")


def test_an_option_longer_than_the_window_is_refused():
    with pytest.raises(MedqaError, match="does not fit the window"):
        WindowedTokenizer(make_tokenizer("bytes"), 3).request(
            Request("Q", (" a long option text",))
        )
