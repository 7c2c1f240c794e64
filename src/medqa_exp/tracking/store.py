"""Writing results to MLflow, and reading them back."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from medqa_exp.base.digest import digest
from medqa_exp.base.errors import MedqaError, explain, redact
from medqa_exp.base.ordering import natural
from medqa_exp.setup import LONGEST_VALUE, Setup
from medqa_exp.tracking import upgrade
from medqa_exp.tracking.artifacts import downloaded, drafted, try_writing
from medqa_exp.tracking.connection import check_reachable, connect, is_server, sqlite_file
from medqa_exp.tracking.legal import legal_texts
from medqa_exp.tracking.naming import description
from medqa_exp.tracking.result import PREDICTIONS, REPLIES, RESULT, Result, n_asked, read_result

T = TypeVar("T")
Edit = Callable[[str], str]
PAGE_SIZE = 1000
RESUMED_BY = "resumed_by."  # with a command's id, a tag
_SETUP = re.compile(r"setup\.\d+")  # the tags that hold its JSON, so that a search finds it
# Tells MLflow's UI that this is no tracing experiment, whose view shows no runs.
_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
_DESCRIPTION = "mlflow.note.content"


class StoreError(MedqaError):
    """The tracking store failed. Results on disk are not affected."""


@dataclass(frozen=True)
class StoredRun:
    """A run as a search finds it, without its artifacts."""

    id: str
    status: str
    started_ms: int
    metrics: dict[str, float]
    params: dict[str, str]
    tags: dict[str, str]
    artifact_uri: str
    setup: Setup
    is_upgraded: bool = False  # an older release logged it

    @classmethod
    def of(cls, result: Result, id: str) -> "StoredRun":
        """As the result would be found, had it been logged under this id."""
        logged = result.metrics, result.params, result.tags | result.resumed
        return cls(id, result.status.upper(), result.started_ms, *logged, "", result.setup)


class Store:
    """An MLflow tracking store. `root` is the folder where the command was typed."""

    def __init__(self, uri: str, root: Path) -> None:
        self.uri, self.root = uri, root

    @contextmanager
    def _client(self, *, check: bool = True) -> Iterator[Any]:
        try:
            if check:
                check_reachable(self.uri)
            with connect(self.uri, self.root) as client:
                yield client
        except StoreError:
            raise
        except Exception as error:
            raise StoreError(
                f"The tracking store {redact(self.uri)} failed ({explain(error)}). "
                "Check that it is up and has space, and check MLFLOW_TRACKING_URI."
            ) from None

    def prepare(self, name: str) -> str:
        """An experiment's id, once it is known that a run can be logged to it."""
        if self.uri.startswith("databricks") and not name.startswith("/"):
            raise StoreError(
                "Databricks names an experiment by its path in the workspace: set "
                f"tracking.experiment=/Users/YOUR_LOGIN/{name}."
            )
        experiment = self._experiment(name)
        with self._client(check=False) as client:
            location = client.get_experiment(experiment).artifact_location
            try:
                try_writing(location, self.uri)
            except Exception as error:
                raise StoreError(
                    f"The artifacts of the MLflow experiment {name!r} cannot be written to "
                    f"{redact(location)} ({explain(error)}). Get access or free some space, or "
                    "set tracking.experiment to a new name."
                ) from None
        return experiment

    def _experiment(self, name: str) -> str:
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
        experiment = self._experiment(_experiment_of(result))
        with self._client(check=False) as client:
            tags = result.tags | _setup_tags(result.setup)
            run = client.create_run(experiment, result.started_ms, tags, result.name)
            return run.info.run_id

    def log(self, result: Result, run_id: str | None) -> str:
        """Complete the result's run. Doing it twice changes nothing."""
        if run_id is None:  # opening it may have failed after the server had taken the request
            run_id = opened.id if (opened := self.run_of(result)) else self.start(result)
        with self._client() as client:
            from mlflow.entities import Metric, Param, RunTag

            said = {"reason": result.reason or "", _DESCRIPTION: description(result)}
            tags = result.tags | legal_texts(said) | _setup_tags(result.setup)
            client.log_batch(
                run_id,
                [Metric(key, value, result.ended_ms, step) for key, value, step in _points(result)],
                [Param(key, value) for key, value in result.params.items()],
                [RunTag(key, value) for key, value in tags.items()],
                synchronous=True,  # whatever MLFLOW_ENABLE_ASYNC_LOGGING says, or a failure is lost
            )
            if inputs := _dataset_inputs(result):
                _log_inputs(client, run_id, inputs)
            with drafted(replace(result, mlflow_run_id=run_id, logging_error=None)) as folder:
                client.log_artifacts(run_id, str(folder))
            # Last, so that a finished run is a whole one.
            client.set_terminated(run_id, result.status.upper(), result.ended_ms)
        return run_id

    def abandon(self, run_id: str) -> None:
        """Close a run that could not be completed. `sync` can still complete it."""
        with self._client() as client:
            client.set_terminated(run_id, "FAILED")

    def delete(self, run_id: str) -> None:
        with self._client() as client:
            client.set_terminated(run_id, "KILLED")
            client.delete_run(run_id)

    def runs_like(self, result: Result, tag: str, *, deleted_too: bool = False) -> list[StoredRun]:
        """The runs of the result's experiment that share this tag with it, newest first."""
        query = f"tags.{tag} = '{result.tags[tag]}'"
        return self.search([_experiment_of(result)], query, deleted_too=deleted_too)

    def run_of(self, result: Result) -> StoredRun | None:
        """The run that was opened for this very cell, even if a user has deleted it."""
        return next(iter(self.runs_like(result, "cell", deleted_too=True)), None)

    def note_resumed(self, earlier: Result, now: Result) -> None:
        """Make an earlier run part of this sweep, and the one that reports show."""
        with self._client(check=False) as client:
            for key, value in resume_tags(now).items():
                client.set_tag(earlier.mlflow_run_id, key, value, synchronous=True)

    def tag(self, run_ids: Sequence[str], key: str, value: str) -> None:
        with self._client() as client:
            for run_id in run_ids:
                client.set_tag(run_id, key, value, synchronous=True)

    def describe(self, experiment: str, edit: Edit, edits: Mapping[str, Edit]) -> None:
        """Edit an experiment's description, and those of its runs, whose edits are by their id."""
        with self._client() as client:
            found = client.get_experiment_by_name(experiment)
            text = edit(found.tags.get(_DESCRIPTION, ""))
            client.set_experiment_tag(found.experiment_id, _DESCRIPTION, text)
            for run_id, of_the_run in edits.items():
                text = of_the_run(client.get_run(run_id).data.tags.get(_DESCRIPTION, ""))
                client.set_tag(run_id, _DESCRIPTION, text, synchronous=True)

    def close(self, runs: Sequence[StoredRun]) -> None:
        """Mark as killed those of these runs that still say they are running."""
        with self._client(check=False) as client:
            for run in runs:
                if run.status == "RUNNING":
                    client.set_terminated(run.id, "KILLED")

    @property
    def _is_absent(self) -> bool:
        """Reading must not create a store."""
        return (file := sqlite_file(self.uri)) is not None and not file.exists()

    def experiments(self) -> list[str]:
        if self._is_absent:
            return []
        with self._client() as client:
            return [experiment.name for experiment in _pages(client.search_experiments)]

    def search(
        self, experiments: Sequence[str], query: str = "", *, deleted_too: bool = False
    ) -> list[StoredRun]:
        """The matching runs of these experiments, or of all, newest first."""
        if self._is_absent:
            return []
        with self._client() as client:
            from mlflow.entities import ViewType

            if experiments:
                known = [x for name in experiments if (x := client.get_experiment_by_name(name))]
            else:
                known = list(_pages(client.search_experiments))
            names = {experiment.experiment_id: experiment.name for experiment in known}
            view = ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY
            found = _pages(client.search_runs, list(names), query, view) if names else ()
            return [_stored(run, names[run.info.experiment_id], self.uri) for run in found]

    def fetch(self, run: StoredRun) -> Result:
        """A finished run's result, from its artifacts."""
        with self._client(check=False):
            return _fetched(run, self.uri, replies=True)

    def fetch_all(
        self, runs: Sequence[StoredRun], keep: Callable[[Result], T], *, replies: bool
    ) -> Iterator[T]:
        """What `keep` makes of each run's result. Thousands of whole ones would fill the memory."""

        def read(run: StoredRun) -> T:
            try:
                return keep(_fetched(run, self.uri, replies=replies))
            except Exception as error:
                raise StoreError(
                    f"The predictions of run {run.id} cannot be read ({explain(error)}). Restore "
                    "its artifacts, repeat it with resume=true, or pass --no-comparisons."
                ) from error

        if runs:
            with self._client(check=False), ThreadPoolExecutor(4) as pool:
                yield from pool.map(read, runs)


