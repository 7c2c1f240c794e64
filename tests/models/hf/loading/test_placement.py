"""Precision, quantisation and offloading, against transformers' own."""

import os
import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
import transformers
from helpers import briefly, open_model, run, scores, smoke_exam
from tiny_models import (
    QUANTISABLE,
    Plain,
    edit_json,
    edit_weights,
    letters_prompt,
    make_network,
    make_tokenizer,
    save_model,
    slow_but,
)

from medqa_exp import MedqaError
from medqa_exp.models.hf import backend
from medqa_exp.models.hf.loading import placement
from medqa_exp.models.hf.loading.placement import Placement, is_offloaded

ON_DISK = {"model.embed_tokens": "cpu", "model.layers.0": "cpu", "model.rotary_emb": "cpu"}
ON_DISK |= dict.fromkeys(("model.layers.1", "model.norm", "lm_head"), "disk")
FEW = {"subset.n_test": 3, "subset.n_train": 4}


def plain_scores(folder, **options):
    plain = Plain(folder, **options)
    items = [one.item for one in smoke_exam().test]
    return np.array([plain.letters(letters_prompt(x.question, x.options)) for x in items])


def loaded():
    [(engine, _)] = backend._loaded.values()
    return engine


@pytest.fixture
def gpus(monkeypatch):
    """Two that are only said to be there."""
    monkeypatch.setattr(placement, "_gpus", lambda: ["cuda:0", "cuda:1"])
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: os.environ.get("CARD", "H100"))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))


def test_workers_take_the_gpus_in_turn_and_a_map_takes_all(gpus, monkeypatch):
    monkeypatch.setenv("MEDQA_WORKER", "3")
    assert Placement("auto", "auto", None, None).devices == ["cuda:1"]
    for device in ("auto", "cuda"):
        assert Placement(device, "auto", "auto", None).devices == ["cuda:0", "cuda:1"]
    monkeypatch.setattr("accelerate.utils.get_max_memory", lambda: {0: 5, 1: 6, "cpu": 7})
    for device, memory in {"cuda:1": {1: 6, "cpu": 7}, "cpu": {"cpu": 7}}.items():
        assert Placement(device, "auto", "auto", None).arguments("float32")["max_memory"] == memory
    assert Placement("auto", "auto", {"a": 1, "b": "cpu"}, None).devices == ["cuda:1"]
    for keys in (("cuda:2", "auto", None), ("auto", "auto", {"a": 2})):
        with pytest.raises(MedqaError, match="cuda:2 is not available"):
            Placement(*keys, None).hardware()


def without_weights(tiny, layers, dtype="bfloat16"):
    """Each layer has 202 million parameters."""
    folder = shutil.copytree(
        tiny("llama"), f"{layers}{dtype}", ignore=shutil.ignore_patterns("*.safetensors")
    )
    shape = {"hidden_size": 4096, "intermediate_size": 11008, "head_dim": 1024}
    edit_json(
        Path(folder, "config.json"),
        **shape,
        num_key_value_heads=4,
        num_hidden_layers=layers,
        dtype=dtype,
    )
    return folder


def test_auto_lowers_the_precision_only_for_a_large_model_on_a_gpu(tiny, gpus):
    small, large = without_weights(tiny, 4), without_weights(tiny, 5)
    assert open_model(small).info.dtype == "float32"
    assert open_model(large).info.dtype == "bfloat16"
    assert open_model(large, device="cpu").info.dtype == "float32"
    assert open_model(large, device_map="cpu").info.dtype == "float32"
    assert open_model(large, dtype="float32").info.dtype == "float32"
    assert open_model(without_weights(tiny, 5, "float16")).info.dtype == "float16"


def test_auto_takes_float16_on_an_older_card_unless_the_model_overflows_in_it(
    tiny, gpus, monkeypatch
):
    monkeypatch.setattr(
        torch.cuda, "get_device_capability", {"cuda:0": (8, 0), "cuda:1": (7, 5)}.get
    )
    large = without_weights(tiny, 5)
    assert open_model(large, device="cuda:0").info.dtype == "bfloat16"
    assert open_model(large, device="cuda:1").info.dtype == "float16"
    assert open_model(large, device_map="auto").info.dtype == "float16"
    assert open_model(large, device="cuda:1", dtype="bfloat16").info.dtype == "bfloat16"
    edit_json(Path(large, "config.json"), model_type="gemma", architectures=["GemmaForCausalLM"])
    assert open_model(large, device="cuda:1").info.dtype == "bfloat16"


