"""Scores, vectors and replies on disk, in one SQLite file that several processes can share."""

import json
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from platformdirs import user_cache_path

from medqa_exp.base.caveats import warn
from medqa_exp.base.errors import MedqaError
from medqa_exp.config.schema import CacheSettings

T = TypeVar("T")
_TABLE = "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB, checksum INTEGER)"
_DAMAGE = (None, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class Cache:
    """A key-value store. Without a folder it holds nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._path = folder / "cache-v1.sqlite" if folder else None

    @classmethod
    def open(cls, settings: CacheSettings, root: Path) -> "Cache":
        if not settings.enabled:
            return cls(None)
        return cls(root / Path(settings.dir or user_cache_path("medqa_exp")).expanduser())

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        """Those of the keys that are there, in their order."""

        def read(db: sqlite3.Connection) -> dict[str, bytes]:
            found = {}
            for key in wanted:
                query = "SELECT CAST(value AS BLOB), checksum FROM entries WHERE key = ?"
                if row := db.execute(query, (key,)).fetchone():
                    # SQLite notices damage to its own structure, but not to a stored value.
                    if row[0] is None or _checksum(key, row[0]) != row[1]:
                        raise sqlite3.DatabaseError("an entry fails its checksum")
                    found[key] = row[0]
            return found

        wanted = list(keys)
        return self._transact(read) or {}

    def put(self, entries: Mapping[str, bytes]) -> None:
        rows = [(key, value, _checksum(key, value)) for key, value in entries.items()]
        if rows:
            self._transact(lambda db: db.executemany("REPLACE INTO entries VALUES (?, ?, ?)", rows))

    def discard(self, keys: Iterable[str]) -> None:
        rows = [(key,) for key in keys]
        self._transact(lambda db: db.executemany("DELETE FROM entries WHERE key = ?", rows))

    def recall(self, key: str) -> Any:
        """The JSON value that was remembered, or None."""
        return json.loads(self.get([key]).get(key, b"null"))

    def remember(self, key: str, compute: Callable[[], Any]) -> Any:
        """A JSON value, computed only if the cache lacks it."""
        if (value := self.recall(key)) is None:
            value = compute()
            self.put({key: json.dumps(value).encode()})
        return value

    def _transact(self, work: Callable[[sqlite3.Connection], T]) -> T | None:
        """One short connection under a file lock, so that setting a file aside disturbs no one."""
        if self._path is None:
            return None
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            # It is held for a moment, and the usual pause would have each hashing thread idle.
            with FileLock(self._path.with_suffix(".lock")).acquire(poll_interval=0.002):
                try:
                    return _run(self._path, work)
                except sqlite3.DatabaseError as error:
                    code = getattr(error, "sqlite_errorcode", None)
                    if (code and code & 0xFF) not in _DAMAGE:
                        raise
                    aside = self._path.rename(self._path.with_suffix(f".damaged-{time.time_ns()}"))
                    warn(
                        "damaged_cache",
                        f"The cache was damaged ({error}) and is set aside as {aside}.",
                    )
                    return _run(self._path, work)
        except (OSError, sqlite3.Error) as error:
            raise MedqaError(
                f"The cache in {self._path.parent} cannot be used: {error}. Free some space, set "
                "cache.dir to a folder that you can write to, or set cache.enabled=false."
            ) from error


def _run(path: Path, work: Callable[[sqlite3.Connection], T]) -> T:
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(_TABLE)
        return work(db)


def _checksum(key: str, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key.encode()))
