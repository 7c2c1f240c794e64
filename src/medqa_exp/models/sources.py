"""Where a model's files are: a local folder or one commit on the hub. Imports no torch."""

import hashlib
import json
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from medqa_exp import hub
from medqa_exp.errors import MedqaError
from medqa_exp.models.cache import Cache
from medqa_exp.progress import progress
from medqa_exp.settings import ModelSettings, digest

log = logging.getLogger(__name__)

ADAPTER_CONFIG = "adapter_config.json"
_VOCABULARIES = ("tokenizer.json", "tekken.json", "vocab*", "*.model", "*.tiktoken")
_SMALL_FILES = (*_VOCABULARIES, "*.json", "*.txt", "*.jinja", "*.codes", "*.py")
_TRAINING_STATE = ("trainer_state.json", "*_results.json", "result.json")
_WEIGHT_FORMATS = (  # in transformers' order of preference
    ("model*.safetensors", "adapter_model.safetensors"),
    ("pytorch_model*.bin", "adapter_model.bin"),
)


@dataclass(frozen=True)
class Source:
    name: str
    folder: Path
    revision: str  # the commit, or a fingerprint of a local folder's files
    on_hub: bool

    def has(self, *patterns: str) -> bool:
        return any(_matches(path.name, patterns) for path in self.folder.iterdir())

    def read_json(self, name: str) -> Any:
        try:
            return json.loads((self.folder / name).read_bytes())
        except (OSError, ValueError) as error:
            raise MedqaError(f"{self.name}: cannot read {name}: {error}") from error

    def fetch_weights(self) -> None:
        if not self.on_hub or self._has_all_weights():
            return
        try:
            names = _hub_files(self.name, self.revision)
            with progress(f"Downloading {self.name}"):
                _download(self.name, self.revision, _weight_files(names))
        except hub.HubError as error:
            raise MedqaError(f"The weights of {self.name} are not downloaded: {error}.") from error

    def _has_all_weights(self) -> bool:
        present = _weight_files([path.name for path in self.folder.iterdir()])
        for index in self.folder.glob("*.index.json"):
            shards = set(self.read_json(index.name)["weight_map"].values())
            if shards & set(present):
                return shards <= set(present)
        return bool(present)


@dataclass(frozen=True)
class Checkpoint:
    """All the files behind one `model.id`."""

    weights: Source
    adapter: Source | None
    tokenizer: Source
    trust_remote_code: bool

    @property
    def top(self) -> Source:
        """What the user named."""
        return self.adapter or self.weights

    @property
    def revisions(self) -> list[str | None]:
        parts = (self.weights, self.adapter, self.tokenizer)
        return [part.revision if part else None for part in parts]


def find_checkpoint(settings: ModelSettings, root: Path, cache: Cache) -> Checkpoint:
    """Resolve a model and fetch its small files. The weights wait until something needs them."""
    find = partial(_find, root=root, cache=cache)
    weights, adapter = find("model.id", settings.id, settings.revision), None
    if weights.has(ADAPTER_CONFIG) and not weights.has("model*.safetensors", "pytorch_model*"):
        adapter, config = weights, weights.read_json(ADAPTER_CONFIG)
        key = f"base_model_name_or_path in {settings.id}/{ADAPTER_CONFIG}"
        weights = find(key, config.get("base_model_name_or_path") or "", config.get("revision"))
    if not weights.has("config.json"):
        raise MedqaError(
            f"{weights.name} has no config.json, so it is not a transformers checkpoint. "
            "Point model.id at a folder that save_pretrained wrote."
        )
    if settings.tokenizer:
        candidates = [find("model.tokenizer", settings.tokenizer, None)]
    else:
        candidates = [adapter, weights] if adapter else [weights]
    for tokenizer in candidates:
        if tokenizer.has(*_VOCABULARIES):
            return Checkpoint(weights, adapter, tokenizer, settings.trust_remote_code)
    raise MedqaError(
        f"{candidates[0].name} has no tokenizer files. Set model.tokenizer to the hub id or "
        "folder of the tokenizer that the model was trained with."
    )


def local_folder(name: str, root: Path) -> Path | None:
    path = root / Path(name).expanduser()
    return path if name and path.is_dir() else None


def _find(key: str, name: str, revision: str | None, *, root: Path, cache: Cache) -> Source:
    if folder := local_folder(name, root):
        if revision and key == "model.id":
            raise MedqaError(f"{name} is a local folder, which has no revisions: use model=hf.")
        return Source(name, folder, _fingerprint(folder, cache), on_hub=False)
    if name.startswith((".", "/", "~")):
        raise MedqaError(f"{key}: there is no folder {root / Path(name).expanduser()}.")
    try:
        small = [file for file in _hub_files(name, revision) if _is_small_file(file)]
        paths = _download(name, revision, small)
    except hub.HubError as error:
        known = ("config.json", ADAPTER_CONFIG, "tokenizer_config.json")
        paths = [path for file in known if (path := hub.cached_file(name, file, revision))]
        if not paths:
            raise MedqaError(
                f"{key}: {name!r} is no local folder, and {error}. Check the spelling and the "
                "network; a private or gated model needs `hf auth login`."
            ) from error
        if revision != paths[0].parent.name:
            log.warning("%s: %s, so the copy downloaded earlier is used.", name, error)
    if not paths:
        raise MedqaError(f"{key}: {name} holds no transformers model or tokenizer.")
    return Source(name, paths[0].parent, paths[0].parent.name, on_hub=True)


def _hub_files(repo: str, revision: str | None) -> list[str]:
    names = (file.rfilename for file in hub.repo_info(repo, revision).siblings)
    return [name for name in names if "/" not in name]


def _download(repo: str, revision: str | None, names: list[str]) -> list[Path]:
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda name: hub.download(repo, name, revision), names))


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _is_small_file(name: str) -> bool:
    return _matches(name, _SMALL_FILES) and not _matches(name, _TRAINING_STATE)


def _weight_files(names: list[str]) -> list[str]:
    by_format = ([name for name in names if _matches(name, kind)] for kind in _WEIGHT_FORMATS)
    return next(filter(None, by_format), [])


def _fingerprint(folder: Path, cache: Cache) -> str:
    """A hash of the contents that can change a score. Optimiser state and the card cannot."""
    hashes = {}
    for path in folder.iterdir():
        weights = _matches(path.name, ("*.safetensors", *_WEIGHT_FORMATS[1]))
        if path.is_file() and (weights or _is_small_file(path.name)):
            stat = path.stat()
            # ctime moves on every write, even when a copy keeps the size and the mtime.
            stamp = (str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            hashes[path.name] = cache.remember(digest(stamp), partial(_hash_file, *stamp))
    return digest(hashes)[:40]


@lru_cache(maxsize=1024)
def _hash_file(path: str, *_stamp: int) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
