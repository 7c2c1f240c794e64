"""Reading hub datasets through `datasets`."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from medqa_exp import hub
from medqa_exp.config.schema import DatasetSettings
from medqa_exp.data.readers.rows import FileRows, RowSource
from medqa_exp.errors import MedqaError, explain
from medqa_exp.process import silenced


def open_on_hub(repo: str, dataset: DatasetSettings, pool: str, root: Path) -> RowSource:
    """A pool's file if the settings name one, and otherwise its split."""
    where = f"{repo}@{dataset.revision or 'main'}"
    if name := dataset.files.get(pool):
        # Fetching the file first gives its hash, and needs no hub the next time.
        path, source = hub.download(repo, name, dataset.revision, "dataset"), f"{where}/{name}"
        sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
        return RowSource(source, sha256, partial(_read_file, path, source))
    source = f"{where}/{dataset.splits[pool]}"
    return RowSource(source, None, partial(_read_split, repo, dataset, pool, root, source))


def _read_file(path: Path, source: str) -> FileRows:
    with _datasets(source) as datasets:
        kind = {".parquet": "parquet", ".csv": "csv"}.get(path.suffix, "json")
        as_text = {"keep_default_na": False, "dtype": str} if kind == "csv" else {}
        rows = getattr(datasets.Dataset, f"from_{kind}")(str(path), **as_text)
        return FileRows.of_records(source, "hub file", rows.to_list())


def _read_split(
    repo: str, dataset: DatasetSettings, pool: str, root: Path, source: str
) -> FileRows:
    """One split of a hub dataset, or of a local folder laid out like one."""
    folder, away = root / Path(repo).expanduser(), None
    if folder.is_dir() and dataset.revision:
        raise MedqaError(
            f"{repo} is a local folder, which has no revisions: unset dataset.revision."
        )
    if not folder.is_dir():
        try:
            hub.commit_of(repo, dataset.revision, "dataset")
        except hub.HubError as error:
            away = error
    with _datasets(source, offline=bool(away)) as datasets:  # or it retries for minutes
        try:
            rows = datasets.load_dataset(
                str(folder) if folder.is_dir() else repo,
                dataset.config,
                split=dataset.splits[pool],
                revision=dataset.revision,
            )
        except Exception as error:
            raise (away or error) from None
        table = FileRows.of_records(source, "hub dataset", rows.to_list())
    if away:
        # Offline, `datasets` takes its newest copy, whatever revision was asked for.
        commit = dataset.revision if len(dataset.revision or "") == 40 else None
        if commit and commit not in rows.cache_files[0]["filename"]:
            raise away
        table.warnings.append(f"{repo}: {away}, so the copy downloaded earlier is used.")
    return table


@contextmanager
def _datasets(source: str, *, offline: bool = False) -> Iterator[Any]:
    """The library, kept quiet, and left as it was found."""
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
