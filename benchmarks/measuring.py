"""Running a process and reading its wall time and peak memory."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from medqa_exp.cli.terminal import say
from medqa_exp.tracking.result import read_result


@dataclass(frozen=True)
class Measured:
    seconds: float
    megabytes: float


def measure(*arguments, cwd, status=0, python=sys.executable):
    """Run `python ARGUMENTS` in `cwd`, with a tracking store of that folder's own."""
    environment = {k: v for k, v in os.environ.items() if k != "MLFLOW_TRACKING_URI"}
    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        command = [str(python), *map(str, arguments)]
        process = subprocess.Popen(command, cwd=cwd, env=environment, stdout=log, stderr=log)
        _, ended, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if os.waitstatus_to_exitcode(ended) != status:
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read()[-3000:]}")
    return Measured(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def run_product(*settings, cwd):
    folder = Path(tempfile.mkdtemp(dir=cwd))
    measured = measure("-m", "medqa_exp", *settings, f"hydra.run.dir={folder}", cwd=cwd)
    return measured, read_result(folder)


def report(work, figures):
    say(f"{work} | {figures}")
    sys.stdout.flush()


def report_machine():
    report(
        "machine", f"{platform.machine()}, {os.cpu_count()} cores, Python {sys.version.split()[0]}"
    )
