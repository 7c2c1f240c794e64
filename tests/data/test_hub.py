"""Hub datasets, against a stand-in on loopback and a local folder."""

import hashlib
import shutil
from pathlib import Path

import pytest
from helpers import DEMO, cli, read
from hub_stand_in import COMMIT, stand_in
from services import free_port

from medqa_exp import MedqaError
from medqa_exp.config.compose import compose
from medqa_exp.data.pools import open_pool
from medqa_exp.data.questions import TEST, TRAIN

NAME, CONTENT = "phrases_no_exclude_test.jsonl", (DEMO / "test.jsonl").read_bytes()
PROGRAM = """
import pathlib, sys
from medqa_exp.cli.terminal import command
from medqa_exp.config.compose import compose
from medqa_exp.data.pools import open_pool
from medqa_exp.data.questions import TEST
with command():
    pool = open_pool(compose(sys.argv[1:], ".").dataset, TEST, pathlib.Path())
    print(len(pool.questions), pool.questions[-1].item.id, pool.origin.sha256)
"""


def open_at(port, *settings, status=0):
    Path("program.py").write_text(PROGRAM)
    env = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HOME": str(Path.cwd() / "hf")}
    return cli(*settings, module="program", env=env, status=status, fresh=True)


@pytest.mark.slow
def test_medqa_comes_from_the_pinned_revision_and_then_needs_no_hub():
    message = open_at(free_port(), status=1)
    for text in ("cannot be reached", "MEDQA_DATA_DIR", "dataset.test_file", "dataset=demo"):
        assert text in message
    with stand_in({NAME: CONTENT}) as server:
        port = server.server_port
        online = open_at(port)
    assert f"32 medqa-test-0031 {hashlib.sha256(CONTENT).hexdigest()}" in online
    assert "not the pinned MedQA test file" in online
    assert open_at(port) == online


@pytest.mark.slow
def test_one_yaml_file_adds_a_hub_dataset():
    Path("dataset").mkdir()
    Path("dataset/bank.yaml").write_text(f"name: bank\nid: a/b\nrevision: {COMMIT}\n")
    with stand_in({NAME: CONTENT}) as server:
        port = server.server_port
        assert "32 bank-test-0031" in open_at(port, "dataset=bank")
    offline = open_at(port, "dataset=bank")
    assert "32 bank-test-0031" in offline
    assert "the copy downloaded earlier" in offline
    other = open_at(port, "dataset=bank", f"dataset.revision={'f' * 40}", status=1)
    assert "cannot be reached" in other


def test_a_local_dataset_folder(monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", Path.cwd() / "hf")
    shutil.copytree(DEMO, "bank")
    values = {"dataset.id": "bank", "dataset.test_file": None, "dataset.splits.test": "train"}
    dataset = compose(["dataset=files"], values=values).dataset
    assert open_pool(dataset, TEST, Path.cwd()).questions == read(DEMO / "train.jsonl").questions


def test_a_data_folder_without_the_file_names_the_ways_out(monkeypatch):
    monkeypatch.setenv("MEDQA_DATA_DIR", ".")
    with pytest.raises(MedqaError, match=r"no file.*MEDQA_DATA_DIR.*train_file.*dataset=demo"):
        open_pool(compose([]).dataset, TRAIN, Path.cwd())
