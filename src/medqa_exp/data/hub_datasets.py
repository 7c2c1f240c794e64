"""Reading hub datasets through `datasets`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from medqa_exp import hub
from medqa_exp.data.table import Table
from medqa_exp.errors import MedqaError, explain
from medqa_exp.settings import DatasetSettings


def read_file(path: Path, source: str) -> Table:
    """One downloaded file. Fetching it first gives its hash, and needs no hub the next time."""
    with _datasets(source) as datasets:
        kind = {".parquet": "parquet", ".csv": "csv"}.get(path.suffix, "json")
        as_text = {"keep_default_na": False, "dtype": str} if kind == "csv" else {}
        rows = getattr(datasets.Dataset, f"from_{kind}")(str(path), **as_text)
        return Table.of_records(source, "hub file", rows.to_list())


def read_split(repo: str, dataset: DatasetSettings, split: str, root: Path, source: str) -> Table:
    """One split of a hub dataset, or of a local folder laid out like one."""
    folder, away = root / Path(repo).expanduser(), None
    if not folder.is_dir():
        try:
            hub.repo_info(repo, dataset.revision, "dataset")
        except hub.HubError as error:
            away = error
    with _datasets(source) as datasets:
        was_offline = datasets.config.HF_HUB_OFFLINE
        datasets.config.HF_HUB_OFFLINE = was_offline or bool(away)  # or it retries for minutes
        try:
            rows = datasets.load_dataset(
                str(folder) if folder.is_dir() else repo,
                dataset.config,
                split=dataset.splits[split],
                revision=dataset.revision,
            )
        except Exception as error:
            raise (away or error) from None
        finally:
            datasets.config.HF_HUB_OFFLINE = was_offline
        table = Table.of_records(source, "hub dataset", rows.to_list())
    if away:
        # Offline, `datasets` takes its newest copy, whatever revision was asked for.
        commit = dataset.revision if len(dataset.revision or "") == 40 else None
        if commit and commit not in rows.cache_files[0]["filename"]:
            raise away
        table.warnings.append(f"{repo}: {away}, so the copy downloaded earlier is used.")
    return table


@contextmanager
def _datasets(source: str) -> Iterator[Any]:
    import datasets

    datasets.logging.set_verbosity_error()
    datasets.disable_progress_bars()
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    try:
        yield datasets
    except MedqaError:
        raise
    except Exception as error:
        raise MedqaError(f"{source} cannot be read: {explain(error.__cause__ or error)}") from error
