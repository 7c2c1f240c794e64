"""Files that change under a run, and entries that an earlier release got wrong."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from helpers import run, scores, write_jsonl
from tiny_models import edit_json, make_network, make_tokenizer, save_model

from medqa_exp import MedqaError
from medqa_exp.models.cache import Cache
from medqa_exp.models.hf import backend
from medqa_exp.models.hf.loading import pretrained as loading

FRESH = {"cache.enabled": False}


@pytest.mark.parametrize("moment", ["HuggingFace._describe", "HuggingFace._engine"])
@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"])
def test_files_replaced_after_they_were_hashed(monkeypatch, moment, name):
    backend._loaded.clear()
    shutil.copytree(save_model("live", seed=11), "backup")
    make_tokenizer("both").save_pretrained(save_model("new", seed=12))
    original = getattr(backend.HuggingFace, method := moment.partition(".")[2])

    def swap_first(self):
        Path("new", name).replace(f"live/{name}")
        return original(self)

    with monkeypatch.context() as patch, pytest.raises(MedqaError, match="changed while"):
        patch.setattr(backend.HuggingFace, method, swap_first)
        run("live")
    assert scores(run("backup")) == scores(run("backup", overrides=FRESH))
    backend._loaded.clear()
    loading.load_tokenizer.cache_clear()
    assert scores(run("backup")) == scores(run("backup", overrides=FRESH))


@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin"])
def test_weights_overwritten_under_a_loaded_model(name):
    import torch

    for folder, seed in {"live": 13, "new": 14}.items():
        save_model(folder, "llama", seed)
        if name.endswith(".bin"):
            Path(folder, "model.safetensors").unlink()
            torch.save(make_network("llama", seed).state_dict(), Path(folder, name))
    before = run("live", overrides=FRESH)
    shutil.copytree("live", "backup")
    with Path("live", name).open("r+b") as file:
        file.write(Path("new", name).read_bytes())
    assert scores(run("backup")) == scores(before) != scores(run("live"))


def test_a_link_that_moves_on_does_not_change_the_run(tiny, monkeypatch):
    backend._loaded.clear()
    Path("latest").symlink_to(tiny())
    original = backend.HuggingFace._engine

    def move_first(self):
        Path("latest").unlink()
        Path("latest").symlink_to(tiny(seed=1))
        return original(self)

    with monkeypatch.context() as patch:
        patch.setattr(backend.HuggingFace, "_engine", move_first)
        found = run("latest")
    backend._loaded.clear()
    assert scores(found) == scores(run(tiny(), overrides=FRESH))


def test_shards_of_any_name_are_fingerprinted():
    import torch

    Path(save_model("model", "llama"), "model.safetensors").unlink()
    found = []
    for seed in (0, 1):
        weights = make_network("llama", seed).state_dict()
        torch.save(weights, "model/part.bin")
        index = {"metadata": {}, "weight_map": dict.fromkeys(weights, "part.bin")}
        Path("model/pytorch_model.bin.index.json").write_text(json.dumps(index))
        found.append(scores(run("model")))
    assert found[0] != found[1]


def as_the_release_wrote_them(poisoned=lambda _number: False):
    """Take the stamps off the cache's answers, and add 1 to the values of some."""
    with closing(sqlite3.connect("cache/cache-v1.sqlite")) as database:
        rows = database.execute(
            "SELECT key, value FROM entries WHERE substr(value, 1, 2) = x'5b7b'"
        )
        entries = {}
        for number, (key, value) in enumerate(rows):
            header, _, values = value.partition(b"\n")
            facts, dtype = json.loads(header)
            facts = {k: x for k, x in facts.items() if k not in ("mark", "nested")}
            values = np.frombuffer(values, dtype) + poisoned(number)
            entries[key] = json.dumps([facts, dtype]).encode() + b"\n" + values.tobytes()
    Cache(Path("cache")).put(entries)


@pytest.mark.parametrize("protocol", ["zero_shot", "probe"])
@pytest.mark.parametrize("poisoned", [lambda _: False, lambda number: number == 17])
def test_unstamped_entries_are_computed_again_and_then_hit(tiny, protocol, poisoned):
    before = run(tiny(), protocol, subset="full")
    as_the_release_wrote_them(poisoned)
    first, second = (run(tiny(), protocol, subset="full") for _ in range(2))
    assert scores(before) == scores(first) == scores(second)
    assert (first.metrics["n_cached"], second.metrics["n_computed"]) == (0, 0)


def test_unstamped_entries_of_a_model_that_is_now_refused_are_not_served(monkeypatch):
    edit_json(Path(save_model("cut", "llama"), "config.json"), num_hidden_layers=1)
    with monkeypatch.context() as patch:
        patch.setattr("medqa_exp.models.hf.loading.tensors.judge_unused", lambda *_: [])
        run("cut")
    backend._loaded.clear()
    as_the_release_wrote_them()
    with pytest.raises(MedqaError, match="leaves unused"):
        run("cut")


def test_unstamped_entries_learn_which_continuations_begin_others(tiny):
    rows = [
        {"question": f"{n}?", "options": list("abcdefghij"), "answer_idx": "J"} for n in range(20)
    ]
    keys = {"dataset.test_file": write_jsonl("ten.jsonl", rows), "prompt.marks": "numbers"}
    before = run(tiny("llama"), overrides=keys, subset="full")
    as_the_release_wrote_them()
    after = run(tiny("llama"), overrides=keys, subset="full")
    assert scores(after) == scores(before)
