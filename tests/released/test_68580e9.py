"""What release 68580e9 stored must still open, hit and replay. Its folder's `make.py` made it."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from helpers import REPO, cli, scores, stored_runs
from studies import as_released, holds, report_in, rows

from medqa_exp import MedqaError, evaluate
from medqa_exp.tracking.connection import tracking_uri
from medqa_exp.tracking.result import read_result
from medqa_exp.tracking.store import Store
from medqa_exp.tracking.sync import sync

SERVER = "http://127.0.0.1:18931/v1"
CELLS = {"local": 4, "votes": 2, "shots": 2, "prompts": 2, "probe": 1, "window": 1, "own": 1}
CELLS |= {"steps": 4, "trainings": 4, "pinned": 1, "labelled": 1, "saved": 2}
FINISHED = [f"{sweep}/{number}" for sweep, count in CELLS.items() for number in range(count)]


@pytest.fixture(autouse=True)
def study(monkeypatch):
    with tarfile.open(REPO / "tests/released/68580e9/study.tar.xz") as archive:
        archive.extractall(filter="data")
    monkeypatch.syspath_prepend(Path.cwd())
    as_released(monkeypatch)


def again(cell, track=False, **changes):
    """Run a stored cell's command once more."""
    typed = Path("outputs", cell, ".hydra/overrides.yaml").read_text().splitlines()
    words = dict(line[2:].replace("\\", "").split("=", 1) for line in typed)
    groups = {name: x for name, x in words.items() if "." not in name}
    changes = {name.replace("_", "."): value for name, value in changes.items()}
    overrides = {name: x for name, x in words.items() if name not in groups} | changes
    if groups.get("protocol") == "zero_shot":  # only another cell of its sweep took this
        overrides.pop("protocol.max_new_tokens", None)
    return evaluate(**groups, overrides=overrides, config_dir="conf", track=track)


def test_result_folders_open_whole():
    statuses = []
    for path in Path("outputs").rglob("result.json"):
        saved, result = json.loads(path.read_text()), read_result(path.parent)
        del saved["schema"]
        if saved["metrics"].get("accuracy") == 0:
            assert saved["metrics"].pop("accuracy_ci_high") == 0 < result.interval[1]
        assert holds(vars(result), saved)
        assert len(result.replies) == result.metrics.get("n_replies", 0)
        statuses.append(result.status)
    assert sorted(statuses) == ["failed"] * 2 + ["finished"] * len(FINISHED) + ["skipped"]


@pytest.mark.parametrize("cell", FINISHED)
def test_a_cell_hits_the_cache_and_has_the_set_up_that_was_upgraded(cell):
    old, new = read_result(Path("outputs", cell)), again(cell, resume=True)
    assert new.metrics["n_computed"] == (8 if cell.startswith("saved") else 0)
    assert scores(new) == scores(old)
    assert [x["reply"] for x in new.replies] == [x["reply"] for x in old.replies]
    mended = {"series": new.model} if cell.startswith("trainings") else {}
    assert new.params.items() >= (old.params | mended).items()
    assert (new.setup.identity == old.setup.identity) == (not old.replies)  # which new rules read
    for kind, was in old.setup.components.items():
        now = new.setup[kind]
        for name in ("label", "aliases", "known_by", "scope", "is_control", "unversioned"):
            ours, theirs = (getattr(x, name) for x in (now, was))
            assert ours() == theirs() if callable(ours) else ours == theirs, (kind, name)
        for name, key in was.keys.items():
            if name not in ("protocol_code", "model.device"):
                ours = now.keys[name]
                assert (ours.text, ours.role, ours.resolved_as) == (
                    key.text,
                    key.role,
                    key.resolved_as,
                )


@pytest.mark.parametrize("cell", ["local/1", "local/2", "votes/0", "probe/0", "window/0", "own/0"])
def test_computed_afresh_it_has_the_same_scores(cell):
    old, new = read_result(Path("outputs", cell)), again(cell, cache_enabled=False)
    np.testing.assert_allclose(scores(new), scores(old), atol=1e-3)
    assert [x["reply"] for x in new.replies] == [x["reply"] for x in old.replies]


