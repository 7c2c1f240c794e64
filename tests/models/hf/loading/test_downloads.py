"""Hub models, against a stand-in that fails as the hub does."""

import shutil
import threading
from pathlib import Path

import pytest
from helpers import run, scores
from hub_stand_in import COMMIT, files_of, stand_in
from huggingface_hub import constants
from services import free_port

from medqa_exp import MedqaError

CHAT = {"prompt": "chat"}


@pytest.fixture
def hub(tiny, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path.cwd() / "hf"))
    monkeypatch.setattr("medqa_exp.base.hub.period", object)  # nothing is remembered
    monkeypatch.setattr("time.sleep", lambda _seconds: None)  # between the library's retries
    with stand_in(files_of(tiny("llama"))) as server:

        def point_at(port):
            url = f"http://127.0.0.1:{port}"
            monkeypatch.setattr(constants, "ENDPOINT", url)
            template = url + "/{repo_id}/resolve/{revision}/{filename}"
            monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

        point_at(server.server_port)
        server.go_away = lambda: point_at(free_port())
        yield server


def snapshot():
    return Path("hf/models--a--b/snapshots", COMMIT)


def forget_the_list_of_files():
    """Leave the download as transformers does, without its list of files."""
    shutil.rmtree("hf/models--a--b/trees")
    Path("hf").rename("hf2")  # the library keeps lists in memory, by their path
    constants.HF_HUB_CACHE = str(Path.cwd() / "hf2")
    return Path("hf2", *snapshot().parts[1:])


@pytest.mark.parametrize("name", ["tokenizer_config.json", "chat_template.jinja", "safetensors"])
def test_a_partial_download_is_never_used(hub, tiny, name):
    hub.fault = lambda path: 500 if path.endswith(name) else None
    with pytest.raises(MedqaError, match=r"failed.*HTTP 500"):
        run("a/b", **CHAT)
    hub.fault = lambda _path: 503
    with pytest.raises(MedqaError, match=r"failed.*HTTP 503"):
        run("a/b", **CHAT)
    hub.fault = lambda _path: None
    assert scores(run("a/b", **CHAT)) == scores(run(tiny("llama"), **CHAT))


def test_a_whole_download_needs_no_hub(hub):
    online = run("a/b")
    assert online.tags["model_revision"] == COMMIT
    hub.go_away()
    offline = run("a/b", overrides={"cache.enabled": False})
    assert (scores(offline), offline.tags["identity"]) == (scores(online), online.tags["identity"])
    assert "the copy downloaded earlier" in offline.warnings[0]
    assert run("a/b", overrides={"model.revision": COMMIT}).warnings == online.warnings


def test_a_copy_without_its_list_of_files_cannot_poison_the_cache(hub, tiny):
    hub.files["additional_chat_templates/default.jinja"] = b"Other {{ messages[0].content }}\n"
    right = run("a/b", overrides={"cache.enabled": False}, **CHAT)
    folder = forget_the_list_of_files()
    shutil.rmtree(folder / "additional_chat_templates")
    hub.fault = lambda _path: 503
    guessed = run("a/b", **CHAT)
    assert scores(guessed) == scores(run(tiny("llama"), **CHAT)) != scores(right)
    assert "the copy downloaded earlier" in guessed.warnings[0]
    (folder / "tokenizer_config.json").unlink()
    with pytest.raises(MedqaError, match="No whole copy"):
        run("a/b", **CHAT)
    hub.fault = lambda _path: None
    assert scores(run("a/b", **CHAT)) == scores(right)


def test_too_many_requests_is_retried(hub, tiny):
    seen = set()

    def first_of_each(path):
        if path not in seen:
            return seen.add(path) or 429

    hub.fault = first_of_each
    assert scores(run("a/b")) == scores(run(tiny("llama")))


def test_one_slow_reply_fails_one_model_at_the_users_timeout(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.2)
    monkeypatch.setattr("medqa_exp.base.hub.period", lambda: "one period")
    hub.fault = lambda path: threading.Event().wait(1) if "/a/slow/" in path else None
    with pytest.raises(MedqaError, match="Timeout"):
        run("a/slow")
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 30)
    hub.fault = lambda path: threading.Event().wait(0.3) if "/a/slow/rev" in path else None
    assert run("a/other").status == run("a/slow").status == "finished"


def test_an_adapter_beside_weights_that_are_not_downloaded_yet_is_seen(hub):
    hub.files |= {"adapter_config.json": b"{}", "adapter_model.safetensors": b""}
    with pytest.raises(MedqaError, match="full weights and an adapter"):
        run("a/b")
