"""Hub datasets, against a stand-in on loopback and a local folder."""

import hashlib
import json
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from helpers import DEMO, cli, read
from services import free_port

from medqa_exp import MedqaError
from medqa_exp.config.compose import compose
from medqa_exp.data.pools import open_pool
from medqa_exp.data.questions import TEST, TRAIN

COMMIT = "0fb93dd23a7339b6dcd27e241cb9b5eca62d4d18"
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


class StandIn(BaseHTTPRequestHandler):
    """One commit of any dataset, with one file."""

    def do_GET(self):
        path = urlsplit(self.path).path
        entry = {"type": "file", "path": NAME, "size": len(CONTENT), "oid": "0" * 40}
        body = None
        if path.endswith(f"/resolve/{COMMIT}/{NAME}"):
            body = CONTENT
        elif path.endswith(f"/revision/{COMMIT}"):
            info = {"id": "a/b", "sha": COMMIT, "siblings": [{"rfilename": NAME}]}
            body = json.dumps(info).encode()
        elif path.rstrip("/").endswith(f"/tree/{COMMIT}"):
            body = json.dumps([entry]).encode()
        elif "/paths-info/" in path:
            asked = self.rfile.read(int(self.headers["Content-Length"])).decode()
            body = json.dumps([entry] * (NAME in asked)).encode()
        self.send_response(404 if body is None else 200)
        headers = {"X-Repo-Commit": COMMIT, "ETag": '"1"', "Content-Length": len(body or b"")}
        for name, value in (headers | ({} if body else {"X-Error-Code": "EntryNotFound"})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body or b"")

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def stand_in():
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def open_at(port, *settings, status=0):
    Path("program.py").write_text(PROGRAM)
    env = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HOME": str(Path.cwd() / "hf")}
    return cli(*settings, module="program", env=env, status=status, fresh=True)


@pytest.mark.slow
def test_medqa_comes_from_the_pinned_revision_and_then_needs_no_hub():
    message = open_at(free_port(), status=1)
    for text in ("cannot be reached", "MEDQA_DATA_DIR", "dataset.test_file", "dataset=demo"):
        assert text in message
    with stand_in() as port:
        online = open_at(port)
    assert f"32 medqa-test-0031 {hashlib.sha256(CONTENT).hexdigest()}" in online
    assert "not the pinned MedQA test file" in online
    assert open_at(port) == online


@pytest.mark.slow
def test_one_yaml_file_adds_a_hub_dataset():
    Path("dataset").mkdir()
    Path("dataset/bank.yaml").write_text(f"name: bank\nid: a/b\nrevision: {COMMIT}\n")
    with stand_in() as port:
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
