import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from helpers import cli, on_demo, open_model, results, run, scores
from tiny_models import make_network, make_tokenizer

from medqa_exp import MedqaError
from medqa_exp.models.cache import Cache
from medqa_exp.prompts import Request

FILE = Path("cache/cache-v1.sqlite")


def computed(*arguments, **options):
    return run(*arguments, **options).metrics["n_computed"]


def test_only_what_is_new_is_computed(tiny):
    assert computed(tiny()) == 8
    assert computed(tiny(), metric="full") == 0
    assert computed(tiny(), overrides={"subset.n_test": 11}) == 3
    assert computed(tiny(), "rotated") == 24
    assert computed(tiny(), "probe") == 96
    assert computed(tiny(), "probe", {"protocol.C": 0.1}) == 0
    assert computed(tiny(), overrides={"cache.enabled": False}) == 8


def test_whatever_changes_a_score_misses(tiny):
    shutil.copytree(tiny(), "model")
    assert [computed("model"), computed("model")] == [8, 0]
    for change in (
        {"model.dtype": "float64"},
        {"model.max_length": 50},
        {"prompt.marks": "numbers"},
    ):
        assert computed("model", overrides=change) == 8
    make_network("gpt2", seed=1).save_pretrained("model")
    assert computed("model") == 8
    make_tokenizer("pieces").save_pretrained("model")
    assert computed("model") == 8


def test_the_parts_of_a_key_stay_apart(tiny):
    model = open_model(tiny())
    first, second = model.score([Request("a b", (" c",)), Request("a", (" b c",))])
    assert first.log_probs != second.log_probs


def test_an_interrupted_run_keeps_its_batches(tiny, monkeypatch):
    put, calls = Cache.put, []
    open_model(tiny())

    def put_then_die(cache, entries):
        put(cache, entries)
        calls.extend(entries)
        if entries:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Cache, "put", put_then_die)
        patch.setattr("medqa_exp.models.hf.scoring.batches._SECONDS", 0)
        run(tiny())
    resumed = run(tiny())
    assert 0 < resumed.metrics["n_computed"] == 8 - len(calls) < 8
    fresh = run(tiny(), overrides={"cache.enabled": False})
    np.testing.assert_allclose(scores(resumed), scores(fresh), atol=1e-4)


@pytest.mark.parametrize("damage", ["file", "cut", "entry"])
def test_a_damaged_cache_is_set_aside(tiny, damage):
    before = run(tiny())
    if damage == "entry":
        with closing(sqlite3.connect(FILE)) as database, database:
            database.execute("UPDATE entries SET value = zeroblob(length(value))")
    else:
        FILE.write_bytes(b"junk" * 999 if damage == "file" else FILE.read_bytes()[:5000])
    with pytest.warns(UserWarning, match="set aside"):
        assert scores(run(tiny())) == scores(before)
    assert len(list(FILE.parent.glob("*.damaged-*"))) == 1


def test_an_unusable_folder_names_the_fix(tiny):
    Path("file").touch()
    with pytest.raises(MedqaError, match=r"cache\.enabled=false"):
        run(tiny(), overrides={"cache.dir": "file/cache"})


@pytest.mark.slow
def test_a_cached_run_imports_neither_torch_nor_transformers(tiny, store):
    expected = [run(tiny(), protocol).accuracy for protocol in ("few_shot", "probe")]
    grid = ["-m", *on_demo(tiny()), "protocol=few_shot,probe", "cache.dir=cache"]
    output = cli(*grid, env={"PYTHONPROFILEIMPORTTIME": "1"}, fresh=True)
    imported = {line.rpartition("|")[2].strip() for line in output.splitlines()}
    assert "mlflow" in imported
    assert not imported & {"torch", "transformers"}
    assert [(x["metrics"]["accuracy"], x["tags"]["engine"]) for x in results()] == [
        (accuracy, "cache") for accuracy in expected
    ]
