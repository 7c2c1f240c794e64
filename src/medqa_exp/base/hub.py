"""Files from the Hugging Face hub, and from its local cache when the hub is unreachable."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from medqa_exp.base.errors import MedqaError, explain
from medqa_exp.base.process import silenced


class HubError(MedqaError):
    """The hub gave no answer about a repository, or refused it."""


def local_folder(name: str, root: Path) -> Path | None:
    """Find a local folder with this name, which takes precedence over a repository."""
    path = root / Path(name).expanduser()
    return path if name and path.is_dir() else None


def period() -> int:
    """A number that changes every two minutes. In a cache key, it lets an answer expire."""
    return int(time.monotonic() // 120)


def commit_of(repo: str, revision: str | None, kind: str = "model") -> str:
    """The commit that a revision points at.

    This request comes before any download. The library's own calls for it have no timeout and do
    not retry HTTP 429, and its downloads try a hub that is down for half a minute.
    """
    from huggingface_hub import constants, utils

    url = f"{constants.ENDPOINT}/api/{kind}s/{repo}/revision/{quote(revision or 'main', safe='')}"
    with _hub_errors(f"the hub ({constants.ENDPOINT}) cannot be reached"):
        utils.validate_repo_id(repo)
        reply = utils.http_backoff(
            "GET",
            url,
            headers=utils.build_hf_headers(),
            timeout=constants.HF_HUB_ETAG_TIMEOUT,
            max_retries=3,
            retry_on_exceptions=(),
        )
        utils.hf_raise_for_status(reply)
        return reply.json()["sha"]


def download(repo: str, name: str, revision: str | None, kind: str = "model") -> Path:
    """Download one file of a repository, unless it is on disk at this commit."""
    from huggingface_hub import hf_hub_download

    if _is_commit(revision) and (found := cached_file(repo, name, revision, kind)):
        return found
    commit_of(repo, revision, kind)
    with _hub_errors(f"{name} could not be downloaded"):
        return Path(hf_hub_download(repo, name, revision=revision, repo_type=kind))


def cached_file(repo: str, name: str, revision: str | None, kind: str = "model") -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # not a hub id, so never downloaded
        found = try_to_load_from_cache(repo, name, revision=revision, repo_type=kind)
        return Path(found) if isinstance(found, str) else None
    return None


def snapshot(repo: str, revision: str | None, **patterns: Any) -> Path:
    """Download every file of a model's commit that fits the patterns, and return their folder."""
    from huggingface_hub import HfApi, snapshot_download

    def whole(commit: str | None) -> Path | None:
        return earlier_snapshot(repo, commit, **patterns) if listed_files(repo, commit) else None

    if _is_commit(revision) and (folder := whole(revision)):
        return folder
    if not whole(commit := commit_of(repo, revision)):
        with _hub_errors("its files could not all be downloaded"):
            snapshot_download(repo, revision=commit, **patterns)
    if not (folder := whole(commit)):  # without a list, the library returns whatever it holds
        raise HubError("the hub did not list its files")
    if earlier_snapshot(repo, revision, **patterns) != folder:
        with suppress(HubError), _hub_errors(""):
            HfApi().resolve_revision(repo, revision=revision)  # notes the branch for offline use
    return folder


def earlier_snapshot(repo: str, revision: str | None, **patterns: Any) -> Path | None:
    """Find an earlier download, unless the commit's list of files shows that some are missing."""
    from huggingface_hub import snapshot_download

    with suppress(HubError), _hub_errors(""):
        return Path(snapshot_download(repo, revision=revision, local_files_only=True, **patterns))
    return None


def listed_files(repo: str, revision: str | None) -> list[str]:
    """List all the files of a commit, if that list is on disk."""
    from huggingface_hub import get_cached_repo_tree

    with suppress(HubError), _hub_errors(""):
        return [file.path for file in get_cached_repo_tree(repo, revision=revision)]
    return []


def _is_commit(revision: str | None) -> bool:
    return bool(re.fullmatch("[0-9a-f]{40}", revision or ""))


@contextmanager
def _hub_errors(otherwise: str) -> Iterator[None]:
    from huggingface_hub import errors, logging

    try:
        with silenced(logging.get_logger().name):
            yield
    except errors.HFValidationError as error:
        raise HubError("it is not a hub id of the form ORG/NAME") from error
    except errors.RevisionNotFoundError as error:
        raise HubError("the hub has no such revision of it") from error
    except Exception as error:  # the HTTP client's own errors share no public base class
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
        status = cause.response.status_code if isinstance(cause, errors.HfHubHTTPError) else None
        if status in (401, 403, 404):
            refusal = f"the hub does not have it, or refuses it to you (HTTP {status})"
            raise HubError(refusal) from error
        detail = f"HTTP {status}" if status else explain(cause or error)[:120]
        raise HubError(f"{otherwise} ({detail})") from error
