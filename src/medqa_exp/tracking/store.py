"""Writing results to MLflow, and reading them back."""

import json
import platform
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil
import yaml

from medqa_exp.errors import MedqaError, explain, redact
from medqa_exp.settings import digest
from medqa_exp.tracking.connection import check_reachable, connect, is_server, sqlite_file
from medqa_exp.tracking.result import (
    PREDICTIONS,
    RESULT,
    Result,
    read_predictions,
    read_result,
    write_result,
)

PAGE_SIZE = 1000
# Tells MLflow's UI that this is no tracing experiment, whose view shows no runs.
_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}


class StoreError(MedqaError):
    """The tracking store failed. Results on disk are not affected."""


@dataclass(frozen=True)
class StoredRun:
    id: str
    status: str
    started_ms: int
    metrics: dict[str, float]
    params: dict[str, str]
    tags: dict[str, str]
    artifact_uri: str


class Store:
    def __init__(self, uri: str, root: Path) -> None:
        self.uri, self.root = uri, root

    @contextmanager
    def _client(self, *, check: bool = True) -> Iterator[Any]:
        try:
            if check:
                check_reachable(self.uri)
            yield connect(self.uri, self.root)
        except StoreError:
            raise
        except Exception as error:
            raise StoreError(
                f"The tracking store {redact(self.uri)} failed ({explain(error)}). "
                "Check that it is up and has space, and check MLFLOW_TRACKING_URI."
            ) from None

    def experiment(self, name: str) -> str:
        """The id of the experiment, which is made if need be."""
        with self._client() as client:
            if (found := client.get_experiment_by_name(name)) is None:
                # Left to itself, MLflow would put the artifacts under the working folder.
                folder = (self.root / "mlruns" / digest(name)[:8]).as_uri()
                location = None if is_server(self.uri) else folder
                try:
                    return client.create_experiment(name, location, _EXPERIMENT_TAGS)
                except Exception:  # names are unique, so of several processes only one succeeds
                    if (found := client.get_experiment_by_name(name)) is None:
                        raise
        if found.lifecycle_stage == "deleted":
            raise StoreError(
                f"The MLflow experiment {name!r} was deleted. Set tracking.experiment to another "
                f"name, or run: mlflow experiments restore -x {found.experiment_id}"
            )
        return found.experiment_id

    def start(self, result: Result) -> str:
        """Open the result's run, so that it shows while it is computed."""
        experiment = self.experiment(_experiment_of(result))
        with self._client(check=False) as client:
            run = client.create_run(experiment, result.started_ms, result.tags, result.name)
            return run.info.run_id

    def log(self, result: Result, run_id: str | None) -> str:
        """Complete the result's run. Doing it twice changes nothing."""
        from medqa_exp.tracking.plots import draw_plots

        if run_id is None:  # opening it may have failed after the server had taken the request
            run_id = opened.id if (opened := self.run_of(result)) else self.start(result)
        with self._client() as client, tempfile.TemporaryDirectory() as scratch:
            from mlflow.entities import Metric, Param, RunTag

            tags = result.tags | ({"reason": result.reason[:5000]} if result.reason else {})
            client.log_batch(
                run_id,
                [Metric(key, value, result.ended_ms, 0) for key, value in result.metrics.items()],
                [Param(key, value) for key, value in result.params.items()],
                [RunTag(key, value) for key, value in tags.items()],
            )
            if inputs := _dataset_inputs(result):
                _log_inputs(client, run_id, inputs)
            folder = Path(scratch)
            write_result(replace(result, mlflow_run_id=run_id, logging_error=None), folder)
            config = yaml.safe_dump(result.config, sort_keys=False, allow_unicode=True)
            (folder / "config.yaml").write_text(redact(config), "utf-8")
            draw_plots(result, folder)
            client.log_artifacts(run_id, scratch)
            # Last, so that a finished run is a whole one.
            client.set_terminated(run_id, result.status.upper(), result.ended_ms)
        return run_id

    def abandon(self, run_id: str) -> None:
        """Close a run that could not be completed. `sync` can still complete it."""
        with self._client() as client:
            client.set_terminated(run_id, "FAILED")

    def run_of(self, result: Result) -> StoredRun | None:
        """The run that was opened for this very cell, even if a user has deleted it."""
        query = f"tags.cell = '{result.tags['cell']}'"
        return next(iter(self.search([_experiment_of(result)], query, deleted_too=True)), None)

    def resume(self, result: Result) -> Result | None:
        """The latest finished result with this one's key. Dead runs with that key are closed."""
        query = f"tags.resume_key = '{result.tags['resume_key']}'"
        runs = self.search([_experiment_of(result)], query)
        self.close([run for run in runs if not _is_alive_here(run)])
        if (run := next((run for run in runs if run.status == "FINISHED"), None)) is None:
            return None
        with self._client(check=False) as client:
            client.set_tag(run.id, f"resumed_by.{result.tags['sweep']}", "true")
        return self.fetch(run)

    def close(self, runs: Sequence[StoredRun]) -> None:
        """Mark as killed those of these runs that still say they are running."""
        with self._client(check=False) as client:
            for run in runs:
                if run.status == "RUNNING":
                    client.set_terminated(run.id, "KILLED")

    def search(
        self, experiments: Sequence[str], query: str, *, deleted_too: bool = False
    ) -> list[StoredRun]:
        """The matching runs of these experiments, or of all, newest first."""
        if (file := sqlite_file(self.uri)) and not file.exists():
            return []
        with self._client() as client:
            from mlflow.entities import ViewType

            if experiments:
                known = [x for name in experiments if (x := client.get_experiment_by_name(name))]
            else:
                known = list(_pages(client.search_experiments))
            ids = [experiment.experiment_id for experiment in known]
            view = ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY
            return (
                [_stored(run) for run in _pages(client.search_runs, ids, query, view)]
                if ids
                else []
            )

    def fetch(self, run: StoredRun) -> Result:
        with self._downloaded(run, RESULT, PREDICTIONS) as folder:
            return read_result(folder)

    def predictions(self, run: StoredRun) -> list[dict[str, Any]]:
        with self._downloaded(run, PREDICTIONS) as folder:
            return read_predictions(folder / PREDICTIONS)

    @contextmanager
    def _downloaded(self, run: StoredRun, *names: str) -> Iterator[Path]:
        with self._client(check=False), tempfile.TemporaryDirectory() as scratch:
            from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

            repository = get_artifact_repository(run.artifact_uri, tracking_uri=self.uri)
            for name in names:
                repository.download_artifacts(name, scratch)
            yield Path(scratch)


