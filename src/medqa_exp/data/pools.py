"""Where a pool's questions come from: the user's file, a folder or the hub."""

import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from medqa_exp import hub, reference
from medqa_exp.config.schema import DatasetSettings
from medqa_exp.data.layout.parsing import parse
from medqa_exp.data.questions import DEV, Pool, Question, fingerprint
from medqa_exp.data.readers.files import open_file
from medqa_exp.data.readers.hub_datasets import open_on_hub
from medqa_exp.data.readers.rows import RowSource
from medqa_exp.digest import digest
from medqa_exp.errors import MedqaError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Origin:
    """Where questions came from, and how they were read."""

    source: str
    sha256: str | None
    layout: str  # what was recognised, in words


@dataclass(frozen=True)
class OpenedPool:
    questions: list[Question]  # in file order
    origin: Origin
    warnings: list[str]


_last: dict[Pool, tuple[str, OpenedPool]] = {}  # so that a sweep parses a file once


def open_pool(dataset: DatasetSettings, pool: Pool, root: Path) -> OpenedPool:
    try:
        source = _locate(dataset, pool, root)
        key = digest(source.name, source.sha256, asdict(dataset))
        if source.sha256 is None or pool not in _last or _last[pool][0] != key:
            _last[pool] = key, _parse(source, dataset, pool)
    except hub.HubError as error:
        repo = _on_the_hub(dataset, pool).id
        raise _unavailable(dataset, pool, f"{repo}: {error}") from error
    opened = _last[pool][1]
    for warning in opened.warnings:
        log.warning(warning)
    return opened


def has_pool(dataset: DatasetSettings, pool: Pool) -> bool:
    """Whether the settings say where it is."""
    return bool(dataset.own_file(pool.name) or dataset.id or pool.name in dataset.files)


def _on_the_hub(dataset: DatasetSettings, pool: Pool) -> DatasetSettings:
    if pool == DEV and dataset.dev_id:
        return replace(dataset, id=dataset.dev_id, revision=None, config=None, files={})
    return dataset


def _locate(dataset: DatasetSettings, pool: Pool, root: Path) -> RowSource:
    key, name = f"dataset.{pool.name}_file", dataset.files.get(pool.name)
    if own_file := dataset.own_file(pool.name):
        return open_file(root / Path(own_file).expanduser(), key, dataset.encoding)
    if name and dataset.folder:
        path = root / Path(dataset.folder).expanduser() / name
        if not path.is_file():
            raise _unavailable(dataset, pool, f"there is no file {path}")
        return open_file(path, key, dataset.encoding)
    if (dataset := _on_the_hub(dataset, pool)).id and (name or pool.name in dataset.splits):
        return open_on_hub(dataset.id, dataset, pool.name, root)
    raise MedqaError(f"This run needs {pool.name} questions: set {key}=PATH.")


def _parse(source: RowSource, dataset: DatasetSettings, pool: Pool) -> OpenedPool:
    rows = source.read()
    should_be_pinned = dataset.name == reference.DATASET and not dataset.own_file(pool.name)
    is_medqa = should_be_pinned or source.sha256 in reference.SHA256.values()
    questions, layout = parse(rows, dataset, pool, verbatim=is_medqa)
    if should_be_pinned and pool == DEV:
        if fingerprint(questions) != reference.DEV_FINGERPRINT:
            rows.warnings.append(
                f"{source.name} differs from the pinned MedQA dev file in its questions or their "
                "order, so this run cannot be compared with runs on that file."
            )
    elif should_be_pinned and source.sha256 != reference.SHA256[pool.name]:
        rows.warnings.append(
            f"{source.name} is not the pinned MedQA {pool.name} file (its SHA-256 differs), "
            "so this run is off the reference protocol."
        )
    origin = Origin(source.name, source.sha256, layout)
    return OpenedPool(questions, origin, rows.warnings)


def _unavailable(dataset: DatasetSettings, pool: Pool, cause: str) -> MedqaError:
    ways = [f"set dataset.{pool.name}_file=PATH", "or try dataset=demo"]
    if dataset.name == reference.DATASET and (name := dataset.files.get(pool.name)):
        ways.insert(0, f"set MEDQA_DATA_DIR to a folder that holds {name}")
    return MedqaError(
        f"The {pool.name} questions of {dataset.name} cannot be had: {cause}. "
        f"Read them from the hub, {', '.join(ways)}."
    )
