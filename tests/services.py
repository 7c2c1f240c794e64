"""Real servers on loopback, each started and ended by the tests."""

import importlib.util
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
from helpers import need, wait_for

PASSWORD = "s3cret-of-the-team"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, folder, ready, **options):
    """A process, ended afterwards with all that it started."""
    log = Path(folder) / f"{Path(command[0]).name}.log"
    with log.open("w") as file:
        process = subprocess.Popen(command, cwd=folder, stdout=file, stderr=file, **options)
    try:
        wait_for(lambda: process.poll() is not None or ready())
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        if process.poll() is None:
            family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.send_signal(signal.SIGKILL)
            process.wait()


@contextmanager
def postgres():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    need(found, "Debian's PostgreSQL is not installed")
    need(importlib.util.find_spec("psycopg2"), "the postgres extra is not installed")
    user = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, "postgres")
        init = [found[-1], "data", "-U", "team", "--pwfile=password", "-A", "scram-sha-256", "-N"]
        subprocess.run([*init, "-E", "UTF8"], cwd=folder, check=True, capture_output=True, **user)
        port = free_port()
        command = [found[-1].with_name("postgres"), "-D", "data", "-F", "-k", "", "-h", "127.0.0.1"]
        command += ["-c", "dynamic_shared_memory_type=mmap"]  # or a kill leaves files in /dev/shm
        check = [found[-1].with_name("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(port)]
        with running(
            [*command, "-p", str(port)], folder, lambda: not subprocess.call(check), **user
        ):
            yield f"postgresql+psycopg2://team:{PASSWORD}@127.0.0.1:{port}/postgres"


@contextmanager
def mlflow_server(folder, database=None):
    """With no database, a bare `mlflow ui` in that folder."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"

    def ready():
        with suppress(OSError), urllib.request.urlopen(url + "/health", timeout=2):
            return True

    verb = ["server", "--backend-store-uri", database, "--serve-artifacts"] if database else ["ui"]
    command = [sys.executable, "-m", "mlflow", *verb, "--port", str(port), "--workers", "1"]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with running(command, folder, ready, env=os.environ | quiet | {"MLFLOW_MODEL_CATALOG_URI": ""}):
        yield url


@contextmanager
def ray_cluster():
    """A head that runs no tasks and a second node, each in a folder of its own."""
    need(importlib.util.find_spec("ray"), "the ray extra is not installed")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, ExitStack() as stack:
        # Without this file, a head asks cloud metadata addresses who hosts it, statistics or not.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        env = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
        env |= {"RAY_TMPDIR": home, "RAY_ADDRESS": f"127.0.0.2:{(port := free_port())}"}
        env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        start = [Path(sys.executable).with_name("ray"), "start", "--block", "--disable-usage-stats"]
        start += ["--object-store-memory=80000000", "--num-gpus=0"]
        start += ["--dashboard-agent-listen-port=0"]
        nodes = {
            "head": ["--head", f"--port={port}", "--include-dashboard=false", "--num-cpus=0"],
            "node": [f"--address={env['RAY_ADDRESS']}", "--num-cpus=1"],
        }
        node_env = os.environ | env | {"HOME": home, "PYTHONUNBUFFERED": "1"}
        for last, (name, flags) in enumerate(nodes.items(), 2):
            # Ray swaps 127.0.0.1 for the machine's outside address, but not the rest of loopback.
            flags.append(f"--node-ip-address=127.0.0.{last}")
            node_env["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = str(int(name == "node"))
            (folder := Path(home, name)).mkdir()

            def ready(log=folder / "ray.log"):
                return "Ray runtime started" in log.read_text()

            stack.enter_context(running([*start, *flags], folder, ready, env=node_env))
        yield env, Path(home, "node")


@contextmanager
def transformers_server(folder, model):
    port = free_port()
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--device", "cpu"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    env = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder)}
    with running(command, folder, lambda: listening(port), env=env):
        yield f"http://127.0.0.1:{port}/v1"
