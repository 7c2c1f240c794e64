"""Where a pool's questions come from: the user's file, a folder or the hub."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

from medqa_exp.base import hub
from medqa_exp.base.caveats import warn
from medqa_exp.base.digest import digest
from medqa_exp.base.errors import MedqaError
from medqa_exp.config import reference
from medqa_exp.config.schema import EACH_SUBJECT, DatasetSettings
from medqa_exp.data.hub_datasets import open_hub_file, open_split
from medqa_exp.data.layout.parsing import parse
from medqa_exp.data.published import published
from medqa_exp.data.questions import DEV, Pool, Question, fingerprint
from medqa_exp.data.readers.files import open_file
from medqa_exp.data.readers.rows import RowSource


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
        sources = _locate(dataset, pool, root)
        key = digest([(x.name, x.sha256) for x in sources], asdict(dataset))
        if sources[0].sha256 is None or pool not in _last or _last[pool][0] != key:
            parts = [_parse(source, dataset, pool) for source in sources]
            whole = _as_published(parts, dataset, pool) if dataset.published else parts[0]
            _last[pool] = key, whole
    except hub.HubError as error:
        repo = _on_the_hub(dataset, pool).id
        raise _unavailable(dataset, pool, f"{repo}: {error}") from error
    opened = _last[pool][1]
    for warning in opened.warnings:
        warn("question_file", warning)
    return opened


def has_pool(dataset: DatasetSettings, pool: Pool) -> bool:
    """Whether the settings say where this pool's questions are."""
    return bool(dataset.own_file(pool.name) or dataset.id or pool.name in dataset.files)


def _on_the_hub(dataset: DatasetSettings, pool: Pool) -> DatasetSettings:
    if pool == DEV and dataset.dev_id:
        return replace(dataset, id=dataset.dev_id, revision=None, config=None, files={})
    return dataset


def _locate(dataset: DatasetSettings, pool: Pool, root: Path) -> list[RowSource]:
    """Find the pool's source, or one for each subject of a published exam."""
    key, name = f"dataset.{pool.name}_file", dataset.files.get(pool.name)
    exam = published(dataset.published)
    if own_file := dataset.own_file(pool.name):
        return [open_file(root / Path(own_file).expanduser(), key, dataset.encoding)]
    if name and dataset.folder:
        folder = root / Path(dataset.folder).expanduser()
        places = [[folder / x for x in exam.expand(one)] for one in exam.local_names(name)]
        paths = max(places, key=lambda some: sum(path.is_file() for path in some))
        if missing := [path for path in paths if not path.is_file()]:
            raise _unavailable(dataset, pool, f"there is no file {missing[0]}")
        return [open_file(path, key, dataset.encoding) for path in paths]
    dataset = _on_the_hub(dataset, pool)
    if dataset.id and (name := dataset.files.get(pool.name)):
        return [open_hub_file(dataset, one) for one in exam.expand(name)]
    if dataset.id and pool.name in dataset.splits and not dataset.published:
        return [open_split(dataset, dataset.splits[pool.name], root)]
    raise MedqaError(f"This run needs {pool.name} questions: set {key}=PATH.")


def _parse(source: RowSource, dataset: DatasetSettings, pool: Pool) -> OpenedPool:
    should_be_pinned = dataset.name == reference.DATASET and not dataset.own_file(pool.name)
    is_medqa = should_be_pinned or source.sha256 in reference.SHA256.values()
    questions, layout, warnings = parse(source.read(), dataset, pool, verbatim=is_medqa)
    if should_be_pinned and pool == DEV:
        if fingerprint(questions) != reference.DEV_FINGERPRINT:
            warnings.append(
                f"{source.name} differs from the pinned MedQA dev file in its questions or their "
                "order, so this run cannot be compared with runs on that file."
            )
    elif should_be_pinned and source.sha256 != reference.SHA256[pool.name]:
        warnings.append(
            f"{source.name} is not the pinned MedQA {pool.name} file (its SHA-256 differs), "
            "so this run is off the reference protocol."
        )
    return OpenedPool(questions, Origin(source.name, source.sha256, layout), warnings)


def _as_published(parts: list[OpenedPool], dataset: DatasetSettings, pool: Pool) -> OpenedPool:
    exam, origin = published(dataset.published), parts[0].origin
    read: list[Question] = []
    for part in parts:
        subject = exam.subject_in(part.origin.source)
        read += [replace(one, subject=one.subject or subject) for one in part.questions]
    questions = [
        replace(one, item=replace(one.item, id=pool.item_id(dataset.name, index)))
        for index, one in enumerate(exam.select(read, pool))
    ]
    if len(parts) > 1:
        source = EACH_SUBJECT.join(origin.source.rsplit(exam.subjects[0], 1))
        origin = Origin(source, digest([part.origin.sha256 for part in parts]), origin.layout)
    if not questions:
        raise _unavailable(dataset, pool, f"{origin.source} holds only test questions")
    if len(questions) < len(read):
        kept = f"{len(questions):,} of its {len(read):,} questions belong to {dataset.published}"
        origin = replace(origin, layout=f"{origin.layout}; {kept}")
    warnings = [warning for part in parts for warning in part.warnings]
    if (size := exam.sizes.get(pool.name)) and size != len(questions):
        warnings.append(
            f"{origin.source} gives {len(questions):,} {pool.name} questions, where "
            f"{dataset.published} has {size:,}, so this run cannot be compared with published ones."
        )
    return OpenedPool(questions, origin, warnings)


def _unavailable(dataset: DatasetSettings, pool: Pool, cause: str) -> MedqaError:
    exam = published(dataset.published)
    ways = [f"set dataset.{pool.name}_file=PATH", "or try dataset=demo"]
    variable = "MEDQA_DATA_DIR" if dataset.name == reference.DATASET else exam.variable
    if variable and (name := dataset.files.get(pool.name)):
        names = " or ".join(exam.local_names(name))
        ways.insert(0, f"set {variable} to a folder that holds {names}")
    return MedqaError(
        f"The {pool.name} questions of {dataset.name} cannot be had: {cause}. "
        f"Read them from the hub, {', '.join(ways)}."
    )