def resume_tags(now: Result) -> dict[str, str]:
    """What an earlier run is tagged with when this result's command takes it over."""
    return {RESUMED_BY + now.tags["sweep"]: "true", "resumed_ms": str(now.started_ms)}


def check_accuracy(result: Result, run: StoredRun) -> None:
    right = sum(x["prediction"] == x["answer"] for x in result.predictions if x["scores"])
    if right != round(run.metrics["accuracy"] * run.metrics["n_test"]):
        raise ValueError("its predictions do not give its accuracy")


def _fetched(run: StoredRun, uri: str, *, replies: bool) -> Result:
    names = [RESULT, PREDICTIONS]
    if replies and "tracking.replies" in run.params:
        names.append(REPLIES)
    with downloaded(run.artifact_uri, uri, *names) as folder:
        result = read_result(folder)
    check_accuracy(result, run)
    if replies and not result.replies and (home := result.scoring.get("replies_in")):
        with suppress(MedqaError):  # untracked, they are in the run's own folder or nowhere
            if (there := read_result(Path(home))).tags["cell"] == result.tags["cell"]:
                result.replies = there.replies
    return result


def _points(result: Result) -> Iterator[tuple[str, float, int]]:
    """Only the metrics of curves have steps. One step would turn a metric's bar chart into dots."""
    place = result.setup.checkpoint
    for key, value in result.metrics.items():
        if key != "accuracy_by_votes":
            yield key, value, place.step if place and key == "accuracy_by_step" else 0
        if (votes := key.removeprefix("accuracy_votes_")) != key and votes.isdecimal():
            yield "accuracy_by_votes", value, int(votes)


