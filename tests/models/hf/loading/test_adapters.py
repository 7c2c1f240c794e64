"""Adapters against peft's own unmerged model."""

import shutil
import sys
from functools import cache
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers
from helpers import open_model, run, scores, smoke_exam
from tiny_models import (
    QUANTISABLE,
    edit_json,
    edit_weights,
    letters_prompt,
    log_probs,
    make_tokenizer,
    mean_vector,
    save_model,
)

from medqa_exp import MedqaError

pytestmark = pytest.mark.slow  # each test saves and loads models
TOKENIZER = make_tokenizer("pieces")


def tuned(config=None, *, tied=False, added=0, embeddings="auto", dtype="float32", **lora):
    """A trained adapter in `adapter`, on a base in `base`."""
    save_model("base", "llama", tie_word_embeddings=tied, **QUANTISABLE)
    network = transformers.AutoModelForCausalLM.from_pretrained("base", dtype=dtype)
    if added:
        network.resize_token_embeddings(600 + added, mean_resizing=False)
    adapted = peft.get_peft_model(network, config or peft.LoraConfig(task_type="CAUSAL_LM", **lora))
    for weight in adapted.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    adapted.save_pretrained("adapter", save_embedding_layers=embeddings)
    return adapted.eval()


def check(folder, network, **overrides):
    expected = []
    for one in smoke_exam().test[:2]:
        context = letters_prompt(one.item.question, one.item.options)
        head, *wholes = TOKENIZER([context, *(f"{context} {x}" for x in "ABCD")])["input_ids"]
        expected.append(log_probs(network, [(head, whole[len(head) :]) for whole in wholes]))
    found = scores(run(folder, overrides={"subset.n_test": 2} | overrides))
    np.testing.assert_allclose(found, expected, atol=1e-3)
    return found


@pytest.mark.parametrize(
    ("kind", "trained_as"),
    [
        ("t5", "T5ForConditionalGeneration"),
        ("t5", "T5EncoderModel"),
        ("llava", "LlavaForConditionalGeneration"),
    ],
)
def test_an_adapter_of_an_encoder_decoder_or_a_vision_model(tiny, kind, trained_as):
    config = peft.LoraConfig(target_modules=["v", "v_proj"], init_lora_weights=False)
    network = getattr(transformers, trained_as).from_pretrained(tiny(kind))
    peft.get_peft_model(network, config).eval().save_pretrained("adapter")
    model = open_model("adapter")
    ids = model.backend.windowed.tokenizer.encode("Which is most likely?")
    np.testing.assert_allclose(
        model.embed(["Which is most likely?"]).vectors[0], mean_vector(network, ids), atol=1e-4
    )


def test_an_adapter_on_an_offloaded_base_is_refused():
    tuned()
    device_map = dict.fromkeys(("model.embed_tokens", "model.rotary_emb", "model.layers.0"), "cpu")
    device_map |= dict.fromkeys(("model.layers.1", "model.norm", "lm_head"), "disk")
    with pytest.raises(MedqaError, match=r"device_map offloads.*merge the adapter"):
        run("adapter", overrides={"model.device_map": device_map})


def test_an_adapter_on_a_quantised_base():
    tuned()
    config = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    base = transformers.AutoModelForCausalLM.from_pretrained("base", quantization_config=config)
    check(
        "adapter", peft.PeftModel.from_pretrained(base, "adapter"), **{"model.quantization": "4bit"}
    )


