"""Where a dataset's test and train questions come from: a file, a folder or the hub."""

import hashlib
import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from medqa_exp import hub, reference
from medqa_exp.data import hub_datasets
from medqa_exp.data.formats import read_bytes, read_table
from medqa_exp.data.parsing import parse
from medqa_exp.data.questions import Question
from medqa_exp.data.table import Table
from medqa_exp.errors import MedqaError
from medqa_exp.settings import DatasetSettings, digest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pool:
    questions: list[Question]
    source: str
    sha256: str | None
    layout: str  # what was recognised, in words
    warnings: list[str]


_last: dict[str, tuple[str, Pool]] = {}  # for each split, so that a sweep parses a file once


def open_pool(dataset: DatasetSettings, split: str, root: Path) -> Pool:
    own_file = dataset.test_file if split == "test" else dataset.train_file
    name = dataset.files.get(split)
    if own_file:
        pool = _from_file(root / Path(own_file).expanduser(), dataset, split, official=False)
    elif name and dataset.folder:
        path = root / Path(dataset.folder).expanduser() / name
        if not path.is_file():
            raise _unavailable(dataset, split, f"there is no file {path}")
        pool = _from_file(path, dataset, split, official=True)
    elif dataset.id and (name or split in dataset.splits):
        try:
            pool = _from_hub(dataset.id, dataset, split, root)
        except hub.HubError as error:
            raise _unavailable(dataset, split, f"{dataset.id}: {error}") from error
    else:
        raise MedqaError(f"This run needs {split} questions: set dataset.{split}_file=PATH.")
    for warning in pool.warnings:
        log.warning(warning)
    return pool


def _from_file(path: Path, dataset: DatasetSettings, split: str, *, official: bool) -> Pool:
    content = read_bytes(path, f"dataset.{split}_file")
    sha256 = hashlib.sha256(content).hexdigest()
    return _parsed(
        lambda: read_table(content, str(path), dataset.encoding),
        *(str(path), sha256, dataset, split, official),
    )


def _from_hub(repo: str, dataset: DatasetSettings, split: str, root: Path) -> Pool:
    source = f"{repo}@{dataset.revision or 'main'}"
    if name := dataset.files.get(split):
        path = hub.download(repo, name, dataset.revision, "dataset")
        sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
        source = f"{source}/{name}"
        return _parsed(lambda: hub_datasets.read_file(path, source), source, sha256, dataset, split)
    source = f"{source}/{dataset.splits[split]}"
    table = hub_datasets.read_split(repo, dataset, split, root, source)
    return _parsed(lambda: table, source, None, dataset, split)


def _parsed(
    read: Callable[[], Table],
    source: str,
    sha256: str | None,
    dataset: DatasetSettings,
    split: str,
    official: bool = True,
) -> Pool:
    key = digest(source, sha256, asdict(dataset))
    if sha256 is None or _last.get(split, (None,))[0] != key:
        table = read()
        expected = official and dataset.name == reference.DATASET
        pinned = sha256 in reference.SHA256.values()
        questions, layout = parse(table, dataset, split, verbatim=pinned or expected)
        if expected and sha256 != reference.SHA256[split]:
            table.warnings.append(
                f"{source} is not the pinned MedQA {split} file (its SHA-256 differs), "
                "so this run is off the reference protocol."
            )
        _last[split] = key, Pool(questions, source, sha256, layout, table.warnings)
    return _last[split][1]


def _unavailable(dataset: DatasetSettings, split: str, cause: str) -> MedqaError:
    ways = [f"set dataset.{split}_file=PATH", "or try dataset=demo"]
    if dataset.name == reference.DATASET:
        ways.insert(0, f"set MEDQA_DATA_DIR to a folder that holds {dataset.files[split]}")
    return MedqaError(
        f"The {split} questions of {dataset.name} cannot be had: {cause}. "
        f"Read them from the hub, {', '.join(ways)}."
    )
