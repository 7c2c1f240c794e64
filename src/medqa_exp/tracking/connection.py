"""Finding and opening the tracking store, and saying at once when it is down."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit

from filelock import FileLock

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.process import default_variables, silenced
from medqa_exp.tracking.relocation import relocate

_SQLITE = "sqlite:///"
_DATABASES = ("postgresql", "mysql", "mssql")
_TIMEOUT_SECONDS = 4
_WHILE_CONNECTED = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # it shows passwords
}


def tracking_uri(root: Path) -> str:
    """MLFLOW_TRACKING_URI or the default, with a SQLite path made absolute."""
    uri = os.environ.get("MLFLOW_TRACKING_URI") or _SQLITE + "mlflow.db"
    file = sqlite_file(uri)
    return _sqlite_uri(root / file.expanduser()) + "".join(uri.partition("?")[1:]) if file else uri


def sqlite_file(uri: str) -> Path | None:
    return Path(unquote(uri[len(_SQLITE) :].partition("?")[0])) if uri.startswith(_SQLITE) else None


def _sqlite_uri(file: Path) -> str:
    return _SQLITE + str(file).replace("%", "%25").replace("?", "%3F")


def is_server(uri: str) -> bool:
    """Whether a service stands before the database, and chooses where artifacts go."""
    return uri.startswith(("http://", "https://", "databricks"))


def runs_page(uri: str, experiment_id: str, query: str) -> str:
    """How to see the runs that match, the best first. Without its hint, MLflow opens on GenAI."""
    view = {"searchFilter": query, "orderByKey": "metrics.`accuracy`", "orderByAsc": "false"}
    view["workflowType"] = "machine_learning"
    page = f"/#/experiments/{experiment_id}/runs?{urlencode(view, quote_via=quote)}"
    if not uri.startswith("http"):
        return f"`mlflow ui`, then http://127.0.0.1:5000{page}"
    parts = urlsplit(uri)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}{page}"


def check_reachable(uri: str) -> None:
    """MLflow itself would retry for minutes."""
    if uri.startswith(("http://", "https://")):
        import requests

        try:
            reply = requests.get(uri.rstrip("/") + "/health", timeout=_TIMEOUT_SECONDS)
        except requests.exceptions.SSLError:
            return  # it is there, and MLflow has certificate settings of its own
        except requests.RequestException as error:
            raise ConnectionError("the server is down or unreachable") from error
        if reply.status_code >= 500:
            raise ConnectionError(f"the server answers HTTP {reply.status_code}")
    elif urlsplit(uri).scheme.startswith(_DATABASES):
        import sqlalchemy

        arguments = {} if uri.startswith("mssql") else {"connect_timeout": _TIMEOUT_SECONDS}
        try:
            engine = sqlalchemy.create_engine(
                uri, connect_args=arguments, poolclass=sqlalchemy.NullPool
            )
        except ImportError as error:
            extra = "'.[postgres]'" if uri.startswith("postgresql") else "it"
            raise MedqaError(
                f"its driver, {error.name}, is missing: pip install {extra}"
            ) from error
        engine.connect().close()
    elif (file := sqlite_file(uri)) and file.exists():
        database = sqlite3.connect(file, timeout=60)
        try:
            database.execute("PRAGMA schema_version")
        finally:
            database.close()


@contextmanager
def connect(uri: str, root: Path) -> Iterator[Any]:
    """An `MlflowClient`. Runs are addressed by id, never through MLflow's active run."""
    with default_variables(_WHILE_CONNECTED):
        import mlflow  # noqa: F401  # which sets its logger's level

        with silenced("mlflow", "alembic", "urllib3"):
            yield _client(uri, root)


@cache
def _client(uri: str, root: Path) -> Any:
    from mlflow import MlflowClient

    if (file := sqlite_file(uri)) and not (file.exists() and file.stat().st_size):
        _create_database(file, root)
    client = MlflowClient(uri)
    if file and os.access(file, os.W_OK):
        relocate(file, root)
    return client


def _create_database(file: Path, root: Path) -> None:
    """Once, under a lock, and under another name until it is whole."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{file}.lock"):
        if not (file.exists() and file.stat().st_size):
            draft = file.with_name(file.name + ".new")
            draft.unlink(missing_ok=True)
            SqlAlchemyStore(_sqlite_uri(draft), (root / "mlruns").as_uri()).engine.dispose()
            draft.replace(file)
