"""Encoder-decoders and vision-language models, from their folders to their results."""

import numpy as np
import pytest
import torch
import transformers
from helpers import open_model, run, scores, smoke_exam
from tiny_models import (
    VISION,
    letters_prompt,
    log_probs,
    make_config,
    make_network,
    make_tokenizer,
    mean_vector,
)

from medqa_exp import MedqaError, evaluate
from medqa_exp.prompts import Prompt, ReplyRequest

pytestmark = pytest.mark.slow  # each test imports, saves and loads another architecture
TWO = {"subset.n_test": 2}


def items():
    return [one.item for one in smoke_exam().test[:2]]


@pytest.mark.parametrize("window", [None, 40])
@pytest.mark.parametrize("kind", ["t5", "bart"])
def test_an_encoder_reads_the_whole_context_and_its_decoder_each_option(tiny, kind, window):
    network, tokenizer, expected = make_network(kind), make_tokenizer("both"), []
    for item in items():
        start, *rest = tokenizer.encode(f"Question: {item.question}\nAnswer:")
        context = torch.tensor([[start, *rest[-((window or 9999) - 1) :]]])
        options = [tokenizer.encode(" " + x, add_special_tokens=False) for x in item.options]
        losses = [network(context, labels=torch.tensor([x])).loss.item() * len(x) for x in options]
        expected.append(-np.array(losses))
    result = run(tiny(kind), "cloze", TWO | {"model.max_length": window})
    np.testing.assert_allclose([x["raw_scores"] for x in result.predictions], expected, atol=1e-3)
    assert result.metrics["n_truncated"] == (2 if window else 0)


def test_an_encoder_decoder_writes_what_transformers_does(tiny):
    network, tokenizer = make_network("t5"), make_tokenizer("both")
    texts = [item.question for item in items()]
    replies = open_model(tiny("t5")).generate(
        [ReplyRequest(None, text, max_new_tokens=9) for text in texts]
    )
    for text, reply in zip(texts, replies, strict=True):
        [ids] = network.generate(torch.tensor([tokenizer.encode(text)]), max_new_tokens=9)
        assert reply.text == tokenizer.decode(ids, skip_special_tokens=True) != ""


def test_an_encoder_decoder_in_memory(tiny):
    groups = {"dataset": "demo", "subset": "smoke", "track": False}
    held = evaluate(make_network("t5").train(), tokenizer=make_tokenizer("both"), **groups)
    np.testing.assert_allclose(scores(held), scores(run(tiny("t5"))), atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "saved_as"),
    [
        ("t5", "T5EncoderModel"),
        ("t5", "T5Model"),
        ("longt5", "LongT5EncoderModel"),
        ("bart", "BartModel"),
    ],
)
def test_an_encoder_decoder_without_its_head_is_only_probed(kind, saved_as):
    network, tokenizer = (
        getattr(transformers, saved_as)(make_config(kind)).eval(),
        make_tokenizer("both"),
    )
    for part in (network, tokenizer):
        part.save_pretrained("model")
    expected = mean_vector(network, tokenizer.encode("Which is most likely?"))
    np.testing.assert_allclose(
        open_model("model").embed(["Which is most likely?"]).vectors[0], expected, atol=1e-4
    )
    with pytest.raises(MedqaError, match=r"skipped.*Use protocol=probe"):
        run("model")


def test_a_decoder_that_sees_the_future_is_skipped():
    network, groups = make_network("t5"), {"dataset": "demo", "subset": "smoke", "track": False}
    network.decoder.final_layer_norm.register_forward_hook(lambda _, __, y: y + y[:, -1:])
    with pytest.raises(MedqaError, match=r"skipped.*later tokens"):
        evaluate(network, tokenizer=make_tokenizer("both"), **groups)


@pytest.mark.parametrize("kind", VISION)
def test_a_vision_language_model_runs_on_text(tiny, kind):
    network, tokenizer, expected = make_network(kind), make_tokenizer("bytes"), []
    for item in items():
        context = tokenizer.encode(letters_prompt(item.question, item.options))
        expected.append(log_probs(network, [(context, tokenizer.encode(f" {x}")) for x in "ABCD"]))
    result = run(tiny(kind), overrides=TWO)
    np.testing.assert_allclose(scores(result), expected, atol=1e-3)
    assert result.tags["engine"] == ("plain" if kind == "llama4" else "shared")
    assert [x for x in result.warnings if "predictions are" not in x] == []
    text = Prompt().pairs(items()[0])[0]
    [vector] = open_model(tiny(kind)).embed([text]).vectors
    np.testing.assert_allclose(vector, mean_vector(network, tokenizer.encode(text)), atol=1e-4)


def test_the_plain_path_warns_where_sharing_would_save_much(tiny):
    def warnings(protocol):
        return [x for x in run(tiny("bloom"), protocol, TWO).warnings if "plain path" in x]

    [warning] = warnings("cloze")
    assert "times the tokens: sharing is not verified for BloomForCausalLM" in warning
    assert warnings("zero_shot") == []
