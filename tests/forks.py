"""Real processes without the seconds of imports: forks of one server that has done them."""

import gc
import io
import multiprocessing
import os
import runpy
import sys
import threading
from importlib import import_module

_HEAVY = (
    *("medqa_exp.cli.run", "medqa_exp.run", "medqa_exp.tracking.plots", "scipy.stats"),
    *("medqa_exp.models.hf.scoring.engine", "medqa_exp.models.hf.loading.description"),
    "sklearn.linear_model",
    *(f"transformers.models.{x}.modeling_{x}" for x in ("gpt2", "llama", "bert")),
    *("transformers.models.auto.tokenization_auto", "mlflow.store.tracking.sqlalchemy_store"),
    *("sqlalchemy.dialects.sqlite", "alembic.command", "medqa_exp.cli.report"),
)
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["forks"])


def _warm_up():
    """The imports, and what the libraries set up on first use. No cell runs here."""
    gc.disable()
    import_module("medqa_exp.base.process").quiet_libraries()
    for name in _HEAVY:
        import_module(name)
    import_module("hydra.core.plugins").Plugins.instance()
    import_module("sqlalchemy.orm").configure_mappers()
    import_module("transformers.conversion_mapping").get_checkpoint_conversion_mapping("gpt2")
    figure = import_module("matplotlib.figure").Figure()
    figure.add_subplot()
    figure.savefig(io.BytesIO())
    gc.freeze()  # or each fork's collections would walk, and so copy, all this memory
    gc.enable()


if "multiprocessing.forkserver" in " ".join(sys.orig_argv):
    _warm_up()


def _run(module, arguments, env, output, before):
    os.environ.update(env)
    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    sys.stdout, sys.stderr = (os.fdopen(stream, "w", buffering=1) for stream in (1, 2))
    if before:
        before()
    sys.argv = [module, *arguments]
    try:
        runpy.run_module(module, run_name="__main__")
    finally:
        threading._shutdown()  # as the interpreter does first; joblib ends its workers here


class Fork:
    """`python -m MODULE ARGUMENTS`, with as much of Popen's interface as the tests use."""

    def __init__(self, module, arguments, env, before=None):
        self._output, theirs = _CONTEXT.Pipe(duplex=False)
        self._process = _CONTEXT.Process(target=_run, args=(module, arguments, env, theirs, before))
        self._process.start()
        theirs.close()
        self.pid = self._process.pid

    returncode = property(lambda self: self._process.exitcode)

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        self._process.kill()

    def communicate(self, timeout):
        chunks = []
        while self._output.poll(timeout) and (chunk := os.read(self._output.fileno(), 65536)):
            chunks.append(chunk)
        self._process.join(timeout)
        return b"".join(chunks).decode(), None
