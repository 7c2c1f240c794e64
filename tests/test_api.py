import logging
import os
import shutil
import signal
from pathlib import Path

import datasets
import sklearn  # noqa: F401  # its first import sets two variables of its own
import torch
import transformers
from helpers import DEMO, run, scores

from medqa_exp import evaluate


def state():
    names = ("transformers", "mlflow", "alembic", "urllib3", "datasets", "huggingface_hub", "")
    loggers = [(x.level, x.handlers[:], x.propagate) for x in map(logging.getLogger, names)]
    bars = transformers.logging.is_progress_bar_enabled(), datasets.are_progress_bars_disabled()
    seed, handler = torch.get_rng_state().tolist(), signal.getsignal(signal.SIGINT)
    return dict(os.environ), loggers, bars, seed, handler, datasets.config.HF_UPDATE_DOWNLOAD_COUNTS


def test_the_callers_process_is_left_as_it_was(tiny, store, monkeypatch, capfd):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", Path.cwd() / "hf")
    for name in [x for x in os.environ if x.startswith("MLFLOW_") and "TELEMETRY" not in x]:
        monkeypatch.delenv(name)
    folder, bank = tiny("bert", seed=7), shutil.copytree(DEMO, "bank")
    own = {"dataset.id": bank, "dataset.test_file": None}
    capfd.readouterr()
    before = state()
    run(folder, "probe", own, dataset="files", track=True)
    assert state() == before
    assert capfd.readouterr() == ("", "")


def test_a_folder_as_the_first_argument(tiny):
    shutil.copytree(tiny("llama"), "gpt2")
    shutil.copytree(tiny("llama"), "my ${ckpt} (1)")
    for model in ("./gpt2", Path("gpt2"), "./my ${ckpt} (1)"):
        found = evaluate(model, dataset="demo", subset="smoke", track=False)
        assert scores(found) == scores(run(tiny("llama")))