def _pages(search: Any, *arguments: Any) -> Iterator[Any]:
    token = None
    while True:
        page = search(*arguments, max_results=PAGE_SIZE, page_token=token)
        yield from page
        if not (token := page.token):
            return


def _stored(run: Any) -> StoredRun:
    info, data = run.info, run.data
    return StoredRun(
        info.run_id,
        info.status,
        info.start_time,
        data.metrics,
        data.params,
        data.tags,
        info.artifact_uri,
    )


def _experiment_of(result: Result) -> str:
    return result.config["tracking"]["experiment"]


def _is_alive_here(run: StoredRun) -> bool:
    """Whether a process on this machine is still computing the run."""
    try:
        process = psutil.Process(int(run.tags["pid"]))
        older = process.create_time() < run.started_ms / 1000 + 2  # or the id was given out again
        return run.tags["host"] == platform.node() and older and process.status() != "zombie"
    except psutil.Error:
        return False


def _log_inputs(client: Any, run_id: str, inputs: list[Any]) -> None:
    """Runs that bring a new dataset at the same moment collide, and each can lose once to it."""
    for _ in inputs:
        with suppress(Exception):
            return client.log_inputs(run_id, inputs)
    client.log_inputs(run_id, inputs)


def _dataset_inputs(result: Result) -> list[Any]:
    from mlflow.entities import Dataset, DatasetInput, InputTag

    inputs = []
    for split, tag, context in (("test", "items", "eval"), ("train", "train", "training")):
        if source := result.tags.get(f"{split}_source"):
            name = f"{result.params['dataset'][:480]}-{split}"
            digest = result.tags[f"{tag}_fingerprint"][:32]
            dataset = Dataset(name, digest, "local", json.dumps({"uri": source}))
            inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", context)]))
    return inputs
