"""Launchers and a team's server give what a serial sweep on a laptop gives."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    DEMO,
    cli,
    finish,
    on_demo,
    results,
    run,
    scores,
    stalled_pid,
    stalling,
    start,
    stored_runs,
)
from services import PASSWORD, free_port, ray_cluster

from medqa_exp import MedqaError
from medqa_exp.tracking.result import read_result

pytestmark = pytest.mark.slow
on_server = pytest.mark.xdist_group("server")
TOKEN = "hf_" + "x" * 34


def check_launcher(tiny, *launcher, env=None):
    Path("exam.jsonl").write_bytes((DEMO / "test.jsonl").read_bytes())
    grid = [*on_demo(tiny(), tiny("bert"), "./gone"), "dataset.test_file=exam.jsonl"]
    # Once the cache knows the encoder, only the worker that computes has to import torch.
    with pytest.raises(MedqaError, match="skipped"):
        run(tiny("bert"), overrides={"cache.dir": "workers"})
    grid.append("cache.dir=workers")
    output = cli("-m", *grid, *launcher, "hydra.sweep.dir=sweep", env=env, status=1)
    assert [x["status"] for x in results("sweep")] == ["finished", "skipped", "failed"]
    expected, found = run(tiny()), read_result(Path("sweep/0"))
    np.testing.assert_allclose(scores(found), scores(expected), atol=1e-4)
    for text in (f"{expected.accuracy:.3f} [", "#1: skipped", "#2: failed"):
        assert text in output
    assert Path("sweep/0/.hydra/config.yaml").exists()
    return output


def check_no_secret(output, *folders):
    files = [path for folder in (Path(), *folders) for path in folder.rglob("*") if path.is_file()]
    for secret in (PASSWORD, TOKEN):
        assert secret not in output
        assert [path for path in files if secret.encode() in path.read_bytes()] == []


def with_password(url):
    return {"MLFLOW_TRACKING_URI": url.replace("//", f"//me:{PASSWORD}@"), "HF_TOKEN": TOKEN}


def test_joblib(tiny, store):
    check_launcher(tiny, "hydra/launcher=joblib")
    assert sorted(run.status for run in stored_runs()) == ["FAILED", "FINISHED"]


@on_server
def test_submitit_straight_to_postgres(tiny, server):
    env = {"MLFLOW_TRACKING_URI": server[1], "HF_TOKEN": TOKEN}
    launcher = ["hydra/launcher=submitit_local", "tracking.experiment=submitit"]
    check_no_secret(check_launcher(tiny, *launcher, env=env))
    assert sorted(x.status for x in stored_runs(server[0], ["submitit"])) == ["FAILED", "FINISHED"]


@on_server
def test_a_plain_postgresql_address(tiny, server):
    env = {"MLFLOW_TRACKING_URI": server[1].replace("+psycopg2", "")}
    grid = ["-m", *on_demo(tiny(), tiny("llama")), "tracking.experiment=plain", "resume=true"]
    cli(*grid, env=env)
    assert "resumed" in cli(*grid, env=env)
    assert "inconclusive" in cli("report", "--experiment", "plain", env=env)
    assert "0 logged" in cli("sync", "outputs", env=env)


@on_server
def test_ray_and_the_report_on_a_server(tiny, server):
    with ray_cluster() as (env, node):
        refusal = cli("-m", *on_demo(tiny()), "hydra/launcher=ray", env=env, status=1)
        assert "mlflow server" in refusal
        env |= with_password(server[0])
        env["EXPERIMENT"] = "ray"  # which the nodes were not started with
        settings = ["hydra/launcher=ray", "tracking.experiment=${oc.env:EXPERIMENT}"]
        output = check_launcher(tiny, *settings, env=env)
        assert (node / "sweep/0/result.json").exists()  # it ran there, in another folder
        again = [*on_demo(tiny("llama")), "dataset.test_file=exam.jsonl", "tracking.experiment=ray"]
        output += cli(*again, env=env)
        report = cli("report", "--experiment", "ray", env=env)
        assert "inconclusive" in report
        runs = stored_runs(server[0], ["ray"])
        assert sorted(run.status for run in runs) == ["FAILED", "FINISHED", "FINISHED"]
        assert all(run.artifact_uri.startswith("mlflow-artifacts:") for run in runs)
        check_no_secret(output + report + str(runs), node.parent)


@pytest.mark.parametrize("scheme", ["http", "postgresql+psycopg2"])
def test_a_store_that_is_down_at_the_start(tiny, scheme):
    env = with_password(f"{scheme}://127.0.0.1:{free_port()}")
    output = cli("-m", *on_demo(tiny()), env=env, status=1)
    assert "MLFLOW_TRACKING_URI" in output
    assert results() == []
    check_no_secret(output)


@contextmanager
def relay(url):
    """A way to the server that can be cut."""
    cut = threading.Event()

    class Pipe(socketserver.BaseRequestHandler):
        def handle(self):
            port = int(url.rpartition(":")[2])
            with socket.create_connection(("127.0.0.1", port)) as far, suppress(OSError):
                other = {self.request: far, far: self.request}
                while not cut.is_set():
                    for end in select.select(list(other), [], [], 0.05)[0]:
                        if cut.is_set() or not (data := end.recv(65536)):
                            return
                        other[end].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Pipe) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.server_address[1]}", cut
        finally:
            cut.set()
            listener.shutdown()


@on_server
def test_a_server_that_goes_down_later_costs_no_result(tiny, server):
    run(tiny())
    grid = ["-m", *on_demo(tiny()), "subset.n_test=4,5,6", "cache.dir=cache", stalling(5)]
    with relay(server[0]) as (url, cut):
        process = start(*grid, "tracking.experiment=outage", env=with_password(url))
        stalled_pid(process)
        cut.set()
        Path("hold").unlink()
        output = finish(process, 1)
    assert "python -m medqa_exp sync outputs/" in output
    assert [(x["status"], bool(x["mlflow_run_id"])) for x in results()] == [
        ("finished", logged) for logged in (True, False, False)
    ]
    assert "2 logged" in cli("sync", "outputs", env=with_password(server[0]))
    assert "0 logged" in cli("sync", "outputs", env=with_password(server[0]))
    runs = stored_runs(server[0], ["outage"])
    assert [(x.id, x.status, x.metrics) for x in runs] == [
        (x["mlflow_run_id"], "FINISHED", x["metrics"]) for x in results()
    ]
    check_no_secret(output)