@pytest.mark.slow
def test_the_store_gives_the_released_report():
    old, new = json.loads(Path("report.json").read_text()), report_in(".")
    kept = ("model", "protocol", "prompt", "accuracy", "rank", "revision", "run_id", "seeds")
    kept += ("overlap", "off_reference", "control", "predicted_shares")
    for was, now in zip(old["boards"], new["boards"], strict=True):
        assert holds(rows(now), [{key: x[key] for key in kept} for x in rows(was)])
        assert [(x["axis"], x["held"], x["baseline"]) for x in now["contrasts"]] == [
            (x["axis"], x["held"], x["baseline"]) for x in was["contrasts"]
        ]
    of_run1 = [[x for x in one["curves"] if x["series"] == "run1"] for one in (new, old)]
    assert (holds(*of_run1), len(of_run1[0])) == (True, 2)


@pytest.mark.slow
def test_its_finished_trainings_are_no_longer_one_series():
    selected = report_in(".", "--select-on", "dev")["selected"]
    assert sorted(x["series"] for x in selected if x["test_run_id"]) == [
        "run1",
        "runs/fast",
        "runs/slow",
    ]


@pytest.mark.slow
def test_a_label_that_is_also_its_files_stem_joins_the_next_exam():
    rows = "".join(f"files-test-{n:04},A\n" for n in range(8))
    Path("more.csv").write_text(f"item_id,reply\n{rows}")
    keys = {"model.id": "more.csv", "model.label": "ours", "dataset.test_file": "own.jsonl"}
    evaluate("saved", "cot", dataset="files", subset="smoke", overrides=keys)
    table = report_in(".", "--model", "ours")["exam_table"]
    assert {x["model"] for x in table["rows"]} == {"ours"}


@pytest.mark.slow
@pytest.mark.parametrize("cell", ["local/0", "shots/1", "steps/2", "own/0"])
def test_resume_takes_over_its_run(cell):
    old = read_result(Path("outputs", cell))
    assert again(cell, track=True, resume=True).mlflow_run_id == old.mlflow_run_id


@pytest.mark.slow
def test_paid_replies_go_to_their_own_label_alone():
    with pytest.raises(MedqaError, match="the server was asked"):
        again("labelled/0", track=True, resume=True, model_label="tuned")
    assert again("labelled/0", track=True, resume=True).metrics["n_cached"] == 8
    with pytest.raises(MedqaError, match="the server was asked"):  # now even without the store
        again("labelled/0", resume=True, model_label="tuned")


def test_sync_fills_a_new_store_with_the_same_set_ups(empty_store):
    folders = [Path("outputs", cell) for cell in ("votes/0", "steps/0", "labelled/0", "saved/0")]
    setups = {run.tags["cell"]: run.setup for run in stored_runs()}
    shutil.copy(empty_store, ".")
    assert all(sync(folder, Store(tracking_uri(Path.cwd()), Path.cwd())) for folder in folders)
    assert [x.setup == setups[x.tags["cell"]] for x in stored_runs()] == [True] * 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cell", "typed", "is_downloaded"),
    [
        ("steps/0", [], False),
        ("shots/0", [], True),
        ("votes/1", [], True),
        ("own/0", ["protocol._target_=tempered.Tempered"], False),
        ("saved/1", [], False),
        ("pinned/0", [f"model.base_url={SERVER}"], False),
        ("pinned/0", [f"model.base_url={SERVER}"], True),
    ],
)
def test_a_saved_config_replays(cell, typed, is_downloaded):
    folder = Path("outputs", cell)
    old = read_result(folder)
    if is_downloaded:
        [config] = Path("mlruns").glob(f"*/{old.mlflow_run_id}/artifacts/config.yaml")
        (folder := Path("downloads")).mkdir()
        shutil.copy(config, folder)
    output = cli("--config-path", folder, "hydra.run.dir=again", *typed, before=as_released)
    assert ("another version" if old.replies else "the same identity") in output
    again = read_result(Path("again")).predictions
    assert [{k: x for k, x in y.items() if k != "confidence"} for y in again] == old.predictions