def _pages(search: Any, *arguments: Any) -> Iterator[Any]:
    token = None
    while True:
        page = search(*arguments, max_results=PAGE_SIZE, page_token=token)
        yield from page
        if not (token := page.token):
            return


def _setup_tags(setup: Setup) -> dict[str, str]:
    text = redact(json.dumps(setup.as_json()))
    starts = range(0, len(text), LONGEST_VALUE)
    return {f"setup.{n}": text[start : start + LONGEST_VALUE] for n, start in enumerate(starts)}


def _stored(run: Any, experiment: str, uri: str) -> StoredRun:
    info, params, tags = run.info, run.data.params, run.data.tags
    stored = StoredRun(
        info.run_id,
        info.status,
        info.start_time,
        run.data.metrics,
        params,
        tags,
        info.artifact_uri,
        Setup(),
    )
    text = "".join(tags[x] for x in sorted((x for x in tags if _SETUP.fullmatch(x)), key=natural))
    with suppress(ValueError):  # it has none, or a user has edited these tags
        return replace(stored, setup=Setup.from_json(json.loads(text)))
    if "protocol_label" not in tags:  # another program's
        return stored
    metrics, setup = (
        upgrade.metrics_of(stored.metrics, params),
        upgrade.setup_of(params, tags, experiment),
    )
    if upgrade.may_hide_a_label(params, tags):
        with suppress(Exception):  # if its artifacts are lost, the report says so
            setup = _fetched(stored, uri, replies=False).setup
    return replace(stored, metrics=metrics, setup=setup, is_upgraded=True)


def _experiment_of(result: Result) -> str:
    return result.config["tracking"]["experiment"]


def _log_inputs(client: Any, run_id: str, inputs: list[Any]) -> None:
    """Runs that bring a new dataset at the same moment collide, and each can lose once to it."""
    for _ in inputs:
        with suppress(Exception):
            return client.log_inputs(run_id, inputs)
    client.log_inputs(run_id, inputs)


def _dataset_inputs(result: Result) -> list[Any]:
    from mlflow.entities import Dataset, DatasetInput, InputTag

    inputs, pools = [], {"test": result.setup.pool}
    for role, tag, context in (("test", "items", "eval"), ("train", "train", "training")):
        if source := result.tags.get(f"{role}_source"):
            size = n_asked(result.metrics) if role == "test" else result.metrics.get("n_train", 0)
            name = f"{result.setup['exam'].name[:460]}-{pools.get(role, role)}"
            name += f" ({size:.0f})" if size else ""
            digest = result.tags[f"{tag}_fingerprint"][:32]
            dataset = Dataset(name, digest, "local", json.dumps({"uri": source}))
            inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", context)]))
    return inputs
