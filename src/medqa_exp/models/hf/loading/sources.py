"""One folder of model files: local, or a commit on the hub. Needs no torch."""

import hashlib
import json
import time
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import lru_cache, partial
from importlib import import_module
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, NamedTuple

from medqa_exp.base import hub
from medqa_exp.base.caveats import warn
from medqa_exp.base.digest import digest
from medqa_exp.base.errors import MedqaError
from medqa_exp.base.progress import progress
from medqa_exp.models.cache import Cache

VOCABULARIES = ("tokenizer.json", "tekken.json", "vocab*", "*.model", "*.tiktoken")
# Each in transformers' order of preference.
FULL_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_SMALL_FILES = (*VOCABULARIES, "*.json", "*.txt", "*.jinja", "*.codes", "*.spm", "*.py")
_TEMPLATES = "additional_chat_templates/*.jinja"
_TRAINING_STATE = ("trainer_state.json", "*_results.json", "result.json")
_FILES_AT_ONCE = 8
_COARSEST_CLOCK_NS = 2 * 10**9  # some file systems keep whole seconds


class FileState(NamedTuple):
    name: str
    stat: tuple[str, int, int, int]  # the path, size, mtime and ctime
    sha256: str


@dataclass(frozen=True)
class Source:
    name: str
    folder: Path
    revision: str  # the commit, or a fingerprint of a local folder's files
    on_hub: bool
    files: tuple[str, ...]  # on the hub, also those that are not downloaded
    hashed: tuple[FileState, ...] = ()  # of a local folder
    cache: Cache = field(default=Cache(None), compare=False)

    def has(self, *patterns: str) -> bool:
        return any(_matches(name, patterns) for name in self.files)

    def small_files(self) -> list[str]:
        """The names of the config and tokenizer files that are on disk."""
        return [name for name in _names_in(self.folder) if _is_small(name)]

    def has_the_weights_of(self, other: "Source") -> bool:
        ours, theirs = (
            {x.name: x.sha256 for x in source.hashed if _matches(x.name, FULL_WEIGHTS)}
            for source in (self, other)
        )
        return bool(ours) and ours == theirs

    def read_json(self, name: str) -> Any:
        return _read_json(self.folder / name)

    def fetch_weights(self, formats: tuple[str, ...]) -> None:
        """Download the first of these formats that the repository has, unless one is here."""
        if not self.on_hub or any(map(self._holds, formats)):
            return
        try:
            with progress(f"Downloading {self.name}"):
                pattern = next((x for x in formats if self.has(x)), formats[0])
                hub.snapshot(
                    self.name, self.revision, allow_patterns=pattern, ignore_patterns="*/*"
                )
        except hub.HubError as error:
            raise MedqaError(f"The weights of {self.name} are not downloaded: {error}.") from error

    def refuse_if_changed(self) -> None:
        """Refuse a local folder whose files are no longer those of its revision."""
        try:
            changed = not self.on_hub and _hashed(self.folder, self.cache) != self.hashed
        except OSError:
            changed = True
        if changed:
            raise MedqaError(
                f"{self.name} changed while it was being read, so nothing was scored. Run again "
                "when nothing writes to it, or evaluate a copy."
            )

    def _holds(self, pattern: str) -> bool:
        present = {path.name for path in self.folder.glob(pattern)}
        shards = {name for name in _shards(self.folder) if fnmatch(name, pattern)}
        return bool(present) and (shards <= present or not shards & present)


def find_source(key: str, name: str, revision: str | None, *, root: Path, cache: Cache) -> Source:
    """A folder, or a repository with its small files downloaded. `key` is the name's setting."""
    if folder := hub.local_folder(name, root):
        if revision and key == "model.id":
            raise MedqaError(
                f"{name} is a local folder, which has no revisions: unset model.revision."
            )
        folder = folder.resolve()  # a link such as `latest` may move on
        hashed = _hashed(folder, cache)
        fingerprint = digest({file.name: file.sha256 for file in hashed})[:40]
        return Source(name, folder, fingerprint, False, _names_in(folder), hashed, cache)
    if "*" in name:
        raise MedqaError(f"{key} takes one folder. To sweep, write -m '{key}=glob({name})'.")
    if not name or name.startswith((".", "/", "~")):
        raise MedqaError(f"{key}: there is no folder {root / Path(name).expanduser()}.")
    source, warning = _on_hub(key, name, revision, hub.period())
    if warning:
        warn("offline_copy", warning)
    return source


