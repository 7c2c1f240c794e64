"""Hub datasets. `datasets` finds their files and we read them, since it rewrites CSV and JSON."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from medqa_exp.base import hub
from medqa_exp.base.digest import digest
from medqa_exp.base.errors import MedqaError, explain
from medqa_exp.base.process import silenced
from medqa_exp.base.whole_files import write_whole
from medqa_exp.config.schema import DatasetSettings
from medqa_exp.data.layout.records import joined
from medqa_exp.data.readers import rows as limits
from medqa_exp.data.readers.class_labels import with_class_names
from medqa_exp.data.readers.files import open_file
from medqa_exp.data.readers.rows import FileRows, RowSource, Unreadable

_TEXT_FORMATS = ("csv", "json")
_PLAIN = (".jsonl", ".json", ".csv", ".tsv", ".parquet", ".xlsx")
# A card that sets any other of its builder's settings needs that builder.
_HANDLED = {"name", "version", "description", "data_dir", "data_files", "features"}
_HANDLED |= {"sep", "delimiter", "encoding"}
_REWRITTEN = Unreadable(
    "may have been rewritten by the datasets library. To read it as it is written, name its file "
    "with dataset.test_file"
)


@dataclass(frozen=True)
class _Listing:
    """A split's downloaded files. It is saved, to find them again when the hub is unreachable."""

    files: dict[str, list[str]]  # by split
    features: dict[str, Any]
    encoding: str | None


def open_hub_file(dataset: DatasetSettings, name: str) -> RowSource:
    """Open one file of a hub dataset. Once it is fetched at a commit, it needs no hub."""
    assert dataset.id
    source = f"{dataset.id}@{dataset.revision or 'main'}/{name}"
    path = hub.download(dataset.id, name, dataset.revision, "dataset")
    if path.suffix not in _PLAIN:
        with _datasets(source) as datasets:
            [path] = map(Path, _fetched(datasets, [str(path)]))
    return open_file(path, "dataset.files", dataset.encoding, name=source)


def open_split(dataset: DatasetSettings, split: str, root: Path) -> RowSource:
    """Open a split of a hub dataset, or of a local folder laid out like one."""
    source = f"{dataset.id}@{dataset.revision or 'main'}/{split}"
    return RowSource(source, None, partial(_read_split, dataset, split, root, source))


def _read_split(dataset: DatasetSettings, split: str, root: Path, source: str) -> FileRows:
    assert dataset.id
    folder, outage = hub.local_folder(dataset.id, root), None
    if folder and dataset.revision:
        raise MedqaError(
            f"{dataset.id} is a local folder, which has no revisions: unset dataset.revision."
        )
    if not folder:
        try:
            hub.commit_of(dataset.id, dataset.revision, "dataset")
        except hub.HubError as error:
            outage = error
    path = str(folder or dataset.id)
    where = {"path": path, "name": dataset.config, "revision": dataset.revision}
    with _datasets(source, offline=bool(outage)) as datasets:  # online, it retries for minutes
        note = datasets.config.HF_DATASETS_CACHE / Path("medqa_exp", digest(where, split))
        listing = _saved_listing(note) if outage else _download(datasets, where, split)
        if listing and not (outage or folder):
            write_whole({note: json.dumps(vars(listing)).encode()})
        if listing:
            table = _read_listed(datasets, listing, dataset, split, source)
        else:
            table = _read_with_library(datasets, where, split, source, outage)
    if outage:
        table.warnings.append(f"{dataset.id}: {outage}, so the copy downloaded earlier is used.")
    return table


def _download(datasets: Any, where: dict[str, Any], split: str) -> _Listing | None:
    """Fetch a split's files. Return None if only `datasets` can parse them."""
    builder = datasets.load_dataset_builder(**where)
    config, names = builder.config, re.findall(r"(?:^|\+)\s*([^[+\s]+)", split)
    own = {key for key, x in vars(type(config)()).items() if x != getattr(config, key)}
    if builder.name not in _TEXT_FORMATS or own - _HANDLED or {*names} - {*config.data_files}:
        return None
    files = {name: _fetched(datasets, config.data_files[name]) for name in names}
    if any(Path(x).stat().st_size > limits.MAX_FILE_BYTES for some in files.values() for x in some):
        return None
    features = builder.info.features or config.features
    encoding = config.encoding if "encoding" in own else None
    return _Listing(files, features.to_dict() if features else {}, encoding)


