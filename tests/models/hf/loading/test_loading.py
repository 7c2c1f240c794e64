import hashlib
import json
import re
import shutil
import threading
import time
from functools import cache
from pathlib import Path

import pytest
import torch
import transformers
from helpers import cli, open_model, run, scores, stored_runs
from services import free_port
from tiny_models import edit_json, edit_weights, make_network, make_tokenizer, save_model

from medqa_exp import MedqaError, evaluate
from medqa_exp.models.cache import Cache
from medqa_exp.models.hf.backend import _loaded
from medqa_exp.models.hf.loading.sources import find_source


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "window", "can_score"),
    [
        ("gpt2", 1024, True),
        ("bloom", None, True),
        ("bert", 1024, False),
        ("roberta", 1022, False),
        ("mpnet", 1022, False),
        ("t5", None, True),
        ("longt5", None, True),
        ("llama4_text", 1024, True),
        ("qwen2_5_vl", 1024, True),
    ],
)
def test_the_window_and_the_capabilities(tiny, kind, window, can_score):
    model = open_model(tiny(kind), max_length=5000 if window else None)
    assert (model.info.window, not model.info.lacks) == (window, can_score)
    embedded = model.embed(["word " * 600])
    assert (embedded.vectors.shape, embedded.truncated) == ((1, 32), [bool(window)])


def test_a_skip_is_known_before_the_weights_load(tiny):
    shutil.copytree(tiny("bert"), "encoder", ignore=shutil.ignore_patterns("*.safetensors"))
    with pytest.raises(MedqaError, match=r"skipped.*score\.options.*encoder"):
        run("encoder")
    with pytest.raises(MedqaError, match=r"skipped.*no chat template"):
        run(tiny(), prompt="chat")


@pytest.mark.slow
def test_random_layers_are_refused_but_a_missing_pooler_is_not(tiny):
    for name, lost in {"fine": "pooler", "broken": "layer.1"}.items():
        shutil.copytree(tiny("bert"), name)
        edit_weights(name, lambda x, lost=lost: {k: v for k, v in x.items() if lost not in k})
    assert scores(run("fine", "probe")) == scores(run(tiny("bert"), "probe"))
    with pytest.raises(MedqaError, match=r"randomly initialised.*layer\.1"):
        run("broken", "probe")


def test_a_score_that_is_not_finite_fails_the_run(tiny):
    shutil.copytree(tiny(), "hot")
    edit_weights("hot", lambda weights: {name: x * 1e4 for name, x in weights.items()})
    with pytest.raises(MedqaError, match="not finite in float16"):
        run("hot", overrides={"model.dtype": "float16"})


def test_a_missing_tokenizer(tiny):
    make_network("gpt2").save_pretrained("checkpoint-500")
    with pytest.raises(MedqaError, match=r"model\.tokenizer"):
        run("checkpoint-500")
    assert scores(run("checkpoint-500", overrides={"model.tokenizer": tiny()})) == scores(
        run(tiny())
    )
    save_model("small", vocab_size=100)
    with pytest.raises(MedqaError, match="ids beyond the 100"):
        run("small")


@pytest.mark.parametrize(
    ("saved", "config", "example"),
    [
        ({}, {"num_hidden_layers": 1}, r"layers\.1\."),
        ({"attention_bias": True}, {"attention_bias": False}, r"k_proj\.bias"),
        ({}, {"quantization_config": {"quant_method": "future"}}, "quantization method 'future'"),
    ],
)
@pytest.mark.parametrize("protocol", ["zero_shot", "probe"])
def test_a_config_that_describes_another_model_is_refused(saved, config, example, protocol):
    edit_json(Path(save_model("model", "llama", **saved), "config.json"), **config)
    with pytest.raises(MedqaError, match=f"failed.*{example}"):
        run("model", protocol)


@pytest.fixture(scope="module")
def llamas_scores(tiny):
    return cache(lambda: scores(run(tiny("llama"))))


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("model.layers.0.mlp.up_proj.weight_scale", "refused"),
        ("lm_head.bias", "refused"),
        ("model.embedding_norm.weight", "warned"),
        ("v_head.summary.weight", "fine"),
        ("model.layers.0.self_attn.rotary_emb.inv_freq", "fine"),
    ],
)
def test_an_unused_tensor(tiny, llamas_scores, name, outcome):
    edit_weights(shutil.copytree(tiny("llama"), "model"), lambda x: x | {name: torch.ones(600)})
    if outcome == "refused":
        with pytest.raises(MedqaError, match=f"leaves unused, such as {name}"):
            run("model")
    else:
        for result in (run("model"), run("model")):  # the second one loads nothing
            assert scores(result) == llamas_scores()
            assert (name in str(result.warnings)) == (outcome == "warned")


def test_a_debug_run_leaves_no_chatter_in_the_cache(monkeypatch):
    edit_weights(save_model("model", seed=21), lambda x: x | {"v_head.weight": torch.ones(3)})
    with monkeypatch.context() as patch:
        patch.setenv("MEDQA_DEBUG", "1")
        run("model")
    assert "LOAD REPORT" not in str(run("model").warnings)


