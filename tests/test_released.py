"""What release 96e4d6b stored must still match, hit and open. `released/make.py` made it."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from helpers import REPO, read_jsonl, scores

from medqa_exp import evaluate
from medqa_exp.tracking.result import read_result

RELEASED = REPO / "tests/released"
HEAD, *CELLS = read_jsonl(RELEASED / "cells.jsonl")
# These say where, when and with what effort a cell ran.
CIRCUMSTANCES = ("sweep", "cell", "host", "pid", "version.", "engine", "threads", "seconds_")
CIRCUMSTANCES += ("model_source", "test_source", "train_source")
CIRCUMSTANCES += ("n_cached", "n_computed", "n_rechecked", "tokens_computed")
EXACT = ("item_id", "answer", "prediction", "truncated", "shots")


@pytest.fixture(autouse=True)
def study(monkeypatch):
    """The release's project folder, unpacked here, under the libraries that it ran with."""
    with tarfile.open(RELEASED / "study.tar.xz") as archive:
        archive.extractall(filter="data")
    versions = list(HEAD["versions"].values())
    monkeypatch.setattr("medqa_exp.models.hf.backend._libraries", lambda: versions)


def lasting(values):
    return {key: value for key, value in values.items() if not key.startswith(CIRCUMSTANCES)}


def run_again(cell, cache):
    overrides = cell["overrides"] | {"cache.dir": cache}
    return evaluate(**cell["groups"], overrides=overrides, track=False)


@pytest.mark.parametrize("cell", CELLS)
def test_a_released_cell_keeps_its_identity_and_hits_the_cache(cell):
    result = run_again(cell, "cache")
    assert lasting(cell["tags"]).items() <= result.tags.items()
    assert cell["params"].items() <= result.params.items()
    assert (result.metrics["n_computed"], result.tags["engine"]) == (0, "cache")
    assert lasting(result.metrics) == pytest.approx(lasting(cell["metrics"]), abs=1e-5)
    for found, pinned in zip(result.predictions, cell["predictions"], strict=True):
        near = {
            k: pytest.approx(np.array(x), abs=1e-5) for k, x in pinned.items() if k not in EXACT
        }
        assert found == pinned | near


@pytest.mark.parametrize("cell", CELLS[:-1])
def test_computed_afresh_it_has_the_same_scores_and_cache_keys(cell):
    result = run_again(cell, "empty")
    np.testing.assert_allclose(
        scores(result), [x["scores"] for x in cell["predictions"]], atol=1e-3
    )
    with closing(sqlite3.connect("empty/cache-v1.sqlite")) as cache:
        assert {key for (key,) in cache.execute("SELECT key FROM entries")} > {*cell["cache_keys"]}


def test_released_result_folders_open_whole():
    statuses = []
    for path in Path("outputs").rglob("result.json"):
        saved, result = json.loads(path.read_text()), read_result(path.parent)
        assert saved.pop("schema") == 1
        assert saved.items() <= vars(result).items()
        assert len(result.predictions) == (8 if result.status == "finished" else 0)
        statuses.append(result.status)
    assert sorted(statuses) == ["failed"] * 4 + ["finished"] * 10 + ["skipped"] * 2
