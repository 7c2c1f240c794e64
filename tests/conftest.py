import gc
import os
import pickle
import shutil
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path
from statistics import mean

import hydra
import pytest

gc.set_threshold(50_000)  # as the command does: imports make millions of objects, and no garbage
os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side
# For the workers: glibc would give each batch's memory back, which slows real models by a fifth.
os.environ |= {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}
for name in (
    *(x for x in os.environ if x.endswith("_DATA_DIR")),
    "MLFLOW_TRACKING_URI",
    "MEDQA_DEBUG",
):
    os.environ.pop(name, None)
# Other processes find forks.py and sitecustomize.py by this.
os.environ["PYTHONPATH"] = str(Path(__file__).parent)
SHARED = Path(x).resolve() if (x := os.environ.get("MEDQA_TEST_DATA")) else None

# Each test makes SQLite files, and on a disk each commit waits for it.
MEMORY = Path("/dev/shm")
if os.access(MEMORY, os.W_OK) and shutil.disk_usage(MEMORY).free > 4e9:
    tempfile.tempdir = os.environ.setdefault("TMPDIR", str(MEMORY))


def pytest_itemcollected(item):
    heavy = {"browser", "empty_store", "hub", "server", "shared", "tiny"}
    if heavy & set(item.fixturenames) or _builds_networks(item.module):
        item.add_marker("slow")


@cache
def _builds_networks(module):
    return "\nfrom tiny_models import" in Path(module.__file__).read_text(encoding="utf-8")


@pytest.hookimpl(tryfirst=True)  # xdist then reads the groups
def pytest_collection_modifyitems(config, items):
    """A file stays with one worker, which makes its fixtures once. The quick files come last."""
    if not hasattr(config, "workerinput"):
        return
    named, files = [], defaultdict(list)
    for item in items:
        if item.get_closest_marker("xdist_group"):
            named.append(item)
        else:
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
            files[item.path].append(item)

    def slow_share(tests):
        return mean(bool(test.get_closest_marker("slow")) for test in tests)

    slow_first = sorted(files.values(), key=slow_share, reverse=True)
    items[:] = named + [test for tests in slow_first for test in tests]


def pytest_collection_finish():
    gc.freeze()  # each change of model collects garbage, and would walk all that was imported


def pytest_runtest_logfinish():
    gc.collect()
    gc.freeze()  # and all that the test imported or left in a cache


@pytest.fixture(scope="session", autouse=True)
def compose_once():
    """Most tests compose the same few groups, which takes longer than their tiny models do."""
    from medqa_exp.config.compose import PRIMARY

    compose = hydra.compose
    packed = cache(lambda *x: pickle.dumps(compose(PRIMARY, list(x), return_hydra_config=True)))

    def remembering(name, overrides, **options):
        if name != PRIMARY or overrides[0].count("file://") > 1:  # a test's own files
            return compose(name, overrides, **options)
        return pickle.loads(packed(*overrides))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hydra, "compose", remembering)
        yield


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """No test writes to the checkout or to the user's cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("medqa_exp.models.cache.user_cache_path", lambda _: tmp_path / "cache")


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    from medqa_exp.tracking.connection import connect, tracking_uri

    folder = tmp_path_factory.mktemp("store")
    with connect(tracking_uri(folder), folder):
        return folder / "mlflow.db"


@pytest.fixture
def store(empty_store, own_folder):
    """A store in the test's folder. Copying one spares seconds of MLflow's migrations."""
    shutil.copy(empty_store, ".")


@pytest.fixture(scope="session")
def shared():
    if SHARED is None:
        pytest.skip("MEDQA_TEST_DATA does not name the folder of real questions and scores")
    return SHARED


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """`tiny("llama")` is the folder of a small random model of that architecture."""
    from tiny_models import save_model

    @cache
    def folder(kind="gpt2", seed=0):
        return save_model(tmp_path_factory.mktemp(kind), kind, seed)

    return folder


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real `mlflow server` on PostgreSQL, serving artifacts."""
    from services import mlflow_server, postgres

    with postgres() as database, mlflow_server(tmp_path_factory.mktemp("server"), database) as url:
        yield url, database


@pytest.fixture(scope="session")
def browser():
    from helpers import need

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    need(chromium, "Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)