def test_a_model_that_cannot_fit_is_told_so_before_its_weights_are_read(tiny):
    memory = psutil.virtual_memory().total + psutil.swap_memory().total
    folder = without_weights(tiny, layers := memory // (4 * 202_000_000) + 1)
    size = f"{(layers * 202_383_360 + 4_919_296) * 4 / 1e9:.1f} GB in float32"
    with pytest.raises(MedqaError, match=f"does not fit.*{size}.*device_map=auto.*quantization"):
        run(folder, overrides={"model.device": "cpu"})


def test_no_kernel_comes_from_the_hub(tiny):
    assert Plain(tiny("llama")).network.use_kernels  # transformers' default
    run(tiny("llama"))
    assert not loaded().network.use_kernels


def test_memory_that_runs_out_while_loading(monkeypatch):
    def load(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", load)
    with pytest.raises(MedqaError, match=r"does not fit.*device_map=auto"):
        run(save_model("model", seed=31))


@pytest.mark.parametrize(
    ("keys", "shared"),
    [({}, True), ({"model.dtype": "bfloat16"}, False), ({"model.quantization": "4bit"}, False)],
)
def test_only_float32_is_reused_on_another_kind_of_device(store, monkeypatch, keys, shared):
    folder = save_model("model", "llama", **QUANTISABLE)

    def again():
        return run(folder, overrides=keys | {"resume": True}, track=True)

    first = again()
    assert run(folder, overrides=keys).metrics["n_computed"] == 0
    monkeypatch.setattr(Placement, "hardware", lambda _: "another")
    assert run(folder, overrides=keys).metrics["n_computed"] == (0 if shared else 8)
    monkeypatch.setattr(Placement, "hardware", lambda _: "a third")
    monkeypatch.setattr("medqa_exp.tracking.resume.EarlierRuns.equal_to", lambda *_: None)
    assert (again().tags["engine"] == "resume") == shared
    assert again().tags["identity"] == first.tags["identity"]


def test_each_card_has_its_own_cache_keys(tiny, gpus, monkeypatch):
    one = open_model(tiny(), dtype="float16").info
    monkeypatch.setenv("CARD", "A100")
    assert open_model(tiny(), dtype="float16").info.libraries != one.libraries


@pytest.mark.parametrize("kind", slow_but(["llama", "gpt2", "gemma2", "bloom"], "llama"))
def test_bfloat16_is_no_further_from_float32_than_in_transformers(tiny, kind):
    exact, theirs = plain_scores(tiny(kind)), plain_scores(tiny(kind), dtype="bfloat16")
    ours = np.array(scores(run(tiny(kind), overrides={"model.dtype": "bfloat16"})))
    assert 0 < np.linalg.norm(ours - exact) < 1.3 * np.linalg.norm(theirs - exact)


@pytest.mark.slow
@pytest.mark.parametrize("device_map", [None, ON_DISK])
def test_half_precision_makes_no_false_tie(device_map):
    """The logits of A and B are 32 and 32.0078, which are one number in bfloat16."""
    network, tokenizer = make_network("llama"), make_tokenizer("bytes")
    a, b = (tokenizer.encode(x) for x in (" A", " B"))
    with torch.no_grad():
        for name, weight in network.named_parameters():
            weight.fill_("norm" in name or "embed" in name)
        network.lm_head.weight[a + b] = 1
        network.lm_head.weight[b, 0] += 2**-7
    network.save_pretrained("model")
    tokenizer.save_pretrained("model")
    assert (tied := plain_scores("model", dtype="bfloat16"))[0, 0] == tied[0, 1]
    keys = {"model.dtype": "bfloat16", "model.device_map": device_map}
    result = run("model", overrides=keys)
    np.testing.assert_allclose(scores(result), plain_scores("model"), atol=1e-4)
    assert (result.metrics["n_ties"], result.metrics["predicted_share_B"]) == (0, 1)
    assert {
        x["reply"]
        for x in run("model", "generate", keys | briefly("generate", max_new_tokens=1)).replies
    } == {" B"}


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["cloze", "probe", "generate"])
def test_a_device_map_changes_no_number(tiny, protocol):
    keys = FEW | briefly(protocol) | {"cache.enabled": False}
    expected = run(tiny("llama"), protocol, keys)
    for device_map, offloads in (("auto", False), ("cpu", False), (ON_DISK, True)):
        found = run(tiny("llama"), protocol, keys | {"model.device_map": device_map})
        assert is_offloaded(loaded().network) == offloads
        np.testing.assert_allclose(scores(found), scores(expected), atol=1e-3)
        assert found.replies == expected.replies
        added = {*found.warnings} - {*expected.warnings}
        assert ["offloaded" in x for x in added] == ([True] if offloads else [])
        for tag in ("identity", "engine"):
            assert found.tags[tag] == expected.tags[tag]


@pytest.mark.parametrize(
    ("device_map", "message"),
    [({"modle": "cpu"}, "names no layer with 'modle'"), ({"model": "cpu"}, "leaves out lm_head")],
)
def test_a_map_that_does_not_match_the_layers_is_refused(tiny, device_map, message):
    with pytest.raises(MedqaError, match=message):
        run(tiny("llama"), overrides={"model.device_map": device_map})


@pytest.mark.slow
def test_an_offloaded_encoder_decoder_keeps_its_own_head(tiny):
    keys = FEW | {"cache.enabled": False}
    found = run(tiny("t5"), overrides=keys | {"model.device_map": "disk"})
    np.testing.assert_allclose(scores(found), scores(run(tiny("t5"), overrides=keys)), atol=1e-3)


@pytest.mark.slow
def test_offloaded_weights_that_change_meanwhile_score_nothing(tiny):
    shutil.copytree(tiny("llama"), "model")
    keys = {"model.device_map": ON_DISK}
    run("model", overrides=keys | {"subset.n_test": 1})

    def overwrite(*_):
        edit_weights("model", lambda x: {name: 2 * weight for name, weight in x.items()})

    with (
        loaded().network.model.layers[0].register_forward_pre_hook(overwrite),
        pytest.raises(MedqaError, match="changed while it was being read"),
    ):
        run("model", overrides=keys)
    shutil.copytree(tiny("llama"), "model", dirs_exist_ok=True)
    backend._loaded.clear()
    assert run("model", overrides=keys).metrics["n_cached"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("bits", ["8bit", "4bit"])
def test_quantisation_when_loading_or_before(bits):
    save_model("model", "llama", **QUANTISABLE)
    config = transformers.BitsAndBytesConfig(**{f"load_in_{bits}": True}, bnb_4bit_quant_type="nf4")
    expected, whole = plain_scores("model", quantization_config=config), run("model")
    found = run("model", overrides={"model.quantization": bits})
    assert (found.tags["quantization"], found.tags["engine"]) == (bits, "shared")
    assert found.tags["identity"] != whole.tags["identity"]
    # 8-bit layers round their inputs too, and a last bit can tip that.
    gap, loss = (np.linalg.norm(x - expected) for x in (scores(found), scores(whole)))
    assert gap < loss * (0.6 if bits == "8bit" else 0.02)
    generated = run("model", "generate", FEW | briefly("generate") | {"model.quantization": bits})
    assert generated.tags["engine"] == "merged"

    plain = Plain("model", quantization_config=config)
    for part in (plain.network, plain.tokenizer):
        part.save_pretrained("saved")
    saved = run("saved")
    np.testing.assert_allclose(scores(saved), scores(found), atol=1e-4)
    assert (saved.tags["quantization"], saved.warnings) == ("bitsandbytes", found.warnings)
    with pytest.raises(MedqaError, match="already quantised, with bitsandbytes"):
        run("saved", overrides={"model.quantization": bits})


def test_quantisation_without_its_extra(tiny, monkeypatch):
    monkeypatch.setattr(transformers.utils, "is_bitsandbytes_available", lambda: False)
    with pytest.raises(MedqaError, match=r"pip install '\.\[quantization\]'"):
        run(tiny("gpt2", 32), overrides={"model.quantization": "8bit"})


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "protocol"), [("llama", "zero_shot"), ("gpt_neo", "generate")])
def test_batch_tokens_bounds_every_pass_and_moves_no_number(tiny, kind, protocol):
    keys = briefly(protocol, max_new_tokens=2) | {"cache.enabled": False}
    expected, sizes = run(tiny(kind), protocol, keys), []
    with (
        loaded()
        .network.get_input_embeddings()
        .register_forward_pre_hook(lambda _, x: sizes.append(x[0].numel()))
    ):
        found = run(tiny(kind), protocol, keys | {"model.batch_tokens": 500})
        assert 250 < max(sizes) <= 500
        run(tiny(kind), protocol, keys)
        assert max(sizes) > 500
    np.testing.assert_allclose(scores(found), scores(expected), atol=1e-4)
    assert found.tags["identity"] == expected.tags["identity"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"quantization": "3bit"}, "8bit, 4bit or null"),
        ({"quantization": 4}, "8bit, 4bit or null"),
        ({"batch_tokens": 0}, "1 or more"),
        ({"device_map": "everywhere"}, "auto, balanced"),
        ({"device_map": ["cpu"]}, "auto, balanced"),
        ({"device_map": {}}, "auto, balanced"),
        ({"device_map": {"model": "gpu"}}, "a mapping from layers"),
        ({"device_map": "cpu", "device": "cuda"}, "auto when model.device_map names devices"),
    ],
)
def test_a_mistaken_key(tiny, keys, message):
    with pytest.raises(MedqaError, match=message):
        open_model(tiny(), **keys)
