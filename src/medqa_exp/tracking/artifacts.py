"""A run's artifacts: which files they are, and reading them back from wherever they are kept."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from medqa_exp.base.errors import redact
from medqa_exp.setup import Setup
from medqa_exp.tracking import upgrade
from medqa_exp.tracking.relocation import local_path
from medqa_exp.tracking.result import Result, write_result


@contextmanager
def drafted(result: Result) -> Iterator[Path]:
    """A folder with the result's files, its config and its plots."""
    from medqa_exp.tracking.plots import draw_plots

    with tempfile.TemporaryDirectory() as scratch:
        tracked = result if "tracking.replies" in result.params else replace(result, replies=[])
        write_result(tracked, folder := Path(scratch))
        config = yaml.safe_dump(result.config, sort_keys=False, allow_unicode=True)
        (folder / "config.yaml").write_text(redact(with_setup(config, result.setup)), "utf-8")
        draw_plots(result, folder)
        yield folder


def with_setup(config: str, setup: Setup) -> str:
    """Users download config.yaml by itself, so a comment in it says what its run was made of."""
    head = "# To repeat this run: medqa-exp --config-path FOLDER"
    return f"{head}\n{config}# setup: {json.dumps(setup.as_json())}\n"


def setup_in(config: str) -> Setup | None:
    """The set-up in the text of such a config.yaml."""
    if found := re.search(r"[\r\n]# setup: (\{[^\r\n]*\})", config):
        return Setup.from_json(json.loads(found[1]))
    return upgrade.pinned_setup(config)


@contextmanager
def downloaded(location: str, store_uri: str, *names: str) -> Iterator[Path]:
    """A folder with these files of one run."""
    with tempfile.TemporaryDirectory() as scratch:
        repository = _repository(location, store_uri)
        for name in names:
            repository.download_artifacts(name, scratch)
        yield Path(scratch)


def try_writing(location: str, store_uri: str) -> None:
    """Raise whatever writing under an experiment's location would."""
    if folder := local_path(location):
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=folder, buffering=0) as trial:
        trial.write(b"A trial of writing.")
        # On Databricks, only a run's own folder is writable.
        if not folder and not location.startswith("dbfs:"):
            (repository := _repository(location, store_uri)).log_artifact(trial.name)
            with suppress(Exception):  # a store may allow no deleting
                repository.delete_artifacts(Path(trial.name).name)


def _repository(location: str, store_uri: str) -> Any:
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(location, tracking_uri=store_uri)