@pytest.fixture(scope="module")
def base_scores():
    """The scores of the base that `tuned` has just saved, which depends only on `tied`."""
    return cache(lambda _tied: scores(run("base", overrides={"subset.n_test": 2})))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"tied": True, "target_modules": ["q_proj", "lm_head"]},
        {"tied": True, "target_modules": ["embed_tokens"]},
        {"tied": True, "target_modules": ["embed_tokens", "lm_head"], "embeddings": False},
        {"tied": True, "modules_to_save": ["lm_head"]},
        {"tied": True, "trainable_token_indices": list(range(4, 300))},
        {"target_modules": ["lm_head"]},
        {"target_modules": "all-linear", "use_dora": True},
        {"added": 1},
        {"added": 8, "tied": True, "modules_to_save": ["embed_tokens", "lm_head"]},
        {"added": 2, "target_modules": ["embed_tokens", "lm_head"]},
        {"added": 2, "tied": True, "trainable_token_indices": [600, 601]},
        {"config": peft.IA3Config(task_type="CAUSAL_LM")},
    ],
    ids=str,
)
def test_an_adapter_scores_as_peft_does(settings, base_scores):
    found = check("adapter", tuned(**settings))
    assert not np.allclose(found, base_scores(settings.get("tied", False)), atol=1e-2)


def test_an_adapter_trained_under_a_classifier(tiny):
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(tiny("bert"))
    config = peft.LoraConfig(init_lora_weights=False, task_type="SEQ_CLS")
    peft.get_peft_model(classifier, config).eval().save_pretrained("adapter")
    expected = mean_vector(classifier, make_tokenizer("both")("A text")["input_ids"])
    [vector] = open_model("adapter").embed(["A text"]).vectors
    np.testing.assert_allclose(vector, expected, atol=1e-4)


def test_an_adapter_that_does_not_fit_its_config_is_refused():
    tuned(target_modules=["q_proj", "v_proj"])
    shutil.copytree("adapter", "fewer")
    edit_json("fewer/adapter_config.json", target_modules=["q_proj"])
    with pytest.raises(MedqaError, match=r"unused, such as .*v_proj\.lora_A"):
        run("fewer")
    edit_weights("adapter", lambda x: {k: v for k, v in x.items() if "layers.1" not in k})
    with pytest.raises(MedqaError, match="missing adapter keys"):
        run("adapter")


def test_added_tokens_without_their_output_rows_are_refused():
    tuned(added=2)
    edit_weights("adapter", lambda x: {k: v for k, v in x.items() if "lm_head" not in k})
    with pytest.raises(MedqaError, match="save_embedding_layers"):
        run("adapter")


@pytest.mark.parametrize(
    "config",
    [
        peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2),
        peft.LoraConfig(task_type="CAUSAL_LM", alora_invocation_tokens=[5, 6]),
    ],
)
def test_an_adapter_that_needs_pefts_own_forward_pass_is_refused(config):
    tuned(config)
    with pytest.raises(MedqaError, match="soft prompt, or switches"):
        run("adapter")


def test_a_base_that_has_moved():
    network = tuned()
    before = run("adapter").tags["identity"]
    Path("base").rename("moved")
    edit = {"model.base": "moved"}
    assert run("adapter", overrides=edit).tags["identity"] == before
    check("adapter", network, **edit)
    with pytest.raises(MedqaError, match="is no adapter"):
        run("moved", overrides=edit)
    edit_json("adapter/adapter_config.json", base_model_name_or_path="./base")
    with pytest.raises(MedqaError, match=r"no folder.*set model\.base"):
        run("adapter")


def test_weights_and_an_adapter_in_one_folder(monkeypatch):
    network = tuned()
    for name in ("both", "merged"):
        shutil.copytree("base", name)
        shutil.copytree("adapter", name, dirs_exist_ok=True)
    with monkeypatch.context() as patch, pytest.raises(MedqaError, match=r"pip install '.\[peft"):
        patch.setitem(sys.modules, "peft", None)
        run("both")
    check("both", network)  # its weights are its base's, so there is one reading

    merged = peft.AutoPeftModelForCausalLM.from_pretrained("adapter").merge_and_unload()
    merged.save_pretrained("merged")
    with pytest.raises(MedqaError, match=r"model\.base=merged.*model\.base=base"):
        run("merged")
    check("merged", network, **{"model.base": "base"})
    check("merged", peft.PeftModel.from_pretrained(merged, "adapter"), **{"model.base": "merged"})

    edit_json("adapter/adapter_config.json", base_model_name_or_path="both")
    with pytest.raises(MedqaError, match="an adapter of its own"):
        run("adapter")
