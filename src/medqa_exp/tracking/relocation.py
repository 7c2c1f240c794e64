"""Pointing a SQLite store at its artifacts after its project folder was moved or copied.

MLflow stores absolute locations and has no call that changes one, so this edits its two columns.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname


def relocate(database: Path, root: Path) -> None:
    """Look beside the store's file, and in the folder where the command was typed."""
    with closing(sqlite3.connect(database, timeout=60)) as db, db:
        experiments = db.execute("SELECT experiment_id, artifact_location FROM experiments")
        for experiment, location in experiments.fetchall():
            if (old := local_path(location)) and old.parent.name == "mlruns":
                places = [home / "mlruns" / old.name for home in (database.parent, root)]
                if old.resolve() != places[0].resolve():
                    _follow(db, experiment, old, places)


def _follow(db: sqlite3.Connection, experiment: int, old: Path, places: list[Path]) -> None:
    query = "SELECT run_uuid, artifact_uri FROM runs WHERE experiment_id = ?"
    rows = db.execute(query, (experiment,)).fetchall()
    runs = [run for run, uri in rows if local_path(uri) == old / run / "artifacts"]
    # A run's id is unique, so its folder shows where the experiment's artifacts went.
    found = [place for place in places if any((place / run).exists() for run in runs)]
    if not runs and (places[0].exists() or not old.parent.exists()):
        found = places
    if found and (new := found[0]).resolve() != old.resolve():
        moved = [run for run in runs if (new / run).exists() or not (old / run).exists()]
        update = "UPDATE runs SET artifact_uri = ? WHERE run_uuid = ?"
        db.executemany(update, [((new / run / "artifacts").as_uri(), run) for run in moved])
        update = "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?"
        db.execute(update, (new.as_uri(), experiment))


def local_path(location: str | None) -> Path | None:
    """The folder that an artifact location names, unless it is remote."""
    if (location or "").startswith("file:"):
        return Path(url2pathname(urlsplit(str(location)).path))
    return Path(location) if location and Path(location).is_absolute() else None
