"""What release 96e4d6b stored must still match and open. Its folder's `make.py` made it."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from helpers import DEMO, REPO, read_jsonl, report_entries, run, scores, stored_runs, write_jsonl
from studies import holds

from medqa_exp import evaluate
from medqa_exp.cli.show import main as show
from medqa_exp.tracking.result import read_result

RELEASED = REPO / "tests/released/96e4d6b"
HEAD, *CELLS = read_jsonl(RELEASED / "cells.jsonl")
# These say where, when and with what effort a cell ran.
CIRCUMSTANCES = ("sweep", "cell", "host", "pid", "version.", "engine", "threads", "seconds_")
CIRCUMSTANCES += ("model_source", "test_source", "train_source")
CIRCUMSTANCES += ("n_cached", "n_computed", "tokens_computed", "resume_key")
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


@pytest.mark.parametrize("cell", [*CELLS[:-1], pytest.param(CELLS[-1], marks=pytest.mark.slow)])
def test_a_released_cell_keeps_its_identity_and_its_scores(cell):
    result = run_again(cell, "cache")
    assert lasting(cell["tags"]).items() <= result.tags.items()
    assert cell["params"].items() <= result.params.items()
    assert result.metrics["n_cached"] == 0  # its entries have no stamp, and may be wrong
    pinned = lasting(cell["metrics"])
    for drawn in pinned.keys() & {"ece_calibrated_mean", "ece_calibrated_p95"}:  # in another order
        assert result.metrics[drawn] == pytest.approx(pinned.pop(drawn), rel=0.03)
    assert {name: result.metrics[name] for name in pinned} == pytest.approx(pinned, abs=1e-5)
    for found, pinned in zip(result.predictions, cell["predictions"], strict=True):
        near = {
            k: pytest.approx(np.array(x), abs=1e-3) for k, x in pinned.items() if k not in EXACT
        }
        assert {key: x for key, x in found.items() if key != "confidence"} == pinned | near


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
        assert holds(vars(result), saved)
        assert len(result.predictions) == (8 if result.status == "finished" else 0)
        statuses.append(result.status)
    assert sorted(statuses) == ["failed"] * 4 + ["finished"] * 10 + ["skipped"] * 2


def test_the_released_store_gives_the_released_report_from_another_folder():
    report_entries()
    new, old = (json.loads((x / "report.json").read_text()) for x in (Path(), RELEASED))
    assert "MedQA" in old.pop("licence")  # wrongly: these are the demo questions
    assert "model-written" in new["licence"]
    del old["method"]
    for one in (x for family in old["boards"][0]["families"] for x in family["comparisons"]):
        del one["p_holm"], one["detectable"]  # they did not allow for the baseline's being picked
    assert holds(new, old)


def test_its_runs_open_in_the_explorer_with_their_questions(capsys):
    show(["--item", "demo-test-0010", "dataset=demo", "model=models/gpt2"])
    output = capsys.readouterr().out
    assert read_jsonl(DEMO / "test.jsonl")[10]["answer"] + " (the key)" in output
    assert (output.count("  probability "), output.count("  margin ")) == (4, 3)


def resumed(model="models/gpt2"):
    return run(model, overrides={"resume": True, "cache.dir": "cache"}, track=True)


def test_resume_takes_over_a_released_run():
    before = stored_runs()
    assert resumed().mlflow_run_id == read_result(Path("outputs/sweep/0")).mlflow_run_id
    assert [(x.id, x.metrics, x.params) for x in stored_runs()] == [
        (x.id, x.metrics, x.params) for x in before
    ]


def test_resume_replaces_a_released_run_whose_scores_were_wrong():
    old = read_result(Path("outputs/sweep/0"))
    path = next(Path("mlruns").glob(f"*/{old.mlflow_run_id}/artifacts/predictions.jsonl"))
    write_jsonl(path, [x | {"scores": [s - 1 for s in x["scores"]]} for x in old.predictions])
    new = resumed()
    np.testing.assert_allclose(scores(new), scores(old), atol=1e-4)
    assert resumed().mlflow_run_id == new.mlflow_run_id
    shown = {run_id for (run_id,) in report_entries("run_id")}
    assert (new.mlflow_run_id in shown, old.mlflow_run_id in shown) == (True, False)