@lru_cache(maxsize=256)
def _on_hub(key: str, repo: str, revision: str | None, _period: int) -> tuple[Source, str | None]:
    top_level = {"allow_patterns": _SMALL_FILES, "ignore_patterns": ("*/*", *_TRAINING_STATE)}
    warning = None
    try:
        folder = hub.snapshot(repo, revision, **top_level)
        hub.snapshot(repo, folder.name, allow_patterns=_TEMPLATES)
    except hub.HubError as error:
        copies = (top_level, {"allow_patterns": _TEMPLATES})
        earlier, templates = (hub.earlier_snapshot(repo, revision, **x) for x in copies)
        if not (earlier and templates and _may_be_whole(repo, earlier)):
            raise MedqaError(
                f"{key}: {repo!r} is no local folder, and {error}. No whole copy of it is on disk. "
                "Check the spelling and the network; a private or gated model needs "
                "`hf auth login`."
            ) from error
        folder, warning = earlier, f"{repo}: {error}, so the copy downloaded earlier is used."
    names = hub.listed_files(repo, folder.name) or _names_in(folder)
    files = tuple(name for name in names if "/" not in name)
    return Source(repo, folder, folder.name, True, files), warning


def _may_be_whole(repo: str, folder: Path) -> bool:
    """A copy that came without its list of files must at least have its tokenizer's settings."""
    names = _names_in(folder)
    has_vocabulary = any(_matches(name, VOCABULARIES) for name in names)
    listed = hub.listed_files(repo, folder.name)
    return bool(listed) or not has_vocabulary or "tokenizer_config.json" in names


def _names_in(folder: Path) -> tuple[str, ...]:
    paths = (path for path in (*folder.iterdir(), *folder.glob(_TEMPLATES)) if path.is_file())
    return tuple(sorted(path.relative_to(folder).as_posix() for path in paths))


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _is_small(name: str) -> bool:
    return _matches(name, _SMALL_FILES) and not _matches(name, _TRAINING_STATE)


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise MedqaError(f"{path} cannot be read: {error}") from error


def _shards(folder: Path) -> set[str]:
    indexes = (folder / f"{name}.index.json" for name in ("model.safetensors", "pytorch_model.bin"))
    return {x for path in indexes if path.exists() for x in _read_json(path)["weight_map"].values()}


def _hashed(folder: Path, cache: Cache) -> tuple[FileState, ...]:
    """Hash the files that can change a score. Optimiser state and the card cannot."""
    weights = ("*.safetensors", *FULL_WEIGHTS, *ADAPTER_WEIGHTS)
    names = {name for name in _names_in(folder) if _matches(name, weights) or _is_small(name)}
    names |= {name for name in _shards(folder) if (folder / name).is_file()}
    # Its threads, unlike an executor's, do not hold up Ctrl-C.
    with ThreadPool(_FILES_AT_ONCE) as pool:
        states = pool.map_async(partial(_state, folder, cache=cache), sorted(names), chunksize=1)
        states.wait(1)
        if not states.ready():
            with progress(f"Fingerprinting {folder.name}"):
                # Such weights are about to be loaded, and the imports for that take seconds too.
                import_module("transformers.modeling_utils")
                states.wait()
        return tuple(states.get())


def _state(folder: Path, name: str, cache: Cache) -> FileState:
    stat = (folder / name).stat()
    # ctime moves on every write, even when a copy keeps the size and the mtime.
    key = (str((folder / name).resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    if time.time_ns() - stat.st_ctime_ns < _COARSEST_CLOCK_NS:  # a write now might not move it
        return FileState(name, key, _hash_file(*key))
    return FileState(name, key, cache.remember(digest(key), partial(_hash_once, *key)))


def _hash_file(path: str, *_stat: int) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


_hash_once = lru_cache(maxsize=1024)(_hash_file)