def test_two_sets_of_weights_in_one_folder_are_refused(tiny):
    shutil.copytree(tiny(), "model")
    make_network("gpt2", seed=1).save_pretrained("model", max_shard_size="100KB")
    with pytest.raises(MedqaError, match="two sets of weights"):
        run("model")


def old_mistral(**changes):
    save_model("model", "mistral", vocab_size=100_700)
    edit_json("model/config.json", transformers_version="4.50.0")
    tokenizer = json.loads(Path("model/tokenizer.json").read_text())
    tokenizer["model"]["vocab"] |= {f"filler{n}": 600 + n for n in range(100_000)}
    edit_json("model/tokenizer.json", **tokenizer | changes)


@pytest.mark.slow
def test_mistrals_wrong_pattern_is_mended():
    split = {"type": "Split", "pattern": {"Regex": r"\w+|\W"}, "behavior": "Isolated"}
    as_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    steps = [split | {"invert": False}, as_bytes | {"use_regex": False}]
    old_mistral(pre_tokenizer={"type": "Sequence", "pretokenizers": steps})
    model = open_model("model")
    splitter = model.backend.windowed.tokenizer.backend_tokenizer.pre_tokenizer
    assert [word for word, _ in splitter.pre_tokenize_str("mmHg")] == ["mm", "Hg"]
    assert "fix_mistral_regex" in model.info.state  # so earlier scores are not reused


@pytest.mark.slow
def test_what_transformers_says_of_a_tokenizer_reaches_every_run():
    old_mistral()
    for _ in range(2):
        with pytest.warns(UserWarning, match="incorrect regex pattern"):
            run("model", overrides={"subset.n_test": 1})


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("xlnet", {"d_model": 32, "n_layer": 2, "n_head": 4, "d_head": 8, "d_inner": 48}),
        ("bert-generation", {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}),
        (
            "cpmant",
            {
                "hidden_size": 32,
                "num_hidden_layers": 2,
                "num_attention_heads": 4,
                "dim_head": 8,
                "dim_ff": 48,
            },
        ),
    ],
)
def test_a_model_that_sees_the_future_is_skipped(store, kind, settings):
    config = transformers.AutoConfig.for_model(kind, vocab_size=600, **settings)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained("model")
    make_tokenizer("bytes").save_pretrained("tokenizer")
    with pytest.raises(MedqaError, match=r"skipped.*later tokens"):
        run("model", overrides={"model.tokenizer": "tokenizer"}, track=True)
    assert stored_runs() == []


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_rounding_is_not_taken_for_a_view_of_the_future(tiny, dtype):
    assert run(tiny("mixtral"), overrides={"model.dtype": dtype}).status == "finished"


def test_a_model_with_its_own_code_needs_consent(tiny):
    shutil.copytree(tiny(), "custom")
    edit_json("custom/config.json", model_type="custom", auto_map={"AutoConfig": "code.Config"})
    Path("custom/code.py").write_text("open('ran', 'w')")
    with pytest.raises(MedqaError, match=r"model\.trust_remote_code=true"):
        run("custom")
    assert not Path("ran").exists()


@pytest.mark.slow
def test_large_files_are_hashed_side_by_side_to_the_same_fingerprint(monkeypatch):
    make_network("gpt2").save_pretrained("model", max_shard_size="100KB")
    make_tokenizer("bytes").save_pretrained("model")
    expected, together = open_model("model").info.revision, threading.Barrier(2, timeout=60)
    shutil.copytree("model", "copy")

    def slow(file, name, digest=hashlib.file_digest):
        if re.search("model-0000[12]", file.name):
            together.wait()
            time.sleep(1.1)
        return digest(file, name)

    monkeypatch.setattr(hashlib, "file_digest", slow)
    assert (
        find_source("model.id", "copy", None, root=Path(), cache=Cache(None)).revision == expected
    )


def test_one_model_is_held_at_a_time_and_loaded_once(tiny):
    run(tiny())
    [first] = _loaded.values()
    run(tiny(), "probe")
    assert list(_loaded.values()) == [first]
    run(tiny("llama"))
    assert len(_loaded) == 1
    assert first not in _loaded.values()


@pytest.mark.slow
def test_without_the_hub_a_downloaded_model_runs_and_another_fails(store):
    online = evaluate("minilm", "probe", dataset="demo", subset="smoke", track=False)
    grid = ["-m", "model=minilm", f"model.id=no/such-model,{online.model},./gone", "protocol=probe"]
    away = {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    grid += ["dataset=demo", "subset=smoke", "dataset.aliases=MedQA", "cache.dir=cache"]
    output = cli(*grid, env=away, status=1, fresh=True)
    assert "'no/such-model' is no local folder, and the hub" in output
    assert "there is no folder" in output
    assert f"{online.accuracy:.3f} [" in output
    assert "not_declared" in output