def _fetched(datasets: Any, urls: list[str]) -> list[str]:
    """Download and unpack the files, and return their local paths."""
    manager = datasets.DownloadManager()
    return list(manager.iter_files(manager.download_and_extract(list(urls))))


def _saved_listing(note: Path) -> _Listing | None:
    """Read a listing back, unless it or one of its files is gone."""
    if not note.is_file():
        return None
    listing = _Listing(**json.loads(note.read_bytes()))
    is_whole = all(Path(x).is_file() for some in listing.files.values() for x in some)
    return listing if is_whole else None


def _read_listed(
    datasets: Any, listing: _Listing, dataset: DatasetSettings, split: str, source: str
) -> FileRows:
    """`split` may be such as `test[:100]` or `dev+test`."""
    encoding, splits = dataset.encoding or listing.encoding, {}
    for name, paths in listing.files.items():
        tables = [open_file(Path(path), "dataset.id", encoding).read() for path in paths]
        splits[name] = joined(source, tables, dataset.columns)
    sizes = {name: len(table.rows) for name, table in splits.items()}
    parts = [
        replace(splits[x.splitname], rows=splits[x.splitname].rows[x.from_ : x.to])
        for x in datasets.ReadInstruction.from_spec(split).to_absolute(sizes)
    ]
    return with_class_names(joined(source, parts, dataset.columns), listing.features)


def _read_with_library(
    datasets: Any, where: dict[str, Any], split: str, source: str, outage: hub.HubError | None
) -> FileRows:
    try:
        rows = datasets.load_dataset(**where, split=split)
        if rows.info.builder_name == "csv" and not outage:  # again, now that its columns are known
            rows = datasets.load_dataset(**where, split=split, **_as_text(datasets, rows.features))
    except Exception as error:
        raise (outage or error) from None
    # Offline, `datasets` takes its newest copy, whatever revision was asked for.
    commit = where["revision"] if len(where["revision"] or "") == 40 else None
    if outage and commit and commit not in rows.cache_files[0]["filename"]:
        raise outage
    records = rows.to_list()
    if rows.info.builder_name == "json":
        records = _flag_rewritten(records, float | date)
    elif rows.info.builder_name == "csv" and outage:  # its copy cannot be parsed again
        records = _flag_rewritten(records, float | None)
    table = FileRows.of_records(source, "hub dataset", records)
    return with_class_names(table, rows.features.to_dict())


def _as_text(datasets: Any, features: Any) -> dict[str, Any]:
    """The settings under which the library leaves a CSV's None, NA and 007 as they are."""
    texts = {
        name: datasets.Value("string") if isinstance(kind, datasets.Value) else kind
        for name, kind in features.items()
    }
    return {"features": datasets.Features(texts), "keep_default_na": False}


def _flag_rewritten(value: Any, rewritten: Any) -> Any:
    """Make every value of the `rewritten` types unreadable, since how it was written is lost."""
    if isinstance(value, dict):
        return {key: _flag_rewritten(x, rewritten) for key, x in value.items()}
    if isinstance(value, list):
        return [_flag_rewritten(x, rewritten) for x in value]
    return _REWRITTEN if isinstance(value, rewritten) else value


@contextmanager
def _datasets(source: str, *, offline: bool = False) -> Iterator[Any]:
    """Import `datasets`, keep it quiet, and restore its settings afterwards."""
    import datasets

    config, had_bars = datasets.config, not datasets.are_progress_bars_disabled()
    before = config.HF_UPDATE_DOWNLOAD_COUNTS, config.HF_HUB_OFFLINE
    config.HF_UPDATE_DOWNLOAD_COUNTS, config.HF_HUB_OFFLINE = False, before[1] or offline
    datasets.disable_progress_bars()
    try:
        with silenced("datasets"):
            yield datasets
    except MedqaError:
        raise
    except Exception as error:
        raise MedqaError(f"{source} cannot be read: {explain(error.__cause__ or error)}") from error
    finally:
        config.HF_UPDATE_DOWNLOAD_COUNTS, config.HF_HUB_OFFLINE = before
        if had_bars:
            datasets.enable_progress_bars()
