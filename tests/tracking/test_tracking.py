import errno
import json
import os
import sys
from pathlib import Path

import pytest
import yaml
from helpers import DEMO, client, read_jsonl, results, run, stored_runs, write_jsonl

from medqa_exp import MedqaError
from medqa_exp.base.errors import redact
from medqa_exp.tracking.result import read_result, write_result


def test_what_a_run_leaves(tiny, monkeypatch):
    Path("odd %41 folder?").mkdir()
    monkeypatch.chdir("odd %41 folder?")
    subjects = ["step2&3", "step2?3", "../x", "y" * 300]
    rows = [
        x | {"meta_info": subjects[n % 4]} for n, x in enumerate(read_jsonl(DEMO / "test.jsonl"))
    ]
    settings = {"dataset.test_file": write_jsonl("exam.jsonl", rows)}
    settings["prompt.letters"] = " " * 7000 + "{question}\n{options}\nAnswer:"
    result = run(tiny(), overrides=settings, metric="full", subset="full", track=True)

    [saved], logged = results(), client().get_run(result.mlflow_run_id)
    assert (saved["schema"], saved["status"], logged.info.status) == (1, "finished", "FINISHED")
    assert saved["metrics"] == result.metrics == logged.data.metrics
    assert saved["tags"].items() <= logged.data.tags.items()
    assert len([name for name in result.metrics if name.startswith("subject_n/")]) == 4
    assert not {"protocol.shots", "subset.n_train", "prompt.pair"} & set(logged.data.params)
    assert [logged.data.params[f"model.{x}"] for x in ("dtype", "window")] == ["float32", "1024"]
    assert logged.inputs.dataset_inputs[0].dataset.name == "demo-test (32)"
    experiment = client().get_experiment_by_name("medqa")
    assert experiment.tags["mlflow.experimentKind"] == "custom_model_development"

    assert Path("mlflow.db").exists()
    assert [path.name for path in Path.cwd().parent.iterdir() if path.name != "cache"] == [
        Path.cwd().name
    ]
    files = {path.name: path.read_bytes() for path in Path("mlruns").rglob("*.*")}
    names = {"config.yaml", "result.json", "predictions.jsonl", "letters.png", "reliability.png"}
    assert set(files) == names
    assert json.loads(files["result.json"]) == saved
    assert yaml.safe_load(files["config.yaml"])["prompt"]["letters"] == settings["prompt.letters"]
    assert not any(row["question"].encode() in text for row in rows for text in files.values())


def test_identity_is_what_decides_the_scores(tiny):
    def identity(protocol, **change):
        return run(tiny(), protocol, change).tags["identity"]

    unused = {"subset.train_seed": 1, "model.label": "x", "metric.seed": 1}
    assert identity("zero_shot") == identity("zero_shot", **unused)
    changes = [{}, {"protocol.shots": 1}, {"subset.train_seed": 1}, {"model.max_length": 999}]
    changes += [{"subset.seed": 1}, {"prompt.marks": "numbers"}, {"model.dtype": "float64"}]
    assert len({identity("few_shot", **change) for change in changes}) == len(changes)


def test_two_protocols_of_one_name_differ_and_a_version_counts(tiny, monkeypatch):
    def identity(protocol):
        return run(tiny(), protocol, {"protocol.name": "mine"}).tags["identity"]

    found = [identity("zero_shot"), identity("rotated")]
    for name in ("protocols.zero_shot.ZeroShot", "models.hf.backend.HuggingFace"):
        monkeypatch.setattr(f"medqa_exp.{name}.version", 2, raising=False)
        found.append(identity("zero_shot"))
    assert len(set(found)) == 4
    assert run(tiny(), "rotated").metrics["n_computed"] == 24


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("databricks", "tracking.experiment=/Users/"),
        ("postgresql://me@127.0.0.1:1/x", r"psycopg, is missing: pip install '.\[postgres"),
    ],
)
def test_a_store_that_needs_something_says_what(tiny, monkeypatch, uri, message):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(MedqaError, match=message):
        run(tiny(), track=True)


def test_a_full_disk_fails_the_cell_and_spares_earlier_results(tiny, store, monkeypatch):
    earlier = run(tiny(), track=True)
    [folder] = Path("outputs").iterdir()

    def full(_file):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(MedqaError, match="No space left on device"):
            run(tiny(), "cloze", track=True)
        with pytest.raises(OSError, match="No space"):
            write_result(run(tiny(), "cloze"), folder)
    assert read_result(folder) == earlier
    assert sorted(path.name for path in folder.iterdir()) == ["predictions.jsonl", "result.json"]
    assert [one.status for one in stored_runs()] == ["FINISHED", "FAILED"]


def test_a_cut_file_is_never_read(tiny):
    write_result(run(tiny()), Path("cell"))
    write_jsonl("cell/predictions.jsonl", read_jsonl("cell/predictions.jsonl")[:-1])
    with pytest.raises(MedqaError, match="no whole result"):
        read_result(Path("cell"))


def test_a_deleted_experiment_names_the_fix(tiny, store):
    client().delete_experiment(client().create_experiment("medqa"))
    with pytest.raises(MedqaError, match="experiments restore"):
        run(tiny(), track=True)


def test_secrets_are_blanked(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "https://me:long%40secret@host/x")
    text = f"postgresql://me:p@ss@db/x, long@secret, hf_{'a' * 34}"
    assert redact(text) == "postgresql://me:***@db/x, ***, ***"


def test_a_failed_batch_is_seen_under_asynchronous_logging(tiny, store, monkeypatch):
    def fail(*_, **__):
        raise OSError("the database is full")

    monkeypatch.setenv("MLFLOW_ENABLE_ASYNC_LOGGING", "true")
    monkeypatch.setattr("mlflow.store.tracking.sqlalchemy_store.SqlAlchemyStore.log_batch", fail)
    assert "the database is full" in run(tiny(), track=True).logging_error
    assert [x.status for x in stored_runs()] == ["FAILED"]
