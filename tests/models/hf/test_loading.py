import json
import shutil
from pathlib import Path

import numpy as np
import peft
import pytest
import safetensors.torch
import torch
import transformers
from helpers import cli, open_model, run, scores
from services import free_port
from tiny_models import make_network, make_tokenizer, mean_vector, save_model

from medqa_exp import MedqaError, evaluate
from medqa_exp.models.hf import loading
from medqa_exp.models.hf.backend import _loaded


@pytest.mark.parametrize(
    ("kind", "window", "can_score"),
    [
        ("gpt2", 1024, True),
        ("bloom", None, True),
        ("bert", 1024, False),
        ("roberta", 1022, False),
        ("mpnet", 1022, False),
        ("t5", None, False),
    ],
)
def test_the_window_and_the_capabilities(tiny, kind, window, can_score):
    model = open_model(tiny(kind), max_length=5000 if window else None)
    assert (model.info.window, not model.info.lacks) == (window, can_score)
    embedded = model.embed(["word " * 600])
    assert (embedded.vectors.shape, embedded.truncated) == ((1, 32), [bool(window)])


def edit_weights(folder, edit):
    path = next(Path(folder).glob("*.safetensors"))
    safetensors.torch.save_file(edit(safetensors.torch.load(path.read_bytes())), path)


def test_a_skip_is_known_before_the_weights_load(tiny):
    shutil.copytree(tiny("bert"), "encoder", ignore=shutil.ignore_patterns("*.safetensors"))
    with pytest.raises(MedqaError, match=r"skipped.*score\.options.*encoder"):
        run("encoder")
    with pytest.raises(MedqaError, match=r"skipped.*no chat template"):
        run(tiny(), prompt="chat")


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


def lora(network, base, **settings):
    adapted = peft.get_peft_model(network, peft.LoraConfig(init_lora_weights=False, **settings))
    adapted.peft_config["default"].base_model_name_or_path = str(base)
    adapted.save_pretrained("adapter", save_embedding_layers=False)
    return adapted.eval()


def test_a_lora_adapter_loads_on_its_base(tiny):
    lora(
        make_network("llama"), tiny("llama"), task_type="CAUSAL_LM"
    ).merge_and_unload().save_pretrained("merged")
    make_tokenizer("pieces").save_pretrained("merged")
    adapted = scores(run("adapter"))
    np.testing.assert_allclose(adapted, scores(run("merged")), atol=1e-4)
    assert not np.allclose(adapted, scores(run(tiny("llama"))), atol=1e-2)
    edit_weights("adapter", lambda x: {k: v for k, v in x.items() if "layers.1" not in k})
    with pytest.raises(MedqaError, match="missing adapter keys"):
        run("adapter")


def test_an_adapter_trained_under_a_classifier(tiny):
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(tiny("bert"))
    lora(classifier, tiny("bert"), task_type="SEQ_CLS")
    expected = mean_vector(classifier, make_tokenizer("both")("A text")["input_ids"])
    np.testing.assert_allclose(
        open_model("adapter").embed(["A text"]).vectors[0], expected, atol=1e-4
    )


def test_a_model_with_its_own_code_needs_consent(tiny):
    config = Path(shutil.copytree(tiny(), "custom"), "config.json")
    own = {"model_type": "custom", "auto_map": {"AutoConfig": "code.Config"}}
    config.write_text(json.dumps(json.loads(config.read_text()) | own))
    Path("custom/code.py").write_text("open('ran', 'w')")
    with pytest.raises(MedqaError, match=r"model\.trust_remote_code=true"):
        run("custom")
    assert not Path("ran").exists()


def test_one_model_is_held_at_a_time_and_loaded_once(tiny):
    run(tiny())
    [first] = _loaded.values()
    run(tiny(), "probe")
    assert list(_loaded.values()) == [first]
    run(tiny("llama"))
    assert len(_loaded) == 1
    assert first not in _loaded.values()


def test_workers_take_the_gpus_in_turn(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("MEDQA_WORKER", "3")
    assert loading.choose_device("auto") == "cuda:1"
    with pytest.raises(MedqaError, match="not available"):
        loading.choose_device("cuda:2")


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
