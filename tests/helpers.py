"""Running the product as its users do."""

import json
import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import pytest
from forks import Fork

import medqa_exp
from medqa_exp.cli.report import main as report
from medqa_exp.config.compose import compose
from medqa_exp.config.schema import Columns, DatasetSettings
from medqa_exp.data.pools import open_pool
from medqa_exp.data.questions import TEST
from medqa_exp.data.subset import load_exam
from medqa_exp.setup import models
from medqa_exp.tracking.connection import connect, tracking_uri
from medqa_exp.tracking.store import Store

REPO = Path(__file__).parents[1]
DEMO = REPO / "src/medqa_exp/data/demo"


def need(available, reason):
    if not available:
        (pytest.fail if os.environ.get("MEDQA_TEST_STRICT") else pytest.skip)(reason)


def run(folder, protocol="zero_shot", overrides=None, **groups):
    """One cell of a local model on the demo questions."""
    groups = {"dataset": "demo", "subset": "smoke", "track": False} | groups
    overrides = {"model.id": folder} | (overrides or {})
    return medqa_exp.evaluate("hf", protocol, overrides=overrides, **groups)


def briefly(protocol, **keys):
    """The keys that keep replies short. A protocol that writes none would refuse them."""
    keys = {f"protocol.{key}": value for key, value in ({"max_new_tokens": 4} | keys).items()}
    return keys if protocol in ("generate", "cot") else {}


def scores(result):
    return [record["scores"] for record in result.predictions]


@cache
def smoke_exam():
    settings = compose(["dataset=demo", "subset=smoke"])
    return load_exam(settings.dataset, settings.subset, Path.cwd(), None)


def open_model(folder, **keys):
    values = {f"model.{key}": value for key, value in {"id": folder, **keys}.items()}
    settings = compose(["model=hf"], values=values)
    return models.open_model(settings.model, settings, Path.cwd())


def read(path, columns=None, **settings):
    dataset = DatasetSettings(test_file=str(path), columns=Columns(**columns or {}), **settings)
    return open_pool(dataset, TEST, Path.cwd())


def write_jsonl(path, records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def start(*arguments, module="medqa_exp", env=None, fresh=False, before=None):
    """A `fresh` interpreter does its own imports, and so reads `env` as a user's would."""
    env = {"XDG_CACHE_HOME": str(Path.cwd() / "xdg"), **_hub_cache()} | (env or {})
    if not fresh:
        return Fork(module, list(map(str, arguments)), env, before)
    return subprocess.Popen(
        [sys.executable, "-m", module, *map(str, arguments)],
        env=os.environ | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def _hub_cache():
    from huggingface_hub.constants import HF_HOME

    return {"HF_HOME": HF_HOME}


def finish(process, status=0):
    try:
        output, _ = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == status, output
    assert "Traceback" not in output, output
    return output


def cli(*arguments, status=0, **options):
    return finish(start(*arguments, **options), status)


def on_demo(*folders):
    return ["dataset=demo", "subset=smoke", "model=hf", "model.id=" + ",".join(map(str, folders))]


def results(folder="outputs"):
    return [json.loads(path.read_text()) for path in sorted(Path(folder).rglob("result.json"))]


def stored_runs(uri=None, experiments=()):
    return Store(uri or tracking_uri(Path.cwd()), Path.cwd()).search(experiments, "")[::-1]


def client():
    with connect(tracking_uri(Path.cwd()), Path.cwd()) as connected:
        return connected


def report_entries(*fields, flags=()):
    """These fields of each run on the leaderboards, with the comparisons made."""
    report(["--json", "report.json", *flags])
    boards = json.loads(Path("report.json").read_text())["boards"]
    entries = [entry for board in boards for entry in board["entries"] if entry["run_id"]]
    return [tuple(entry[field] for field in fields) for entry in entries]


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)


def stalling(n_test):
    """A setting that holds the cell of `n_test` questions until the file `hold` is gone."""
    here = Path.cwd()
    (here / "hold").touch()
    (here / "stall.py").write_text(f"""
import os, pathlib, time
def stall(predictions):
    here = pathlib.Path({str(here)!r})
    if len(predictions.answers) == {n_test} and (here / "hold").exists():
        (here / "pid").write_text(str(os.getpid()))
        (here / "pid").rename(here / "stalled")
        for _ in range(3000):
            if (here / "hold").exists():
                time.sleep(0.1)
    return 1
""")
    return "+metric.functions.stall=stall.stall"


def stalled_pid(process):
    wait_for(lambda: Path("stalled").exists() or process.poll() is not None)
    assert process.poll() is None, process.communicate(timeout=10)[0]
    return int(Path("stalled").read_text())
