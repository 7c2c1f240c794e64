"""A project folder that is moved or copied."""

import shutil
from pathlib import Path

import pytest
from helpers import client, report_entries, run, stored_runs

from medqa_exp import MedqaError


@pytest.fixture
def project(tiny, empty_store, monkeypatch, tmp_path):
    for kind in ("gpt2", "llama"):
        shutil.copytree(tiny(kind), f"before/{kind}")
    monkeypatch.chdir("before")
    shutil.copy(empty_store, ".")
    return tmp_path / "before", [run(kind, track=True) for kind in ("gpt2", "llama")]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_everything_works_from_the_new_place(project, monkeypatch, carry):
    before, earlier = project
    monkeypatch.chdir(carry(before, before.with_name("after %41 é")))
    left = files(before)
    assert sorted(report_entries("model")) == [("gpt2",), ("llama",)]
    assert run("gpt2", overrides={"resume": True}, track=True) == earlier[0]
    run("llama", track=True)
    assert sorted(report_entries("model")) == [("gpt2",), ("llama",)]
    for one in stored_runs():
        assert one.artifact_uri.startswith(Path.cwd().as_uri())
        assert "result.json" in [file.path for file in client().list_artifacts(one.id)]
    assert (files(before), before.exists()) == (left, carry is shutil.copytree)


def test_a_copy_of_an_experiment_without_runs_is_its_own(tiny, empty_store, monkeypatch, tmp_path):
    Path("before").mkdir()
    monkeypatch.chdir(Path(shutil.copy(empty_store, "before")).parent)
    with pytest.raises(MedqaError, match="skipped"):
        run(tiny("bert"), track=True)
    monkeypatch.chdir(shutil.copytree(".", tmp_path / "after"))
    run(tiny(), track=True)
    assert [path.parts[-6] for path in tmp_path.glob("*/mlruns/*/*/*/result.json")] == ["after"]


def test_a_store_that_is_only_named_from_elsewhere_stays_as_it_is(project, monkeypatch, tiny):
    before, _ = project
    monkeypatch.chdir(before.parent)
    shutil.copy(before / "mlflow.db", "unrelated.db")
    (Path("mlruns") / next((before / "mlruns").iterdir()).name / "another run").mkdir(parents=True)
    for uri in (f"sqlite:///{before}/mlflow.db", "sqlite:///unrelated.db"):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        run(tiny(), track=True)
        assert all(one.artifact_uri.startswith(before.as_uri()) for one in stored_runs())


def test_artifacts_that_cannot_be_written_stop_the_run_before_any_compute(tiny, store):
    Path("file").touch()
    client().create_experiment("medqa", str(Path("file/artifacts").resolve()))
    with pytest.raises(MedqaError, match=r"cannot be written.*tracking\.experiment"):
        run(tiny(), track=True)
    assert (stored_runs(), Path("cache").exists()) == ([], False)
